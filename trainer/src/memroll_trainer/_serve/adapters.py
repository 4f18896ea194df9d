"""LoRA adapters inside the served model, through PEFT. One is active at a time; several can be loaded."""

import warnings
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from memroll_trainer._errors import InputError, one_line


class Adapters:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._peft: Any = None
        self._active: str | None = None

    def load(self, key: str, path: str) -> None:
        """Loads the PEFT folder under a fresh key. After a refusal the model is as it was."""
        for name in ("adapter_config.json", "adapter_model.safetensors"):
            if not (Path(path) / name).is_file():
                raise InputError(f"{path} has no {name}; give a PEFT folder as this server sees it")
        try:
            with warnings.catch_warnings(action="ignore"):
                self._load(key, path)
        except Exception as error:  # PEFT, safetensors and PyTorch share no base class.
            if self._peft is not None and key in self._peft.peft_config:
                self.unload(key)
            raise InputError(f"cannot load the adapter in {path}: {one_line(error)[:400]}") from error
        finally:
            self._model.eval()
            self._switch(None)

    def unload(self, key: str) -> None:
        if len(self._peft.peft_config) == 1:
            self._peft.unload()
            self._peft = None
        else:
            with warnings.catch_warnings(action="ignore"):
                self._peft.delete_adapter(key)
        self._switch(None)

    def activate(self, key: str | None) -> None:
        """Makes forward passes use that adapter, or the base weights for None."""
        if key != self._active:
            self._switch(key)

    def _load(self, key: str, path: str) -> None:
        # Imported here because it adds a second to every start, and most servers never load an adapter.
        from peft import LoraConfig, PeftConfig, PeftModel

        config = PeftConfig.from_pretrained(path)
        if not isinstance(config, LoraConfig):
            raise ValueError("only LoRA adapters are supported")
        # These would change the base weights, or assume one sequence a row.
        if config.bias != "none" or config.init_lora_weights not in (True, False, "gaussian"):
            raise ValueError("it changes the base weights (bias or init_lora_weights); save it as plain LoRA")
        if config.layer_replication or config.alora_invocation_tokens:
            raise ValueError("layer replication and activated LoRA are not supported")
        config.inference_mode = True
        if self._peft is None:
            self._peft = PeftModel(self._model, config, key)
        else:
            self._peft.add_adapter(key, config)
        result = self._peft.load_adapter(path, key, torch_device="cpu")
        # PEFT only warns of these, and would serve an adapter that does less than it was trained to.
        if wrong := [*result.missing_keys, *result.unexpected_keys]:
            raise ValueError(f"{len(wrong)} weights do not match the model, such as {wrong[0]}")

    def _switch(self, key: str | None) -> None:
        self._active = key
        if self._peft is None:
            return
        if key is None:
            self._peft.base_model.disable_adapter_layers()
        else:
            self._peft.base_model.enable_adapter_layers()
            self._peft.set_adapter(key, inference_mode=True)
