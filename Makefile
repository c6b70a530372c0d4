# Every target sets up .venv when it is missing or out of date.
PYTHON ?= python3
KILLS ?= 200
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-faults test-kills test-slurm test-gpu test-transformers-4 test-papers lint docs bench lock

demo: $(READY)
	$(BIN)/dpsweep run demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

test-faults: $(READY)
	$(BIN)/python tests/faults/run.py

test-kills: $(READY)
	DPSWEEP_KILLS=$(KILLS) $(BIN)/pytest --numprocesses auto --maxprocesses 8 tests/pipeline/test_crashes.py -k 'kill_9 or random_kills'

# Needs root, and Debian's slurm-wlm, munge and iproute2.
test-slurm: $(READY)
	$(BIN)/pytest -m slurm tests/slurm

# GPU machines are often offline and bring a Python with torch. If that one has Snakemake too, no .venv is made.
test-gpu:
	@if $(PYTHON) -c 'import snakemake, torch' 2>/dev/null; then python='$(PYTHON)'; \
	else $(MAKE) $(READY) && python=$(BIN)/python; fi && \
	PYTHONPATH="$(CURDIR)/workflow$${PYTHONPATH:+:$$PYTHONPATH}" $$python benchmarks/gpu_check.py $(ARGS)

test-transformers-4: $(READY)
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/transformers-4 transformers==4.57.6 'tokenizers==0.22.*' 'huggingface_hub<1'
	DPSWEEP_TRANSFORMERS_4=$(CURDIR)/.venv/transformers-4 $(BIN)/pytest tests/release/test_loaders.py

# It downloads the real models. With ARGS=--stand-ins, it does without the data that is hard to get.
test-papers: $(READY)
	mkdir -p results/smoke
	cd results/smoke && $(CURDIR)/$(BIN)/python $(CURDIR)/benchmarks/smoke_papers.py "$(abspath $(or $(DATA_DIR),results/smoke/data))" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint
	$(BIN)/snakefmt --check Snakefile workflow/rules examples

docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --keep-going docs docs/_build

bench: $(READY)
	$(BIN)/python benchmarks/train_step.py $(if $(DATA_DIR),--data-dir "$(DATA_DIR)")

# Pins what .venv holds, without torch's build label and GPU libraries, which differ between machines.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+[a-z0-9]*$$//' | grep -vE '^(nvidia|cuda|triton)' > envs/requirements.lock

$(READY): pyproject.toml envs/requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dpsweep needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/requirements.lock --editable '.[dev]'
	touch $@
