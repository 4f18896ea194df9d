"""A byte-level tokenizer in which each known word, and each action tag, is one token."""

from collections import Counter
from collections.abc import Iterable

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

END = "<|end|>"
REPLY = "<|reply|>"

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message.role == 'assistant' %}"
    + REPLY
    + "{{ message.content }}"
    + END
    + "{% elif message.role == 'system' %}{{ message.content }}"
    + END
    + "{% else %}{{ message.content }}{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}" + REPLY + "{% endif %}"
)

# Those of the paper dialect, then the further ones of the released dialect.
_TAGS = (
    *("create_memory", "read_memory", "update_memory", "delete_memory", "update_scratchpad", "answer"),
    *("add_memory", "update_query", "modify_memory", "final_answer"),
)
# Only a user's own environment has this tag, so it gets tokens only if the texts have the word.
_MOVE = "action"
_SPACE = "Ġ"  # as ByteLevel spells it


def build(texts: Iterable[str], max_words: int) -> Tokenizer:
    """Gives each of the most frequent words two tokens: one after a space, and one after anything else."""
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    counts = Counter(
        piece.removeprefix(_SPACE)
        for text in texts
        for piece, (start, end) in splitter.pre_tokenize_str(text)
        if text[start:end].strip().isalnum()
    )
    words = sorted(sorted(counts, key=lambda word: (-counts[word], word))[:max_words])
    tokens = dict.fromkeys([*sorted(splitter.alphabet()), *(_SPACE + word for word in words), *words])

    # With ignore_merges a word in the vocabulary is taken whole, so no tokens are spent on parts of words.
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [], ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    # Tags are not special, or servers would leave them out of a reply's text.
    tags = (*_TAGS, _MOVE) if _MOVE in counts else _TAGS
    tokenizer.add_tokens([AddedToken(f"<{s}{tag}>", normalized=False) for tag in tags for s in ("", "/")])
    tokenizer.add_special_tokens([END, REPLY])
    return tokenizer
