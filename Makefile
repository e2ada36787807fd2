# Every target sets up what it needs. The only prerequisites are Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
# Tests spend much of their time waiting for servers, so even two cores keep three busy.
JOBS ?= 3
BIN := $(VENV)/bin

.PHONY: test test-oldest api chaos conformance lint check-package bench demo tools clean

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadgroup --no-loadscope-reorder $(ARGS)

# The suite with each dependency at the lower bound that setup.cfg gives it.
test-oldest: .tools/oldest.txt
	PIP_CONSTRAINT=$(CURDIR)/$< $(MAKE) VENV=.tools/oldest .tools/oldest/.dev
	$(MAKE) VENV=.tools/oldest test

.tools/oldest.txt: setup.cfg
	@mkdir -p $(@D)
	sed -nE 's/^    ([A-Za-z0-9-]+)(\[.*\])?>=/\1==/p' $< > $@

chaos: $(VENV)/.base
	@$(BIN)/python tests/chaos/run.py $(if $(SEED),--seed $(SEED)) $(if $(DURATION),--duration $(DURATION))

# After any change to a public name, docstring or flag.
api: $(VENV)/.dev
	$(BIN)/python tests/update_api.py

lint: $(VENV)/.dev .link/kubeloop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.link $(BIN)/lint-imports

check-package: $(VENV)/.dev
	$(BIN)/python .ci/check_package.py

demo: $(VENV)/.base
	@$(BIN)/kubeloop demo $(ARGS)

conformance: $(VENV)/.base .tools/bin/chainsaw
	@$(BIN)/python tests/conformance/run.py $(ARGS)

bench: .tools/bench/harness/.ready
	@.tools/bench/harness/bin/python -m bench $(if $(filter-out 0,$(QUICK)),--quick) $(ARGS)

# The programs that kapp-controller calls. It finds them on PATH: add .tools/bin.
CONDA_TOOLS := $(addprefix .tools/bin/,helm cue sops age age-keygen)
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
tools: $(addprefix .tools/bin/,vendir ytt kbld kapp) $(CONDA_TOOLS)

# Each Go program is pinned, with all that it imports, by a module of its own under tools/.
# Carvel's are told their version, without which a template's minimum-version check fails.
.tools/bin/%: VERSION = $(shell sed -n 's|^require carvel.dev/$* v||p' $<)
.tools/bin/%: STAMP = $(foreach in,pkg pkg/$*,-X carvel.dev/$*/$(in)/version.Version=$(VERSION))
.tools/bin/%: tools/%/go.mod
	@command -v go >/dev/null || { echo "Building $* needs Go 1.25 or later on PATH." >&2; exit 1; }
	cd tools/$* && CGO_ENABLED=0 go build $(if $(VERSION),-ldflags '$(STAMP)') -o $(CURDIR)/$@ tool

$(CONDA_TOOLS): .tools/bin/%: | .tools/conda/.ready
	@mkdir -p $(@D)
	ln -sf ../conda/bin/$* $@

.tools/conda/.ready: tools/conda.txt
	@test -n "$(CONDA)" || { echo "helm, cue, sops and age come from conda-forge." \
		"Install micromamba, mamba or conda, or name one: make tools CONDA=/path/to/it" >&2; exit 1; }
	rm -rf $(@D)
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge --file $<
	@touch $@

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
