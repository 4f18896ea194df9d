"""The starting model: its weights, its tokenizer, and the files that every checkpoint repeats."""

import hashlib
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig, PreTrainedModel
from transformers.utils.hub import cached_file

from memroll_trainer import _model_folder
from memroll_trainer._errors import InputError, one_line
from memroll_trainer._train.rows import Limits

# Copied byte for byte: saving a tokenizer again can change how it splits text.
_COMPANIONS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
)


def _tokenizer_hash(vocabulary: dict[str, int]) -> str:
    lines = (f"{i}\t{token}\n" for token, i in sorted(vocabulary.items(), key=lambda pair: pair[::-1]))
    return "sha256:" + hashlib.sha256("".join(lines).encode()).hexdigest()


def fingerprint(model: PreTrainedModel) -> str:
    """Identifies weights by a sample of each tensor, whatever their path and the precision of the run."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.named_parameters(), key=lambda pair: pair[0]):
        sample = weight.detach().flatten()[:: 1 + weight.numel() // 1024]
        digest.update(sample.bfloat16().float().numpy().tobytes())
    return "sha256:" + digest.hexdigest()


class Source:
    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        _model_folder.refuse_missing(name)
        if Path(name).is_dir():
            name = str(Path(name).resolve())
            if (Path(name) / "adapter_config.json").exists():
                raise InputError(
                    f"{name} is a LoRA adapter; merge it into its base model and start from that"
                )
        self.name = name
        try:
            self._config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            found = (cached_file(name, f, _raise_exceptions_for_missing_entries=False) for f in _COMPANIONS)
            self.companions = {Path(path).name: Path(path).read_bytes() for path in found if path}
            if "tokenizer.json" not in self.companions:
                raise InputError(f"{name} has no tokenizer.json; save its tokenizer there")
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self.encoder = tokenizers.Tokenizer.from_buffer(self.companions["tokenizer.json"])
        except InputError:
            raise
        except Exception as error:  # the libraries raise all kinds, down to bare Exception
            raise InputError(f"cannot load the model {name}: {one_line(error)}") from None
        if getattr(self._config, "quantization_config", None):
            raise InputError(f"{name} is quantized; start from its bf16 or fp32 weights")

    def limits(self) -> Limits:
        config = self._config.get_text_config()
        rotary = getattr(config, "rope_parameters", None)
        # transformers adds the tokens that only tokenizer_config.json names. The other ids are the same.
        hashes = tuple(_tokenizer_hash(t.get_vocab()) for t in (self.encoder, self.tokenizer))
        positions = None if rotary else getattr(config, "max_position_embeddings", None)
        return Limits(self.name, hashes, config.vocab_size, positions)

    def load(self, dtype: torch.dtype) -> PreTrainedModel:
        """Loads the model on the CPU. For bf16 it stays as stored, which neither widens nor rounds it."""
        # SDPA cannot cap attention scores.
        capped = getattr(self._config.get_text_config(), "attn_logit_softcapping", None)
        try:
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.name,
                dtype=dtype if dtype == torch.float32 else "auto",
                attn_implementation="eager" if capped else None,
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:
            raise InputError(f"cannot load the model {self.name}: {one_line(error)}") from None
        model: PreTrainedModel = loaded[0]
        if missing := sorted(loaded[1]["missing_keys"]):
            raise InputError(
                f"{self.name} has no weights for {missing[0]}; use a whole causal language model"
            )
        # transformers refuses to save some generation configs that it loads. Checkpoints get the original.
        model.generation_config = GenerationConfig(eos_token_id=model.generation_config.eos_token_id)
        return model
