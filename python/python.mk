# The Python package. Its adapters are tested in an environment that adds their trainers to the main one.

ADAPTERS := .tools/adapters
ADAPTERS_INSTALL = $(VENV)/bin/uv pip install --quiet --python $(ADAPTERS)/bin/python
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: test-client test-client-slow test-adapters lint-client

# It runs beside the Go tests, so its output is held until it ends.
test-client: $(VENV)/.test
	@cd python && output=$$($(MEMROLL_PYTHON) -m pytest -q -m "not slow" 2>&1); status=$$?; printf '%s\n' "$$output"; exit $$status

test-client-slow: $(VENV)/.test
	cd python && $(MEMROLL_PYTHON) -m pytest -q -m slow

test-adapters: $(ADAPTERS)/.installed ## the adapters, against the real tinker-cookbook and verl
	cd python && ../$(ADAPTERS)/bin/python -m pytest -q --disable-warnings tests/adapters

lint-client: $(ADAPTERS)/.installed
	$(VENV)/bin/ruff check python
	$(VENV)/bin/ruff format --check python
	cd python && ../$(ADAPTERS)/bin/python -m mypy

$(ADAPTERS)/.installed: $(wildcard python/tests/adapters/*.txt) $(VENV)/.test
	$(VENV)/bin/uv venv --quiet --clear --python $(MEMROLL_PYTHON) $(ADAPTERS)
	$(MEMROLL_PYTHON) $(SITE_PACKAGES) > "$$($(ADAPTERS)/bin/python $(SITE_PACKAGES))/trainer.pth"
	$(ADAPTERS_INSTALL) --no-deps --requirement python/tests/adapters/trainers.txt
	$(ADAPTERS_INSTALL) --requirement python/tests/adapters/requirements.txt
	@touch $@
