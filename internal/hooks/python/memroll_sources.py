"""Reads, digests and imports a hook's code, for memroll_runner."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import importlib.machinery
import importlib.util
import json
import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any


class Sources:
    """The hook's file and the modules beside it that it imports, as they were at the first load.

    Imports are served from here, so a later process runs the very code that was digested.
    """

    def __init__(self, path: str, texts: dict[str, str] | None) -> None:
        self.folder, self.path, self.sealed = os.path.dirname(path), path, texts is not None
        self.texts = texts or {}
        if not self.sealed:
            self.read(path, "")

    def read(self, path: str, package: str) -> None:
        """Also follows the imports inside functions, which loading alone would not reach."""
        if path in self.texts:
            return
        with open(path, "rb") as file:
            try:
                self.texts[path] = importlib.util.decode_source(file.read())
            except (SyntaxError, UnicodeError):
                raise ImportError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        with contextlib.suppress(SyntaxError):  # importing it will say so
            for name in imports(ast.parse(self.texts[path], path), package):
                self.add(name)

    def add(self, name: str) -> None:
        parent = name.rpartition(".")[0]
        if parent:
            self.add(parent)
        path = self.locate(name)
        if path:
            self.read(path, name if path.endswith("__init__.py") else parent)

    def locate(self, name: str) -> str | None:
        base = os.path.join(self.folder, *name.split("."))
        paths = [os.path.join(base, "__init__.py"), base + ".py"]
        return next((path for path in paths if path in self.texts or os.path.isfile(path)), None)

    def digest(self, name: str) -> str:
        """Does not depend on where the folder lies, or on the name of the hook's own file."""
        others = {os.path.relpath(p, self.folder): text for p, text in self.texts.items() if p != self.path}
        whole = [name, self.texts[self.path], sorted((p.split(os.sep), text) for p, text in others.items())]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()

    def find_spec(self, name: str, folders: Sequence[str] | None = None, target: object = None) -> Any:
        path = self.locate(name)
        home = os.path.join(self.folder, *name.split(".")[:-1])
        if path is None or (folders is not None and home not in folders):
            return None
        if path not in self.texts:
            if self.sealed:
                raise ImportError(f"{path} is not in the hook's digest; name it in an import statement")
            self.add(name)
        return self.spec(name, path)

    def spec(self, name: str, path: str) -> Any:
        text = self.texts[path]

        class Loader(importlib.machinery.SourceFileLoader):
            def get_code(self, fullname: str | None) -> CodeType:
                linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
                return compile(text, path, "exec", dont_inherit=True)

        return importlib.util.spec_from_file_location(name, path, loader=Loader(name, path))

    def load(self) -> Any:
        name = os.path.splitext(os.path.basename(self.path))[0]
        # A file such as random.py must not take the place of the module that is already loaded.
        if name in sys.modules or "." in name:
            name = "memroll_hook"
        sys.path.insert(0, self.folder)
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        spec = self.spec(name, self.path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.sealed = True
        return module


def imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # a relative import outside a package
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
