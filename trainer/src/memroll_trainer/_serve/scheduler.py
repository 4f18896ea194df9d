"""What goes into the next forward pass: continuous batching, first come first served.

Invariant: a running sequence holds blocks for its prompt and all of max_tokens, so it can always finish.
"""

from collections import deque
from dataclasses import dataclass

from memroll_trainer._serve.blocks import BLOCK, BlockPool, block_keys, blocks_for
from memroll_trainer._serve.sequence import Sequence, Span


@dataclass
class Counters:
    prompt_tokens: int = 0
    generation_tokens: int = 0
    prefix_cache_queries: int = 0
    prefix_cache_hits: int = 0


class Scheduler:
    def __init__(self, blocks: int, *, max_sequences: int, step_tokens: int, cache_prefixes: bool) -> None:
        self.pool = BlockPool(blocks)
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self.counters = Counters()
        self.cache_prefixes = cache_prefixes
        self._max_sequences = max_sequences
        self._step_tokens = step_tokens

    def plan(self) -> list[Span]:
        """Returns the next pass's spans, which the caller must compute or else `forget` the pool."""
        self.retire()
        spans = []
        budget = self._step_tokens
        # Admission stops when the budget is spent, so only the newest sequence can be inside its prompt.
        for sequence in self.running:
            if sequence.choices and sequence.computed + 1 == len(sequence.tokens):
                spans.append(Span(sequence, sequence.computed, sequence.computed + 1))
            else:
                spans.append(span := self._prefill(sequence, budget))
                budget -= span.end - span.start
        while self.waiting and budget > 0 and len(self.running) < self._max_sequences:
            sequence = self.waiting[0]
            if not sequence.done.done():
                if not self._admit(sequence):
                    break
                spans.append(span := self._prefill(sequence, budget))
                budget -= span.end - span.start
            self.waiting.popleft()
        return spans

    def retire(self) -> None:
        """Frees what ended and withdrawn sequences hold."""
        running = []
        for sequence in self.running:
            if sequence.done.done():
                self._release(sequence)
            else:
                running.append(sequence)
        self.running = running

    def preempt(self) -> None:
        """Puts running sequences back at the head of the queue, to be computed afresh from their tokens."""
        for sequence in reversed(self.running):
            self._release(sequence)
            self.waiting.appendleft(sequence)
        self.running = []

    def _admit(self, sequence: Sequence) -> bool:
        length = sequence.prompt_length
        if self.cache_prefixes and not sequence.block_keys:
            sequence.block_keys = block_keys(sequence.tokens[:length], sequence.salt, sequence.adapter)
        # The last token is always computed: its logits are needed, and no cache holds those.
        usable = sequence.block_keys[: (length - 1) // BLOCK]
        acquired = self.pool.acquire(usable, blocks_for(length + sequence.sampling.max_tokens))
        if acquired is None:
            return False
        sequence.blocks, hits = acquired
        sequence.computed = hits * BLOCK
        self.running.append(sequence)
        if not sequence.choices:
            sequence.cached_tokens = sequence.computed
            self.counters.prompt_tokens += length
            self.counters.prefix_cache_queries += length if self.cache_prefixes else 0
            self.counters.prefix_cache_hits += sequence.computed
        return True

    def _prefill(self, sequence: Sequence, budget: int) -> Span:
        start, end = sequence.computed, min(len(sequence.tokens), sequence.computed + budget)
        # Published before they are computed, so members of a group that arrive together share them. That is
        # safe within one pass, as each layer stores every span's keys and values before any span reads.
        for index in range(start // BLOCK, min(end // BLOCK, len(sequence.block_keys))):
            self.pool.publish(sequence.block_keys[index], sequence.blocks[index])
        return Span(sequence, start, end)

    def _release(self, sequence: Sequence) -> None:
        self.pool.release(sequence.blocks)
        sequence.blocks, sequence.computed, sequence.model_cache = [], 0, None
