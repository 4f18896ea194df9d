"""Answer one JSON request on standard input with what Hugging Face's libraries give."""

import hashlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

Request = dict[str, Any]


def digest(vocab: dict[str, int]) -> str:
    lines = "".join(f"{i}\t{token}\n" for token, i in sorted(vocab.items(), key=lambda e: e[1]))
    return "sha256:" + hashlib.sha256(lines.encode()).hexdigest()


def encode(request: Request) -> Request:
    """Words are compared too, as a wrong split often leaves the ids as they were."""
    tokenizer = Tokenizer.from_file(request["path"])
    words = []
    for text in request["texts"]:
        normal = tokenizer.normalizer.normalize_str(text) if tokenizer.normalizer else text
        words.append([len(word) for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normal)])
    ids = [tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids for text in request["texts"]]
    return {
        "hash": digest(tokenizer.get_vocab()),
        "ids": ids,
        "words": words,
        "decoded": [tokenizer.decode(i, skip_special_tokens=False) for i in request["ids"]],
    }


def speed(request: Request) -> float:
    """Tokens per CPU second of the fastest call, on pieces of a prompt's size, once warm."""
    tokenizer, text = Tokenizer.from_file(request["path"]), request["text"]
    pieces = [text[i : i + 16_000] for i in range(0, len(text), 16_000)]
    tokenizer.encode_batch_fast(pieces, add_special_tokens=False)
    start = time.process_time()
    tokens = sum(len(e) for e in tokenizer.encode_batch_fast(pieces, add_special_tokens=False))
    return tokens / (time.process_time() - start)


def normalize(request: Request) -> list[str]:
    nfc = normalizers.NFC()
    return [nfc.normalize_str(text) for text in request["texts"]]


def train(request: Request) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=2000, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False
    )
    tokenizer.train_from_iterator(request["texts"], trainer)
    tokenizer.add_tokens(["<think>", "</think>", "<answer>"])
    tokenizer.save(request["path"])


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings(item)


def parquet(request: Request) -> list[str]:
    import pyarrow.parquet

    return list(strings(pyarrow.parquet.read_table(request["path"]).to_pylist()))


def chat(request: Request) -> list[Request]:
    """Load each folder with transformers, save it again, and render and encode its chats."""
    from transformers import AutoTokenizer

    replies = []
    for model in request["models"]:
        tokenizer = AutoTokenizer.from_pretrained(model["source"])
        tokenizer.save_pretrained(Path(model["resaved"]))
        texts = [
            tokenizer.apply_chat_template(
                case["messages"],
                chat_template=case["template"] or None,
                tokenize=False,
                add_generation_prompt=True,
                **(case["kwargs"] or {}),
            )
            for case in model["cases"]
        ]
        ids = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
        replies.append({"hash": digest(tokenizer.get_vocab()), "texts": texts, "ids": ids})
    return replies


if __name__ == "__main__":
    commands = {f.__name__: f for f in (encode, speed, normalize, train, parquet, chat)}
    print(json.dumps(commands[sys.argv[1]](json.load(sys.stdin.buffer))))
