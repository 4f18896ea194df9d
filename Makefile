# `make help` lists the targets.

PYTHON ?= python3
VENV := .venv
export PYTHON
export MEMROLL_PYTHON := $(abspath $(VENV))/bin/python
ifdef MEMROLL_DATA
override MEMROLL_DATA := $(abspath $(MEMROLL_DATA))
export MEMROLL_DATA
endif
GOLANGCI_LINT ?= golangci-lint
# Its cache holds files' paths, so one that is shared with another checkout gives false findings.
export GOLANGCI_LINT_CACHE := $(abspath .tools/lint-cache)

.PHONY: help build trainer test test-go test-python test-slow test-e2e test-parts test-trainer test-all test-faiss lint

include $(wildcard */*.mk)
.DEFAULT_GOAL := help

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' $(MAKEFILE_LIST) | expand -t 20

build: ## bin/rollout and bin/grpo
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

trainer: $(VENV)/.trainer ## .venv/bin/memroll-trainer, and the Python package memroll

$(VENV)/.trainer: trainer/pyproject.toml python/pyproject.toml
	scripts/install-trainer $(VENV)
	@touch $@

$(VENV)/.test: trainer/pyproject.toml python/pyproject.toml
	scripts/install-trainer $(VENV) test
	@touch $@

# `make lint` runs vet; here it would go through every dependency once for each kind of build.
GO_TEST := go test -vet=off
# On Linux the race detector needs a C compiler.
RACE = $(if $(filter 1 darwin,$(shell go env CGO_ENABLED GOOS)),-race)

test: $(VENV)/.test ## Go with the race detector, and pytest; downloads no model
	@$(MAKE) --no-print-directory $(if $(findstring jobserver,$(MAKEFLAGS)),,--jobs=2) test-go test-python test-client

# The compiler and the linter otherwise spend a fifth of their time collecting garbage.
test-go lint: export GOGC ?= 300

test-go: $(VENV)/.test
	GORACE=atexit_sleep_ms=0 $(GO_TEST) $(RACE) ./...

# It runs beside the Go tests, so its output is held until it ends.
test-python: $(VENV)/.test
	@cd trainer && output=$$($(MEMROLL_PYTHON) -m pytest -q -m "not slow" 2>&1); status=$$?; printf '%s\n' "$$output"; exit $$status

# A package has slow tests if one of its files is built only with the tag.
SLOW = $(sort $(dir $(shell grep -rl --include='*_test.go' --exclude-dir='.?*' '^//go:build slow' .)))

test-slow: test-parts test-trainer test-client-slow test-adapters test-e2e ## tests with small pretrained models, which they download

test-e2e: $(VENV)/.test
	CGO_ENABLED=0 $(GO_TEST) -tags slow -timeout 40m ./e2e

test-parts: $(VENV)/.test
	CGO_ENABLED=0 $(GO_TEST) -tags slow -p 1 -timeout 20m $(filter-out ./e2e/,$(SLOW))

test-trainer: $(VENV)/.test
	cd trainer && $(MEMROLL_PYTHON) -m pytest -q -m slow

test-all: test test-slow ## both

test-faiss: ## the store's contract on FAISS; needs Debian's libfaiss-dev
	$(GO_TEST) -race -tags faiss ./store

lint: $(VENV)/.test lint-client ## golangci-lint, ruff and mypy
	CGO_ENABLED=0 $(GOLANGCI_LINT) run ./...
	$(GOLANGCI_LINT) run --build-tags faiss ./store
	$(VENV)/bin/ruff check --config trainer/pyproject.toml --extend-exclude ./python .
	$(VENV)/bin/ruff format --check --config trainer/pyproject.toml --extend-exclude ./python .
	cd trainer && $(MEMROLL_PYTHON) -m mypy
