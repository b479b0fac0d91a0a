name: colcon

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    container:
      image: ros:${{ matrix.distro }}
      # Fast DDS and the training loader's workers need more than Docker's 64 MB. The init process
      # reaps the nodes that tests leave orphaned.
      options: --shm-size 4g --init
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          path: src/vla_ros
          persist-credentials: false

      - name: Install what package.xml lists
        env:
          DEBIAN_FRONTEND: noninteractive
        run: |
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src -y

      - name: Make the virtual environment
        env:
          # torch without CUDA, which would not fit on the runner's disk.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
          PIP_NO_CACHE_DIR: "1"
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make -C src/vla_ros setup

      # The colcon script would run the system's Python, which has no torch.
      - name: Build and test
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          source src/vla_ros/.venv/bin/activate
          python -m colcon build
          source install/setup.bash
          python -m colcon test --event-handlers console_direct+
          python -m colcon test-result --verbose
          # colcon also counts it a success when pytest has found no tests.
          grep --quiet 'classname="[^"]*test_nodes"' build/vla_ros/pytest.xml
