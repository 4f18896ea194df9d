"""Attention over packed and plain lines, against a softmax that is written out."""

from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from memroll_trainer._train import attention, flash

HEADS, KEY_HEADS, WIDTH = 4, 2, 8
# A suffix of one token, a prefix without any, and parts that span several of a kernel's blocks.
LAYOUT = ((5, (1, 7)), (3, ()), (530, (2, 270, 1)))
POSITIONS = sum(prefix + sum(suffixes) for prefix, suffixes in LAYOUT)


def written_out(query, key, value, layout, scale):
    sees = []
    for prefix, suffixes in layout:
        part = torch.repeat_interleave(torch.tensor([prefix, *suffixes]))
        sees.append(((part[None] == 0) | (part[None] == part[:, None])).tril())
    key, value = (t.repeat_interleave(HEADS // KEY_HEADS, dim=1) for t in (key, value))
    scores = (query @ key.mT * scale).masked_fill(~torch.block_diag(*sees), -torch.inf)
    return (scores.softmax(-1) @ value).transpose(1, 2)


@pytest.mark.parametrize("backend", [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH], ids=str)
@pytest.mark.parametrize(("lines", "positions", "layout"), [(1, POSITIONS, LAYOUT), (3, 20, None)])
@pytest.mark.parametrize("scale", [0.3, 20])  # with the larger, one part outweighs the other entirely
def test_outputs_and_gradients(backend, lines, positions, layout, scale):
    torch.manual_seed(0)
    inputs = [torch.randn(lines, n, positions, WIDTH).requires_grad_() for n in (HEADS, KEY_HEADS, KEY_HEADS)]
    upstream = torch.randn(lines, positions, HEADS, WIDTH)
    with sdpa_kernel(backend):
        assert flash.usable(*inputs) == (backend == SDPBackend.FLASH_ATTENTION)
        got, _ = AttentionInterface()[attention.NAME](
            None, *inputs, None, memroll_layout=layout, scaling=scale
        )
    want = written_out(*(t.double() for t in inputs), layout or ((positions, ()),), scale).float()
    results = [(output, *torch.autograd.grad(output, inputs, upstream)) for output in (got, want)]
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_bf16_keeps_what_a_suffix_adds_to_an_attention_sink():
    """Trained models give most of a head's weight to the first token, whose value is near 0."""
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, n, 24, WIDTH).bfloat16() for n in (HEADS, KEY_HEADS, KEY_HEADS))
    query[..., 0], key[..., 0], key[:, :, 0, 0], value[:, :, 0] = 1, 0, 30, 0
    layout = ((4, (20,)),)
    got = flash.attend(query, key, value, layout, 0.3, []).transpose(1, 2)
    want = written_out(query.double(), key.double(), value.double(), layout, 0.3)
    assert (got - want).norm() < 0.01 * want.norm()


@pytest.mark.skipif(not torch.version.cuda, reason="needs a PyTorch that is built for CUDA, and no GPU")
def test_the_gpus_kernels_take_these_arguments():
    """Fake tensors hold each call to its operator's signature and shapes. They compute nothing."""
    with FakeTensorMode(), torch.no_grad():
        shapes = [(1, heads, POSITIONS, 128) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
        inputs = [torch.empty(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
        result = flash._forward(*inputs, LAYOUT, None)
        # Autograd's own backward pass would need a driver.
        saved = (*inputs, result.output, result.log_sums)
        context = SimpleNamespace(saved_tensors=saved, layout=LAYOUT, scale=None, extras=result.extras)
        gradients = flash._Gradient.backward(context, result.output)[:3]
    assert [(g.shape, g.dtype, g.device) for g in gradients] == [(t.shape, t.dtype, t.device) for t in inputs]
