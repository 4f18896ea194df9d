"""Files as people save them give the same records, or one line with the place and the cause."""

import gzip
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from memroll_trainer import _records
from memroll_trainer._errors import InputError
from memroll_trainer._init import corpus

TASKS = [
    {
        "id": f"t{n}",
        "documents": [{"text": f'Zoë 🙂 said "{n}" \\ [,{{'}],
        "questions": [{"text": "When?", "answers": ["2022"], "unanswerable": False}],
    }
    for n in range(3)
]
LINES = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in TASKS)
SAVED = {
    "marks, CRLF and blank lines": ("\ufeff" + LINES.replace("\n", "\r\n \r\n\ufeff")).encode(),
    "an array": json.dumps(TASKS).encode(),
    "an indented array": json.dumps(TASKS, indent="\t").encode(),
    "UTF-16": LINES.encode("utf-16"),
    "UTF-16BE": ("\ufeff" + LINES).encode("utf-16-be"),
    "joined gzip files": gzip.compress(LINES.encode()[:50]) + gzip.compress(LINES.encode()[50:]),
    "zstd": pa.compress(LINES.encode("utf-16"), "zstd", asbytes=True),
}


def read(path: Path, content: bytes | None = None) -> list[object]:
    if content is not None:
        path.write_bytes(content)
    return [record for _, record in _records.records(path)]


@pytest.mark.parametrize("chunk", [3, 1 << 16])
@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_same_records(tmp_path, monkeypatch, how, chunk):
    monkeypatch.setattr(_records, "_CHUNK", chunk)
    assert read(tmp_path / "f.parquet", SAVED[how]) == TASKS


def test_shards_go_by_number(tmp_path):
    pq.write_table(pa.Table.from_pylist(TASKS[:2]), tmp_path / "train-9.parquet")
    pq.write_table(pa.Table.from_pylist(TASKS[2:]), tmp_path / "train-10.parquet")
    (tmp_path / "README.md").write_text("words")
    assert read(tmp_path) == read(tmp_path / "*.parquet") == TASKS
    (tmp_path / "test-1.json").write_text(LINES)
    with pytest.raises(InputError, match="not shards of one split"):
        read(tmp_path)


@pytest.mark.parametrize("answers", ['"2022"', "2022", "[2022.0]"])
def test_one_answer_serves_as_a_list_also_in_a_web_task(tmp_path, answers):
    path = tmp_path / "f"
    path.write_text(f'{{"format": 2, "web": true, "questions": [{{"text": "When?", "answers": {answers}}}]}}')
    assert list(corpus.texts([path], [])) == ["When?", "2022"]


def test_a_text_file_may_be_utf16(tmp_path):
    (tmp_path / "f").write_bytes("Zoë\r\n\r\nada\r".encode("utf-16"))
    assert list(corpus.texts([], [tmp_path / "f"])) == ["Zoë", "ada"]


REFUSED = {
    "f:3 is not JSON": LINES.encode()[:-9],
    r"f:2 is not JSON \(Expecting value on line 3": b'\n{"a":\n nope}' + LINES.encode(),
    "f:2: the text is not UTF-8": b'{}\n{"a": "caf\xe9"}',
    "f:1: the text is not UTF-8": "{}".encode("utf-32"),
    "f:1: .* UTF-16 without a byte-order mark": LINES.encode("utf-16-be"),
    "f:2: the text is not UTF-8;": "{}\n".encode("utf-16") + b"\x00\xd8{\x00",
    "f:1: the key 'a' comes twice": b'{"a": 1, "a": 2}',
    "f:1: the file ends before its array does": b"[{}",
    "f:2: a comma should follow": b"[{}\n{}]",
    "f:1: more follows the array": b"[][]",
    "cannot read .*f: Truncated": gzip.compress(LINES.encode())[:-20],
    "f: the Parquet file is cut short": b"PAR1",
    "f:1: the record is nested too deeply": b'{"a":' * 100_000,
    "f:1: the record is larger": gzip.compress(b'{"a": "') + gzip.compress(b"a" * 2**20) * 10_000,
    "f:1: .* values": gzip.compress(b'{"a": [') + gzip.compress(b"0," * 2**19) * 10_000,
    "f:1: more than 16 MiB of white space": gzip.compress(b" " * 2**20) * 10_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_gets_its_place_and_cause(tmp_path, monkeypatch, message):
    monkeypatch.setattr(_records, "MAX_RECORD", 4 << 20)
    monkeypatch.setattr(_records, "MAX_VALUES", 200_000)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "f", REFUSED[message])


def test_a_parquet_schema_that_belies_its_column_is_refused_in_one_line(tmp_path):
    path = tmp_path / "f"
    pq.write_table(pa.table({"text": ["words"]}), path, store_schema=False)
    optional, required = b"\x25\x02\x18\x04text", b"\x25\x00\x18\x04text"
    with pytest.raises(InputError, match="cut short or damaged"):
        read(path, path.read_bytes().replace(optional, required))


def test_random_damage_is_read_or_refused_in_one_line(tmp_path):
    path, rng, messages = tmp_path / "f", random.Random(1), []
    pq.write_table(pa.Table.from_pylist(TASKS), path)
    seeds = [*SAVED.values(), path.read_bytes()]
    for _ in range(400):
        data = bytearray(rng.choice(seeds))
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(4)] = rng.choice([rng.randbytes(1), b'"', b"[", b"}", b"null", b""])
        path.write_bytes(data)
        try:
            "".join(corpus.texts([path], [])).encode()
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 200
    assert all(str(path) in message and "\n" not in message for message in messages)
