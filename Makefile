# Every target sets up what it needs. The only prerequisites are Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test chaos lint check-package bench demo tools clean

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

chaos: $(VENV)/.base
	@$(BIN)/python tests/chaos/run.py $(if $(SEED),--seed $(SEED)) $(if $(DURATION),--duration $(DURATION))

lint: $(VENV)/.dev .link/kubeloop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.link $(BIN)/lint-imports

check-package: $(VENV)/.dev
	$(BIN)/python .ci/check_package.py

demo: $(VENV)/.base
	@$(BIN)/kubeloop demo $(ARGS)

bench: .tools/bench/harness/.ready
	@.tools/bench/harness/bin/python -m bench $(if $(filter-out 0,$(QUICK)),--quick) $(ARGS)

# The programs that kapp-controller calls. It finds them on PATH: add .tools/bin.
tools: $(addprefix .tools/bin/,vendir ytt kbld kapp helm cue sops age age-keygen)

# Each Go program is pinned, with all that it imports, by a module of its own under tools/.
.tools/bin/%: tools/%/go.mod
	cd tools/$* && CGO_ENABLED=0 go build -o $(CURDIR)/$@ tool

clean:
	rm -rf $(VENV) .link build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"kubeloop needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: setup.cfg setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: setup.cfg setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.base

.tools/bench/harness/.ready: bench/requirements.txt setup.cfg setup.py
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable . --requirement $<
	@touch $@

# mypy and import-linter name a package after its folder, and a checkout may have any name.
.link/kubeloop:
	mkdir -p .link
	ln -sfn .. $@
