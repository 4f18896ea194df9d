import pytest
import torch
from transformers import (
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from memroll_trainer._serve.sampling import sample
from memroll_trainer._serve.sequence import Choice, Sampling, Sequence
from serve.harness import server
from serve.models import completion_logits, random_ids


def sequences(seeds, written=0):
    choices = [Choice(0, 0.0, [])] * written
    return [Sequence([0], Sampling(9), seed, None, None, None, None, choices) for seed in seeds]


def draw(logits, rows):
    choices = sample(logits.expand(len(rows), -1), rows, processed_logprobs=False)
    return torch.tensor([choice.token for choice in choices])


def chi_square(tokens, probabilities):
    expected = probabilities * len(tokens)
    return ((tokens.bincount(minlength=len(expected)) - expected) ** 2 / expected).sum()


def test_tokens_follow_the_distribution():
    logits = torch.randn(23, generator=torch.Generator().manual_seed(0))
    # 48.3 is the 99.9th percentile at 22 degrees of freedom.
    assert chi_square(draw(logits, sequences(range(40000))), logits.softmax(-1)) < 48.3


def test_successive_tokens_and_neighbouring_seeds_are_independent():
    first, second = (draw(torch.zeros(5), sequences(range(20001), written)) for written in (0, 1))
    for a, b in [(first, second), (first[1:], first[:-1]), (first[1:], second[:-1])]:
        assert chi_square(a * 5 + b, torch.full((25,), 1 / 25)) < 51.2


def test_rounding_noise_does_not_change_tokens_of_a_large_flat_vocabulary():
    generator = torch.Generator().manual_seed(0)
    logits, noise = torch.randn(2, 50000, generator=generator)
    rows = sequences(range(200))
    assert draw(logits, rows).equal(draw(logits + 1e-5 * noise, rows))


def test_logits_that_are_not_finite_give_no_token():
    with pytest.raises(FloatingPointError):
        draw(torch.tensor([0.0, float("nan"), 1.0]), sequences([1]))


def expected_logprobs(logits, prompt, written, fields):
    seen, scores = torch.tensor([prompt + written]), logits[None].clone()
    scores = RepetitionPenaltyLogitsProcessor(fields.get("repetition_penalty", 1.0))(seen, scores)
    for token in set(written):
        scores[0, token] -= fields.get("presence_penalty", 0)
        scores[0, token] -= fields.get("frequency_penalty", 0) * written.count(token)
    scores /= fields.get("temperature", 1.0)
    for name, warper in [
        ("min_p", MinPLogitsWarper),
        ("top_k", TopKLogitsWarper),
        ("top_p", TopPLogitsWarper),
    ]:
        if name in fields:
            scores = warper(fields[name])(seen, scores)
    return scores[0].log_softmax(-1)


def test_each_row_gets_its_own_filters_and_penalties(base, oracle):
    cases = [
        {},
        {"top_k": 3},
        {"top_p": 0.6},
        {"min_p": 0.2},
        {"repetition_penalty": 1.5},
        {"presence_penalty": -2.0, "temperature": 0.5},
        {"frequency_penalty": -0.5, "temperature": 0.5},
        {"temperature": 1.7, "top_k": 30, "top_p": 0.8, "min_p": 0.1, "repetition_penalty": 0.7},
    ]
    prompt = random_ids(0, 30)
    with server("--model", base, "--logprobs-mode", "processed_logprobs") as client:
        choices = client.together([{"prompt": prompt, "max_tokens": 30} | fields for fields in cases])
    for fields, choice in zip(cases, choices, strict=True):
        ids = choice["token_ids"]
        expected = [
            expected_logprobs(logits, prompt, ids[:i], fields)[ids[i]].item()
            for i, logits in enumerate(completion_logits(oracle, choice))
        ]
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-3), fields


def test_temperature_zero_is_greedy_and_top_logprobs_are_the_likeliest(client, oracle):
    choice = client.complete("greedy", temperature=0, logprobs=3, return_tokens_as_token_ids=True)
    values, ids = completion_logits(oracle, choice).log_softmax(-1).topk(3)
    assert choice["token_ids"] == ids[:, 0].tolist()
    for top, row_ids, row in zip(
        choice["logprobs"]["top_logprobs"], ids.tolist(), values.tolist(), strict=True
    ):
        assert top == pytest.approx({f"token_id:{i}": v for i, v in zip(row_ids, row, strict=True)}, abs=1e-3)
