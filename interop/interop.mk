.PHONY: test-servers

LLAMA_CPP_VERSION ?= 9222
OLLAMA_VERSION ?= 0.24.0
LLAMA_CPP := .tools/llama.cpp-$(LLAMA_CPP_VERSION)/bin/llama-server
OLLAMA := .tools/ollama-$(OLLAMA_VERSION)/bin/ollama

# Each has a folder of its own, as Ollama crashes beside llama.cpp's libraries.
$(LLAMA_CPP):
	micromamba create -y -p $(abspath $(@D)/..) --override-channels -c conda-forge 'llama.cpp=$(LLAMA_CPP_VERSION)=cpu*'

$(OLLAMA):
	micromamba create -y -p $(abspath $(@D)/..) --override-channels -c conda-forge 'ollama=$(OLLAMA_VERSION)=cpu*'

test-servers: build $(VENV)/.test $(LLAMA_CPP) $(OLLAMA) ## doctor and eval against real llama.cpp and Ollama; needs micromamba
	PATH="$(abspath bin):$(abspath $(dir $(LLAMA_CPP))):$(abspath $(dir $(OLLAMA))):$$PATH" $(MEMROLL_PYTHON) -m pytest -v interop
