PYTHON ?= python3
BIN := .venv/bin
OLD := .venv-oldest

.PHONY: demo test test-sharded test-oldest lint docs benchmarks

demo: .venv/installed
	$(BIN)/farm-hf demo --overwrite

test: .venv/installed
	$(BIN)/pytest

# DeepSpeed gets a folder of its own, since the other tests would import it if they could.
test-sharded: .venv/deepspeed/installed
	PYTHONPATH=$(CURDIR)/.venv/deepspeed PATH="$(CURDIR)/.venv/deepspeed/bin:$$PATH" \
		$(BIN)/pytest --numprocesses=0 tests/sharded

test-oldest: $(OLD)/installed
	$(OLD)/bin/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build --strict

benchmarks: .venv/installed
	$(BIN)/pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks all

# torch goes first and pinned: left to the resolver, it would be the newest CUDA build.
.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/deepspeed/installed: .venv/installed
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) hjson py-cpuinfo msgpack einops ninja wheel
	PYTHONPATH=$(@D) DS_BUILD_OPS=0 DS_ACCELERATOR=cpu \
		$(BIN)/pip install --quiet --no-deps --no-build-isolation --target $(@D) "deepspeed>=0.20.3"
	touch $@

# Every requirement at its floor in setup.cfg.
$(OLD)/installed: setup.cfg
	$(PYTHON) -m venv $(OLD)
	sed -n '/^install_requires/,/^$$/s/ *\(.*\)>=\([^,]*\).*/\1==\2/p' setup.cfg > $(OLD)/floors.txt
	$(OLD)/bin/pip install --quiet torch==2.13.0
	$(OLD)/bin/pip install --quiet --requirement $(OLD)/floors.txt --editable ".[test]"
	touch $@
