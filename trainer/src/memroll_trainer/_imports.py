"""Makes the import of PyTorch and transformers quicker."""

import atexit
import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def importing_torch() -> Iterator[None]:
    """Keeps the garbage collector from walking the libraries' millions of objects, now and later."""
    if "torch" in sys.modules:  # a program that calls us has objects of its own, which must stay collectable
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports the frozen objects as leaks
