"""What a reply holds, when a completion stops, and what is refused."""

import json
import threading

import pytest

from memroll_trainer._serve.text import TextStream
from serve.harness import server
from serve.models import END, VOCABULARY, byte_tokenizer, random_ids

TOKENIZER = byte_tokenizer()


def streamed(prompt, ids, stops=(), skip_special=True, keep_stop=False):
    stream = TextStream(
        TOKENIZER.backend_tokenizer, prompt, list(stops), skip_special=skip_special, keep_stop=keep_stop
    )
    for count, token in enumerate(ids, 1):
        if stop := stream.add(token, is_stop=False, may_stop=True):
            return stream.value, stop, count
    return stream.value


def test_text_is_whole_characters_and_never_the_prompt():
    ids = TOKENIZER.encode("né 日本<s>!")
    assert streamed(TOKENIZER.encode("語"), ids) == "né 日本!"
    assert streamed(TOKENIZER.encode("x"), ids, skip_special=False) == "né 日本<s>!"
    assert streamed(TOKENIZER.encode("abc語")[:-1], ids) == "né 日本!"


def test_a_stop_string_may_span_tokens_but_not_the_prompt():
    prompt, ids = TOKENIZER.encode("a"), TOKENIZER.encode("b 日ab cd")
    assert streamed(prompt, ids, ["cd", "ab"]) == ("b 日", "ab", 7)
    assert streamed(prompt, ids, ["日a"], keep_stop=True) == ("b 日a", "日a", 6)


def test_stops_keep_the_last_token_in_ids_and_out_of_text(client):
    free = client.complete("hello", max_tokens=60, seed=3)
    ids = free["token_ids"]
    assert (free["finish_reason"], free["stop_reason"], len(ids)) == ("length", None, 60)
    at = next(i for i in range(5, 60) if ids[i] < 90 and ids[i - 1] < 90 and ids.index(ids[i]) == i)
    letter = TOKENIZER.decode(ids[at])
    before = free["text"][: free["text"].index(letter)]
    for fields, reason in [({"stop_token_ids": [ids[at]]}, ids[at]), ({"stop": letter}, letter)]:
        choice = client.complete("hello", max_tokens=60, seed=3, **fields)
        assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", reason)
        assert (choice["token_ids"], choice["text"]) == (ids[: at + 1], before)
        assert len(choice["logprobs"]["token_logprobs"]) == choice["usage"]["completion_tokens"] == at + 1


def test_eos_stops_without_a_reason(client):
    body = {"prompt": "a", "n": 64, "seed": 0, "max_tokens": 60, "temperature": 5, "return_token_ids": True}
    choices = client.post("/v1/completions", skip_special_tokens=False, **body)["choices"]
    ended = [choice for choice in choices if END in choice["token_ids"]]
    assert ended
    for choice in ended:
        assert choice["token_ids"].index(END) == len(choice["token_ids"]) - 1
        assert (choice["finish_reason"], choice["stop_reason"], choice["logprobs"]) == ("stop", None, None)
        assert "</s>" not in choice["text"]


def test_min_tokens_holds_stop_tokens_back(client):
    first = client.complete("a")["token_ids"][0]
    ids = client.complete("a", stop_token_ids=[first], min_tokens=4)["token_ids"]
    assert len(ids) >= 5
    assert first not in ids[:4]


def test_choices_go_by_prompt_then_sample_with_consecutive_seeds(client):
    body = {"max_tokens": 8, "ignore_eos": True, "return_token_ids": True}
    answer = client.post("/v1/completions", prompt=[[1, 2], [3]], n=2, seed=7, **body)
    expected = [client.complete(p, seed=seed)["token_ids"] for p in ([1, 2], [3]) for seed in (7, 8)]
    assert [choice["token_ids"] for choice in answer["choices"]] == expected
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["total_tokens"]) == (3, 35)


def test_chat_is_a_completion_of_the_rendered_template(client):
    chat = {
        "messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}],
        "chat_template_kwargs": {"enable_thinking": False},
    }
    fields = {"seed": 1, "ignore_eos": True, "logprobs": True, "return_token_ids": True}
    answer = client.post("/v1/chat/completions", max_completion_tokens=8, **chat, **fields)
    prompt = TOKENIZER.encode("<s>user: hi</s><s>assistant: now")
    assert answer["prompt_token_ids"] == client.post("/tokenize", **chat)["tokens"] == prompt
    [choice], expected = answer["choices"], client.complete(prompt)
    assert choice["message"] == {"role": "assistant", "content": expected["text"]}
    logprobs = [entry["logprob"] for entry in choice["logprobs"]["content"]]
    assert logprobs == pytest.approx(expected["logprobs"]["token_logprobs"], abs=1e-4)


