import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from memroll_trainer._cli import main
from memroll_trainer._init import vocabulary

TASK = {
    "id": "t1",
    "documents": [{"id": "d1", "title": "Zoë", "text": "ada lives in lima, ada said"}],
    "questions": [{"id": "q1", "text": "where does ada live", "answers": ["peru"]}],
}


def init(folder, *flags, tasks=None):
    folder.mkdir(exist_ok=True)
    path = folder / "tasks.jsonl"
    path.write_bytes(json.dumps(TASK).encode() if tasks is None else tasks)
    return main(["init", "--tasks", str(path), "--out", str(folder / "model"), *flags])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("init")
    (folder / "prompt.tmpl").write_text("question {{.Question}}\n")
    assert init(folder, "--text", str(folder / "prompt.tmpl")) == 0
    return folder / "model"


@pytest.fixture(scope="module")
def tokenizer(made):
    return AutoTokenizer.from_pretrained(made)


@pytest.mark.parametrize(
    "text",
    ["ada", " ada", "lima", " peru", " Zoë", "where", "question", "<create_memory>", "</final_answer>"],
)
def test_words_and_tags_are_single_tokens(tokenizer, text):
    assert len(tokenizer.encode(text)) == 1


@pytest.mark.parametrize(("text", "tokens"), [("<action>next</action>", 1), ("next", len("<action>"))])
def test_the_tag_of_a_move_is_a_token_only_where_it_is_used(text, tokens):
    assert len(vocabulary.build([text], max_words=10).encode("<action>").ids) == tokens


def test_keys_and_ids_of_tasks_are_not_words(tokenizer):
    assert len(tokenizer.encode("documents")) == len("documents")


def test_any_text_survives_with_its_tags(tokenizer):
    text = "<answer> ada , 東京\t🙂\n unseen</answer>"
    assert (
        tokenizer.decode([*tokenizer.encode(text), tokenizer.eos_token_id], skip_special_tokens=True) == text
    )


def test_a_reply_ends_with_the_token_that_stops_the_model(made, tokenizer):
    turns = [{"role": "user", "content": "ada"}, {"role": "assistant", "content": "lima"}]
    prompt = tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True, tokenize=False)
    whole = tokenizer.apply_chat_template(turns, tokenize=False)
    assert (prompt, whole) == ("ada<|reply|>", "ada<|reply|>lima<|end|>")

    model = AutoModelForCausalLM.from_pretrained(made)
    ids = tokenizer.encode(whole)
    assert model.generation_config.eos_token_id == ids[-1]
    assert model.config.model_type == "qwen3"
    assert model(torch.tensor([ids])).logits.shape == (1, 4, len(tokenizer))


def test_the_seed_decides_the_weights(tmp_path):
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        assert init(tmp_path / name, "--seed", seed) == 0
    a, b, c = ((tmp_path / name / "model" / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_flags_set_the_sizes_and_the_summary_counts_them(tmp_path, capsys):
    flags = ("--hidden-size=24", "--heads=3", "--layers=1", "--mlp-size=8", "--max-words=1")
    assert init(tmp_path, *flags, tasks=b"\xef\xbb\xbf" + json.dumps(TASK).encode() + b"\r\n\r\n") == 0
    summary = json.loads(capsys.readouterr().out)
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    c = model.config
    assert (c.hidden_size, c.head_dim, c.num_hidden_layers, c.intermediate_size) == (24, 8, 1, 8)
    assert (summary["parameters"], summary["tokens"]) == (model.num_parameters(), c.vocab_size)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert [len(tokenizer.encode(word)) for word in ("ada", "lima")] == [1, 4]


@pytest.mark.parametrize(
    ("flags", "tasks", "message"),
    [
        (["--layers=0"], None, "--layers must be at least 1"),
        (["--hidden-size=12"], None, "multiple of twice --heads"),
        (["--text", "missing.txt"], None, "cannot read missing.txt"),
        ([], b"\n", "tasks.jsonl is empty"),
        ([], b'{"id": "caf\xe9"}', "tasks.jsonl:1: the text is not UTF-8"),
        ([], json.dumps(TASK).encode() + b"\n[1]", "tasks.jsonl:2 is not a task"),
        ([], b'{"documents": [{"text": true}], "questions": []}', "1 is not a task (True should be text)"),
        ([], b'{"questions": []}', '"documents" is missing'),
        ([], b'{"format": 4}', "has format 4"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(tmp_path, capsys, flags, tasks, message):
    assert init(tmp_path, *flags, tasks=tasks) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["tasks.jsonl"]


def test_a_model_is_never_overwritten(made, capsys):
    before = (made / "model.safetensors").read_bytes()
    assert init(made.parent, "--seed=5") == 2
    assert "already exists" in capsys.readouterr().err
    assert (made / "model.safetensors").read_bytes() == before
