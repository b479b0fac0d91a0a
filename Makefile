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

# Makes the shipped `pick` checkpoint again, as out/pick.
checkpoint: $(READY)
	$(BIN)/vla-ros collect --task pick --episodes 1500 --seed 0 --out out/demonstrations
	OMP_NUM_THREADS=1 $(BIN)/vla-ros train out/demonstrations --steps 6000 --seed 0 --device cpu --out out/pick

# Needs uv. Keeps the present pins where it can; ARGS=--upgrade moves them.
pins:
	echo pip | uv pip compile setup.py - --all-extras --universal --python-version 3.10 \
		--no-annotate --custom-compile-command 'make pins' --output-file constraints.txt $(ARGS)
