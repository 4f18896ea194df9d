"""Gives the command lines on standard input to a server's own parser, and prints what it makes of them.

It runs in a process of its own, with that server's source on its path.
"""

import argparse
import base64
import json
import os
import sys
from unittest import mock

import transformers.modeling_utils  # noqa: F401 (before the stubs, which it would take for installed packages)
from vllm_contract import stubs


def vllm():
    stubs.install("vllm.env_override vllm.v1.executor vllm.v1.worker")
    stubs.install("cbor2 cpuinfo openai_harmony partial_json_parser requests urllib3 xgrammar zmq")
    sys.modules["pybase64"] = base64
    from vllm import envs, platforms
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    platforms.current_platform.device_type = "cuda"
    parser = make_arg_parser(FlexibleArgumentParser(allow_abbrev=False))

    def parse(flags):
        args = parser.parse_args(flags)
        validate_parsed_serve_args(args)
        return args

    return parse, lambda name: envs.environment_variables[name]()


def sglang():
    stubs.install("sglang.kernels.jit requests sentencepiece torchvision")
    from sglang.srt.environ import envs
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser(allow_abbrev=False)
    ServerArgs.add_cli_args(parser)
    return parser.parse_args, lambda name: getattr(envs, name).get()


def main():
    parse, variable = {"vllm": vllm, "sglang": sglang}[sys.argv[1]]()
    results = []
    for command in json.load(sys.stdin):
        given = dict(entry.split("=", 1) for entry in command["env"])
        try:
            with mock.patch.dict(os.environ, given):
                read = {name: variable(name) for name in given if name != "CUDA_VISIBLE_DEVICES"}
                results.append(vars(parse(command["flags"])) | read)
        except (SystemExit, KeyError, AttributeError, ValueError) as error:
            results.append({"refused": repr(error)})
    print(json.dumps(results, default=lambda value: getattr(value, "__dict__", None) or repr(value)))


main()
