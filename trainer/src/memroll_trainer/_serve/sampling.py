"""Logits to tokens, for a whole batch at once, in vLLM's order.

That is: schema, penalties, temperature, min-p, top-k, top-p.
A sequence's randomness is a function of its seed and its length alone, so its neighbours cannot change it.
"""

import math

import numpy as np
import torch
from torch import Tensor

from memroll_trainer._serve.sequence import Choice, Sequence

_GREEDY_BELOW = 1e-5
_LOGPROB_FLOOR = -9999.0


def sample(logits: Tensor, sequences: list[Sequence], *, processed_logprobs: bool) -> list[Choice]:
    """Chooses a token for each row. Logprobs are the model's own, or those of the distribution sampled."""
    raw = logits.float().log_softmax(-1)
    processed = _process(logits, sequences)
    final = raw if processed is None else processed.log_softmax(-1)
    tokens = _draw(final, sequences)
    if greedy := [row for row, s in enumerate(sequences) if s.sampling.temperature < _GREEDY_BELOW]:
        tokens[greedy] = final[greedy].argmax(-1)
    if not final.gather(1, tokens[:, None]).isfinite().all():
        raise FloatingPointError("the model's logits are not finite; its weights may have diverged")

    reported = final if processed_logprobs else raw
    logprobs = reported.gather(1, tokens[:, None])[:, 0].clamp_(min=_LOGPROB_FLOOR).tolist()
    choices = [Choice(token, logprob, []) for token, logprob in zip(tokens.tolist(), logprobs, strict=True)]
    if most := max(s.sampling.top_logprobs for s in sequences):
        values, ids = reported.topk(min(most, reported.shape[-1]))
        tops = zip(ids.tolist(), values.clamp_(min=_LOGPROB_FLOOR).tolist(), strict=True)
        for choice, sequence, top in zip(choices, sequences, tops, strict=True):
            choice.top.extend(list(zip(*top, strict=True))[: sequence.sampling.top_logprobs])
    return choices


def _process(logits: Tensor, sequences: list[Sequence]) -> Tensor | None:
    """Returns the logits to sample from, or None if every row samples from the model's own."""
    settings = [sequence.sampling for sequence in sequences]
    penalized = [
        row
        for row, s in enumerate(settings)
        if s.repetition_penalty != 1
        or s.presence_penalty
        or s.frequency_penalty
        or s.min_tokens > len(sequences[row].choices)
    ]
    constrained = [(row, s.constraint) for row, s in enumerate(sequences) if s.constraint]
    # A greedy row is neither scaled nor filtered.
    sampled = [(row, s) for row, s in enumerate(settings) if s.temperature >= _GREEDY_BELOW]
    neutral = all(s.temperature == s.top_p == 1 and s.top_k <= 0 == s.min_p for _, s in sampled)
    if neutral and not penalized and not constrained:
        return None

    def column(values: list[float]) -> Tensor:
        return torch.tensor(values, device=logits.device)[:, None]

    logits = logits.to(torch.float32, copy=True)
    for row, constraint in constrained:
        constraint.apply(logits[row], sequences[row].tokens[sequences[row].prompt_length :])
    for row in penalized:
        _penalize(logits[row], sequences[row])
    logits /= column([s.temperature if s.temperature >= _GREEDY_BELOW else 1.0 for s in settings])
    if rows := [row for row, s in sampled if s.min_p > 0]:
        part = logits[rows]
        floor = part.amax(-1, keepdim=True) + column([math.log(settings[row].min_p) for row in rows])
        logits[rows] = part.masked_fill_(part < floor, -math.inf)
    if rows := [row for row, s in sampled if 0 < s.top_k < logits.shape[-1]]:
        part, counts = logits[rows], [settings[row].top_k for row in rows]
        floor = part.topk(max(counts)).values.gather(1, column([count - 1 for count in counts]))
        logits[rows] = part.masked_fill_(part < floor, -math.inf)
    if rows := [row for row, s in sampled if s.top_p < 1]:
        ordered, order = logits[rows].sort(dim=-1, stable=True)
        cut = ordered.softmax(-1).cumsum(-1) <= column([1.0 - settings[row].top_p for row in rows])
        cut[:, -1] = False
        logits[rows] = torch.empty_like(ordered).scatter_(1, order, ordered.masked_fill_(cut, -math.inf))
    return logits


def _penalize(logits: Tensor, sequence: Sequence) -> None:
    s = sequence.sampling
    if s.repetition_penalty != 1:
        seen = torch.tensor(list(set(sequence.tokens)), device=logits.device)
        values = logits[seen]
        logits[seen] = torch.where(values > 0, values / s.repetition_penalty, values * s.repetition_penalty)
    if sequence.choices and (s.presence_penalty or s.frequency_penalty):
        written = torch.tensor(sequence.tokens[sequence.prompt_length :], device=logits.device)
        seen, counts = written.unique(return_counts=True)
        logits[seen] -= s.presence_penalty + s.frequency_penalty * counts
    if s.min_tokens > len(sequence.choices):
        logits[list(s.stop_ids)] = -math.inf


def _draw(logprobs: Tensor, sequences: list[Sequence]) -> Tensor:
    """Samples exactly, by two exponential races: among slices of the vocabulary, then within the winner.

    Inverting the cumulative distribution would be simpler, but there rounding noise moves the thousands of
    narrow intervals in the tail, and a seed's token would often depend on the batch. A race changes only on
    a near tie, and two of them need 2*sqrt(V) random numbers a row where one needs V.
    """
    rows, vocabulary = logprobs.shape
    width = math.isqrt(vocabulary - 1) + 1
    slices = torch.nn.functional.pad(logprobs.exp(), (0, width * width - vocabulary)).view(rows, width, width)
    clocks = _exponentials(sequences, 2 * width).to(logprobs.device)
    winner = (slices.sum(-1) / clocks[:, :width]).argmax(-1)
    within = (slices[torch.arange(rows, device=logprobs.device), winner] / clocks[:, width:]).argmax(-1)
    return winner * width + within


def _exponentials(sequences: list[Sequence], count: int) -> Tensor:
    """Returns [sequences, count] standard exponential numbers, all above zero, from SplitMix64."""
    seeds = np.array([sequence.seed % 2**64 for sequence in sequences], dtype=np.uint64)
    firsts = np.array([len(sequence.choices) * count for sequence in sequences], dtype=np.uint64)
    counters = firsts[:, None] + np.arange(1, count + 1, dtype=np.uint64)
    bits = _mix(_mix(seeds)[:, None] + counters * np.uint64(0x9E3779B97F4A7C15))
    uniform = ((bits >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52
    return torch.from_numpy(-np.log(uniform)).float()


def _mix(x: np.ndarray) -> np.ndarray:
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: np.ndarray = x ^ (x >> np.uint64(31))
    return mixed
