# Every target sets up what it needs, in .venv. With a ROS 2 distribution sourced it uses that
# distribution; without one it installs rclpy from wheels.
PYTHON ?= python3
BIN := .venv/bin

ifdef ROS_DISTRO
EXTRAS := datasets,models,report,sim,test
VENV_FLAGS := --system-site-packages
else
EXTRAS := datasets,models,report,sim,test,standalone
endif
READY := .venv/ready-$(or $(ROS_DISTRO),standalone)

.PHONY: setup demo test lint format checkpoint pins

setup: $(READY)

# An environment made for another ROS is cleared: the wheels and a distribution must not mix.
$(READY): setup.py constraints.txt
	test -e $@ || $(PYTHON) -m venv --clear $(VENV_FLAGS) .venv
	$(BIN)/python -m pip install --upgrade --constraint constraints.txt pip
	$(BIN)/python -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@# For the tests. It asks for NumPy 1, but works with 2.
	$(BIN)/python -m pip install --no-deps openpi-client==0.1.2
	touch $@

# make demo ARGS='--color red --instruction "grab the red cube"'
demo: $(READY)
	$(BIN)/vla-ros demo $(ARGS)

# Compiling what the tests import, as they import it, is minutes quicker than compiling everything.
unexport PYTHONDONTWRITEBYTECODE
test: PIP_FLAGS := --no-compile
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -m 'not live' -n auto --maxprocesses 4 --dist loadfile $(ARGS)
	$(BIN)/pytest -m live $(ARGS)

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
RECIPE_pick := --steps 6000 --validation 0
RECIPE_place := --steps 6000 --batch-size 32 --validation 40 --image-size 64
RECIPE_press := --steps 3000 --batch-size 32 --validation 20 --image-size 48 --chunk-length 4
checkpoint: $(READY)
	$(BIN)/vla-ros collect --task $(TASK) --episodes $(EPISODES_$(TASK)) --out out/$(TASK)_bags
	OMP_NUM_THREADS=1 $(BIN)/vla-ros train out/$(TASK)_bags $(RECIPE_$(TASK)) \
		--sample-skip 1 --device cpu --out out/$(TASK)

# Needs uv. Keeps the present pins where it can; ARGS=--upgrade moves them.
pins:
	echo pip | uv pip compile setup.py - --universal --python-version 3.10 \
		$(addprefix --extra=,datasets models report sim standalone test) \
		--no-annotate --custom-compile-command 'make pins' --output-file constraints.txt $(ARGS)
