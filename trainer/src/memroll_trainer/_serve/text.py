"""Token ids to text, one token at a time, with stop strings."""

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

_CONTEXT_TOKENS = 4


class TextStream:
    """A completion's text. As in vLLM, it continues the prompt's, so a first word keeps its leading space."""

    __slots__ = ("_keep_stop", "_skip_special", "_stops", "_stream", "_tokenizer", "offsets", "value")

    def __init__(
        self,
        tokenizer: Tokenizer,
        prompt: list[int],
        stops: list[str],
        *,
        skip_special: bool,
        keep_stop: bool,
    ) -> None:
        context = prompt[-_CONTEXT_TOKENS:]
        # The decoder holds back what ends inside a character, and would emit it as part of the completion.
        if tokenizer.decode(context, skip_special).endswith("\ufffd"):
            context = []
        self._tokenizer = tokenizer
        self._stream = DecodeStream(ids=context, skip_special_tokens=skip_special)
        self._stops = stops
        self._skip_special = skip_special
        self._keep_stop = keep_stop
        self.offsets: list[int] = []
        """Where each token's text starts."""
        self.value = ""

    def add(self, token: int, *, is_stop: bool, may_stop: bool) -> str | None:
        """Appends the token's text. Returns the stop string that it completes, if any, and cuts there."""
        known = len(self.value)
        self.offsets.append(known)
        if is_stop and not self._keep_stop:
            return None
        self.value += self._decode(token)
        if not self._stops or not may_stop:
            return None
        found = [(self.value.find(stop, max(0, known - len(stop) + 1)), stop) for stop in self._stops]
        matches = [(at + len(stop), at, stop) for at, stop in found if at >= 0]
        if not matches:
            return None
        end, start, stop = min(matches)
        self.value = self.value[: end if self._keep_stop else start]
        return stop

    def _decode(self, token: int) -> str:
        try:
            return self._stream.step(self._tokenizer, token) or ""
        except Exception:  # tokenizers raises the base class when a token rewrites text already emitted.
            self._stream = DecodeStream(skip_special_tokens=self._skip_special)
            return self._stream.step(self._tokenizer, token) or ""
