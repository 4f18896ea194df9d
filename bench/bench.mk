# docs/reference/performance.md explains the rows, and where to get the two inputs.

HOTPOT ?= $(if $(MEMROLL_DATA),$(MEMROLL_DATA)/hotpotqa/hotpot_dev_distractor_sample.json)
TOKENIZER ?= $(if $(MEMROLL_DATA),$(MEMROLL_DATA)/tokenizers/qwen3)
ROWS ?=
BEFORE ?=
BASELINE := .tools/bench

# Each Python environment is installed only for the rows that use it.
bench_needs = $(if $(and $(HOTPOT),$(TOKENIZER)),$(if $(if $(ROWS),$(filter $(1),$(ROWS)),all),$(2)))
BENCH_NEEDS = build $(call bench_needs,cpu,$(BASELINE)/.installed) $(call bench_needs,real-prefill trainer patch,trainer)
BENCH = CGO_ENABLED=0 go build -o .tools/bin/bench ./bench && MEMROLL_HOOK_PYTHON=$(PYTHON) .tools/bin/bench --hotpot '$(HOTPOT)' --tokenizer '$(TOKENIZER)' --before '$(BEFORE)'

.PHONY: bench bench-doc lint-bench

bench: $(BENCH_NEEDS) ## speed and memory against their targets; ROWS="cpu wall" picks rows
	@$(BENCH) $(ROWS)

bench-doc: $(BENCH_NEEDS) ## the same, and rewrites those rows in docs/reference/performance.md
	@$(BENCH) --doc docs/reference/performance.md $(ROWS)

lint-bench: $(BASELINE)/.installed $(VENV)/.test ## mypy on the benchmark's Python baseline
	$(VENV)/bin/mypy --config-file bench/baseline/mypy.ini --python-executable $(BASELINE)/bin/python bench/baseline

$(BASELINE)/.installed: bench/baseline/requirements.txt
	[ -x $(BASELINE)/bin/pip ] || $(PYTHON) -m venv --clear $(BASELINE)
	$(BASELINE)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
