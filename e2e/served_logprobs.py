"""Compare a server's logprobs under a checkpoint with transformers', and print the largest differences.

Usage: python served_logprobs.py URL SERVED-NAME BASE-MODEL CHECKPOINT
"""

import json
import sys
import urllib.request
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

url, name, base, checkpoint = sys.argv[1:]
prompt = AutoTokenizer.from_pretrained(base)("Where does Ada live? <answer>")["input_ids"]
body = {"model": name, "prompt": prompt, "max_tokens": 8, "seed": 1, "logprobs": 0, "return_token_ids": True}
request = urllib.request.Request(
    f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
)
with urllib.request.urlopen(request) as reply:
    choice = json.load(reply)["choices"][0]
ids, served = choice["token_ids"], torch.tensor(choice["logprobs"]["token_logprobs"])


def gap(model: torch.nn.Module) -> float:
    with torch.no_grad():
        logits = model(torch.tensor([prompt + ids[:-1]])).logits[0, -len(ids) :]
    return float((logits.log_softmax(-1)[range(len(ids)), ids] - served).abs().max())


model: torch.nn.Module = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
from_base = gap(model)
if (Path(checkpoint) / "adapter_config.json").exists():
    model = PeftModel.from_pretrained(model, checkpoint)
else:
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
print(json.dumps({"base": from_base, "checkpoint": gap(model)}))
