"""A scripted policy for `hooks.Count`, whose episodes differ in length to expose a baseline by steps."""

from inputs import TOKENIZER
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(str(TOKENIZER / "tokenizer.json"))
END = tokenizer.token_to_id("<|end|>")

# By member: each step but the last pays 1, and the last 0.5. The mean is 2.
STEPS = [1, 2, 2, 5]
REWARDS = [0.5, 1.5, 1.5, 4.5]
ADVANTAGES = [-1.5, -0.5, -0.5, 2.5]


def completion(member, step):
    """One id for each character, which encoding the text again would not give."""
    word = "stop" if step == STEPS[member] - 1 else "go"
    text = f"{member} <answer></answer><action>{word}</action>"
    ids = [token for character in text for token in tokenizer.encode(character).ids]
    assert ids != tokenizer.encode(text).ids
    return [*ids, END]


def logprobs(ids):
    return [-token / 1024 for token in ids]
