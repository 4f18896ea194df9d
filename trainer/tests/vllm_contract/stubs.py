"""Lets vLLM's protocol modules be imported without the engine's dependencies."""

import importlib.abc
import importlib.machinery
import sys

# The engine, its settings, media and telemetry. None of them defines a field that memroll uses.
STUBBED = """
    vllm.compilation vllm.config vllm.distributed vllm.engine vllm.env_override vllm.model_executor
    vllm.multimodal vllm.platforms cpuinfo openai_harmony pybase64 requests urllib3 zmq
"""


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, modules):
        self._modules = modules.split()

    def find_spec(self, name, path, target=None):
        if any(name == stub or name.startswith(stub + ".") for stub in self._modules):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        module = type(sys)(spec.name)
        module.__getattr__ = lambda name: _attribute(module, name)
        return module

    def exec_module(self, module):
        pass


def _attribute(module, name):
    if name.startswith("__"):
        raise AttributeError(name)
    # A class, so that it can be subclassed and annotate a field. No JSON value is valid for such a field.
    value = _Stub(name, (), {"_stubbed": True})
    setattr(module, name, value)
    return value


class _Stub(type):
    def __call__(cls, *arguments, **keywords):
        # It may stand for a decorator. A real subclass still makes instances.
        return cls if "_stubbed" in vars(cls) else super().__call__(*arguments, **keywords)

    def __iter__(cls):
        return iter(())

    def __getattr__(cls, name):
        if name == "__get_pydantic_core_schema__":
            return lambda source, handler: {"type": "is-instance", "cls": cls}
        return _attribute(cls, name)


def install(modules=STUBBED):
    sys.meta_path.insert(0, _Finder(modules))
