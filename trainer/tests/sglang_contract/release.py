"""The pinned SGLang release: its Python source, without its CUDA dependencies."""

from vllm_contract.release import unpack

VERSION = "1.0.1"
# What SGLang's HTTP server is made of, beside the trainer's own dependencies.
_REAL_DEPENDENCIES = [
    "fastapi",
    "meteorjson>=3.13,<4",
    "openai==2.8.0",
    "pybase64",
    "python-multipart",
    "pyzmq",
]


def fetch():
    """Returns a folder to put on the import path."""
    wheel = ["--platform", "manylinux_2_34_x86_64", "--python-version", "3.12"]
    return unpack("sglang", VERSION, _REAL_DEPENDENCIES, *wheel, also=[".json"])
