"""Tiny random models, and the plain transformers computations that the server is held to."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 258
END = 257
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% if enable_thinking is false %} now{% endif %}{% endif %}"
)


def byte_tokenizer(wrap=False):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    if wrap:
        specials = [("<s>", 256), ("</s>", END)]
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=specials)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="</s>",
        pad_token="</s>",
        chat_template=None if wrap else TEMPLATE,
    )


def save_causal(folder, kind="qwen3", seed=0, **changes):
    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": True,
        # Large enough that attending to a wrong token changes logprobs by far more than the tolerance.
        "initializer_range": 0.3,
        "bos_token_id": 256,
        "eos_token_id": END,
        "pad_token_id": END,
    } | changes
    torch.manual_seed(seed)
    config = AutoConfig.for_model(kind, **{name: v for name, v in settings.items() if v is not None})
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return str(folder)


def save_encoder(folder):
    config = AutoConfig.for_model(
        "bert",
        vocab_size=VOCABULARY,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=64,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    byte_tokenizer(wrap=True).save_pretrained(folder)
    return str(folder)


def save_adapter(folder, base, seed, **changes):
    """Saves a LoRA adapter with a real effect, and returns the adapted model."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(seed)
    settings = {"r": 8, "lora_alpha": 8, "target_modules": "all-linear"} | changes
    model = get_peft_model(load(base), LoraConfig(**settings))
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=model.config.initializer_range)
    model.save_pretrained(folder)
    return model.eval()


def load(source):
    return AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager"
    ).eval()


@torch.no_grad()
def completion_logits(model, choice):
    """Returns the logits before each completion token, from one pass over the whole text."""
    ids = choice["prompt_token_ids"] + choice["token_ids"]
    logits = model(input_ids=torch.tensor([ids]), use_cache=False).logits[0]
    return logits[len(choice["prompt_token_ids"]) - 1 : -1]


def logprob_gap(model, choice, temperature=1.0):
    logprobs = (completion_logits(model, choice) / temperature).log_softmax(-1)
    expected = logprobs.gather(1, torch.tensor(choice["token_ids"])[:, None])[:, 0]
    served = torch.tensor(choice["logprobs"]["token_logprobs"])
    assert served.shape == expected.shape
    return (served - expected).abs().max().item()


def random_ids(seed, length):
    return torch.randint(256, (length,), generator=torch.Generator().manual_seed(seed)).tolist()
