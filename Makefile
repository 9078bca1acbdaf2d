# Needs Python 3.11 or later. Every target first builds the pinned environment in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.installed
LAB = $(VENV)/.installed-lab
PLAIN = build/plain/.installed
NOTEBOOKS = $(wildcard notebooks/*.ipynb notebooks/lessons/*.ipynb)

# Python compiles the modules that are used, once. pip would compile them all.
unexport PYTHONDONTWRITEBYTECODE
INSTALL = $(BIN)/python -m pip install -q --no-compile -c constraints.txt

# The tests run side by side, so each keeps to one thread.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# Stored outputs are compared digit for digit, and AVX-512 adds in another order than AVX2 does.
# So a processor that has both makes and checks them with AVX2.
ifneq ($(shell grep -s -m1 avx512f /proc/cpuinfo),)
reports notebooks nbval: export OPENBLAS_CORETYPE = Haswell
reports notebooks nbval: export NPY_DISABLE_CPU_FEATURES = X86_V4 AVX512_ICL AVX512_SPR
endif

.PHONY: reports test lint unit nbval wheel browser notebooks lab bench env pins

reports: $(LAB)
	$(BIN)/scorelab reproduce

# Two at a time, since linting and installing each leave a core idle.
test:
	$(MAKE) -j2 unit lint wheel nbval

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: $(READY)
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 8 -m "not install and not browser"

nbval: $(READY)
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile --nbval-lax \
		--nbval-current-env --nbval-sanitize-with tests/nbval.cfg $(NOTEBOOKS)

wheel: $(READY) $(PLAIN)
	$(BIN)/pytest -q -m install tests/test_install.py

# Needs chromium on PATH.
browser: $(LAB)
	$(INSTALL) -e ".[browser]"
	$(BIN)/pytest -q -m browser

notebooks: $(READY)
	$(BIN)/python -m scorelab.run.kernel $(NOTEBOOKS)

lab: $(LAB)
	$(BIN)/jupyter lab notebooks

bench: $(READY)
	$(BIN)/python tests/benchmarks/run.py

env: $(LAB)

# Moves every pin to the newest release that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install -q -e ".[real-data,lab,dev,browser]"
	build/pins/bin/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools \
		> constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[real-data,dev]"
	touch $@

# What a user's install holds, with no extra. The test of the wheel puts that in it.
$(PLAIN): pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install -q --no-compile -c constraints.txt .
	touch $@

$(LAB): $(READY)
	$(INSTALL) -e ".[lab]"
	touch $@
