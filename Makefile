# Every target sets up what it needs, in .venv. With a ROS 2 distribution sourced it uses that
# distribution; without one it installs rclpy from wheels, Kilted's or Jazzy's:
#   make test PYTHON=python3.10 WHEELS=jazzy
# Once .venv is made, it keeps both choices.
PYTHON ?= python3
WHEELS ?= $(if $(wildcard .venv/ready-standalone-jazzy),jazzy,kilted)
BIN := .venv/bin

EXTRAS := datasets,models,report,sim,test
EXTRA_kilted := standalone
EXTRA_jazzy := standalone-jazzy
ifdef ROS_DISTRO
READY := .venv/ready-$(ROS_DISTRO)
VENV_FLAGS := --system-site-packages
else
WHEELS_EXTRA := $(or $(EXTRA_$(WHEELS)),$(error WHEELS is '$(WHEELS)'; give kilted or jazzy))
WHEELS_PINS := constraints-$(WHEELS).txt
READY := .venv/ready-$(WHEELS_EXTRA)
endif

ifeq ($(origin PYTHON) $(wildcard $(READY)),command line $(READY))
ifneq ($(shell $(PYTHON) --version),$(shell $(BIN)/python --version))
$(error .venv has $(shell $(BIN)/python --version), which is not $(PYTHON). Remove .venv first)
endif
endif

.PHONY: setup demo test pytest bench gpu-check lint lint-giving-way format checkpoint pins

setup: $(READY)

# An environment made for another ROS is cleared: two sets of ROS libraries must not mix.
$(READY): setup.py constraints.txt $(WHEELS_PINS)
	test -e $@ || $(PYTHON) -m venv --clear $(VENV_FLAGS) .venv
	$(BIN)/python -m pip install --upgrade --constraint constraints.txt pip
	$(BIN)/python -m pip install $(PIP_FLAGS) $(addprefix --constraint=,constraints.txt $(WHEELS_PINS)) \
		--editable '.[$(EXTRAS)$(WHEELS_EXTRA:%=,%)]'
	@# For the tests. It asks for NumPy 1, but works with 2.
	$(BIN)/python -m pip install --no-deps openpi-client==0.1.2
	@# For examples/metaworld. It asks for MuJoCo 3.3, but works with 4.
	$(BIN)/python -m pip install --no-deps 'metaworld==3.1.2; python_version >= "3.11"'
	touch $@

# make demo ARGS='--color red --instruction "grab the red cube"'
demo: $(READY)
	$(BIN)/vla-ros demo $(ARGS)

# Compiling what the tests import, as they import it, is minutes quicker than compiling everything.
unexport PYTHONDONTWRITEBYTECODE
test: PIP_FLAGS := --no-compile
# A worker for the live tests, and one for each core that gives way to it (test/support/lanes.py).
# The lint gives way too, and so costs no time of its own.
test: .venv/compiled
	$(MAKE) --no-print-directory --jobs 2 --keep-going pytest lint-giving-way

lint-giving-way:
	$(BIN)/python test/support/lanes.py $(MAKE) --no-print-directory lint

pytest:
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 5 \
		--dist loadgroup --no-loadscope-reorder $(ARGS)

# Once, and not in every worker at the same time. The tests report what cannot be read.
.venv/compiled: $(READY)
	-$(BIN)/pytest --collect-only > /dev/null
	touch $@

bench: $(READY)
	$(BIN)/python benchmarks $(ARGS)

# It installs nothing, so that it runs on a bare GPU host with no network, in that host's Python.
gpu-check:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Trains a task's checkpoint again, as out/TASK.
TASK ?= pick
EPISODES_pick := 1500
EPISODES_place := 640
EPISODES_press := 300
EPISODES_wipe := 130
RECIPE_pick := --steps 6000 --validation 0
RECIPE_place := --steps 6000 --batch-size 32 --validation 40 --image-size 64
RECIPE_press := --steps 3000 --batch-size 32 --validation 20 --image-size 48 --chunk-length 4
RECIPE_wipe := --steps 2000 --batch-size 32 --validation 10 --image-size 48 --chunk-length 4
checkpoint: $(READY)
	$(BIN)/vla-ros collect --task $(TASK) --episodes $(EPISODES_$(TASK)) --out out/$(TASK)_bags
	OMP_NUM_THREADS=1 $(BIN)/vla-ros train out/$(TASK)_bags $(RECIPE_$(TASK)) \
		--sample-skip 1 --device cpu --out out/$(TASK)

# Needs uv. Keeps the libraries' present pins where it can; ARGS=--upgrade moves them.
COMPILE := uv pip compile setup.py --universal --python-version 3.10 --no-annotate \
	--custom-compile-command 'make pins'
pin_wheels = $(COMPILE) --extra $(EXTRA_$1) --constraint constraints.txt --output-file constraints-$1.txt \
	&& sed -i -E '/^(\#|ros-)/!d' constraints-$1.txt
pins:
	echo pip | $(COMPILE) - --extra $(EXTRAS) --output-file constraints.txt $(ARGS)
	$(call pin_wheels,kilted)
	$(call pin_wheels,jazzy)