def test_tokenize_has_no_length_limit_and_detokenize_undoes_it(client):
    answer = client.post("/tokenize", prompt="é" * 600)
    assert (answer["count"], answer["max_model_len"]) == (1200, 1024)
    assert client.post("/detokenize", tokens=answer["tokens"]) == {"prompt": "é" * 600}


def test_the_context_can_be_filled_but_not_exceeded(base):
    with server("--model", base, "--max-model-len", 40) as client:
        assert len(client.complete(random_ids(0, 30), max_tokens=10)["token_ids"]) == 10
        error = client.refused("/v1/completions", prompt=random_ids(0, 30), max_tokens=11)
        assert (error["code"], error["type"], error["param"]) == (400, "BadRequestError", "max_tokens")
        assert client.refused("/v1/completions", prompt=random_ids(0, 41))["param"] == "input_tokens"


def test_bad_and_unimplemented_fields_are_refused_by_name(client):
    wrong = {
        "prompt": ["", [], [[]], [1, "a"], [-1], [VOCABULARY], [2**70], [1.5], None],
        "max_tokens": [0, "8"],
        "temperature": [-1],
        "top_p": [0],
        "seed": [2**63],
        "logprobs": [21, True],
        "stop": [[""], list("abcde")],
        "stop_token_ids": [[VOCABULARY]],
        "min_tokens": [17],
        "cache_salt": ["", "run/1", "x" * 129],
        "stream": [True],
        "echo": [True],
        "logit_bias": [{"1": 5}],
        "prompt_logprobs": [0],
        "truncate_prompt_tokens": [4],
        "response_format": [{"type": "structural_tag"}, {"type": "json_schema"}],
        "temprature": [0.5],
    }
    for name, values in wrong.items():
        for value in values:
            error = client.refused("/v1/completions", **{"prompt": "a", name: value})
            assert (error["code"], error["param"]) == (400, name), value
    assert client.complete("a", stream=False, watermarking=False, logit_bias=None, user="u", top_k=-1)[
        "token_ids"
    ]


def test_other_mistakes_have_the_error_shape(client):
    for body in (b"", b"[]", b'{"prompt": "a', b'{"prompt": "\xff"}', b'{"prompt": "\\ud800"}'):
        assert client.call("POST", "/v1/completions", body)[1]["error"]["code"] == 400
    error = client.refused("/v1/completions", prompt="a", model="other")
    assert (error["code"], error["type"], error["param"]) == (404, "NotFoundError", "model")
    assert client.refused("/v1/embeddings", input="a")["code"] == 404
    assert client.refused("/pause?mode=soon")["param"] == "mode"
    messages = [{"role": "user", "content": "hi"}]
    assert client.refused("/tokenize", messages=messages, chat_template_kwargs={"tokenize": 1})["code"] == 400


def test_a_client_that_disconnects_frees_its_slot(base):
    with server("--model", base, "--max-num-seqs", 1) as client:
        step, gate = client.engine.policy.step, threading.Event()
        client.engine.policy.step = lambda spans: gate.wait(60) and step(spans)
        connections = [client.connect() for _ in range(2)]
        for connection in connections:
            body = {"prompt": "a", "max_tokens": 1000, "ignore_eos": True}
            connection.request("POST", "/v1/completions", json.dumps(body))
        client.wait_for("num_requests_running", 1)
        client.wait_for("num_requests_waiting", 1)
        for connection in connections:
            connection.close()
        client.wait_for("num_requests_waiting", 0)
        gate.set()
        client.complete("a")
        assert client.metric("generation_tokens_total") < 100
        assert client.metric("kv_cache_usage_perc") == 0


def test_a_key_guards_every_route_but_health(base, monkeypatch):
    monkeypatch.setenv("MEMROLL_MODEL_API_KEY", "secret")
    with server("--model", base) as client:
        for method, path in [("GET", "/v1/models"), ("POST", "/pause"), ("POST", "/collective_rpc")]:
            assert client.call(method, path)[0] == 401
            assert client.call(method, path, headers={"Authorization": "Bearer sécret"})[0] == 401
        assert client.call("GET", "/v1/models", headers={"Authorization": "Bearer secret"})[0] == 200
        assert client.call("GET", "/health")[0] == 200


def test_a_web_page_cannot_use_the_server(client):
    assert client.call("POST", "/pause", headers={"Origin": "null"})[0] == 403
    assert client.get("/is_paused") == {"is_paused": False}
