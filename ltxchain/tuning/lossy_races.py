"""Checks and times the kernels that give up some quality for speed. Each runs only when the user asks for it."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ltxchain.kernels import library, nvfp4
from ltxchain.kernels.precision import NVFP4
from ltxchain.memory.device import Device
from ltxchain.model import sparsity
from ltxchain.tuning import products
from ltxchain.tuning.race import Race, UnavailableError
from ltxchain.tuning.races import attention_race, load_library, timed_tokens

_ATTENTION_TOLERANCE = 0.05  # both kernels multiply in 8 bits on a card
_NVFP4_TOLERANCE = 0.02  # on values that the format holds exactly
_NVFP4_CAPABILITY = 10, 0
_BLOCK = 64  # tokens that sparse attention takes or skips together


def int8_attention_race(device: Device, heads: int, head_width: int, dtype: torch.dtype) -> Race:
    def load(_: str) -> None:
        if not device.is_cuda:
            raise UnavailableError("needs a CUDA GPU")
        library.load()  # which has this kernel in its CUDA code alone

    exact = attention_race(device, heads, head_width, dtype)
    return replace(exact, candidates=["int8"], tolerance=_ATTENTION_TOLERANCE, load=load)


def sparse_attention_race(device: Device, heads: int, head_width: int, dtype: torch.dtype) -> Race:
    """It is timed at the tokens of 960x960x121, on random values, of which it keeps about a ninth."""
    tokens = 14_400 if device.is_cuda else 512

    def load(_: str) -> None:
        if device.is_cuda and dtype != torch.bfloat16:  # the library would compute every score, in many gigabytes
            raise UnavailableError("does not take fp32 on a card")
        load_library(device, "sol_attn")

    def error(_: str) -> float:
        inputs = [x.to(dtype) for x in _sparse_case(head_width)]
        q, k, v = (x.float().transpose(1, 2) for x in inputs)
        expected = torch.softmax(q @ k.mT / head_width**0.5, dim=-1) @ v
        repeated = torch.arange(heads) % 2
        given = [x[:, :, repeated].to(device.torch).transpose(1, 2) for x in inputs]
        got = library.sparse_attention(given[0], given[1], given[2], sparsity.THRESHOLDS[0])
        return products.relative_error(got, expected[:, repeated])

    def seconds(_: str) -> float:
        q, k, v = products.random_tokens(device, dtype, 3, 1, tokens, heads, head_width).transpose(2, 3)
        # The result overwrites the queries, and other queries would keep other blocks.
        return products.kernel_seconds(
            lambda: library.sparse_attention(q.clone(), k, v, sparsity.THRESHOLDS[1]), device
        )

    sizes, operations = (heads, head_width, dtype), 4 * tokens**2 * heads * head_width
    return Race("attention", device, ["sparse"], sizes, _ATTENTION_TOLERANCE, error, seconds, operations, load=load)


ATTENTION_RACES = {"int8": int8_attention_race, "sparse": sparse_attention_race}


def _sparse_case(head_width: int) -> list[Tensor]:
    """Queries, keys and values, [1, tokens, 2 heads, head width], on which sparse attention loses nothing.

    Every eighth block of keys scores far above the others, so it must be taken, and its keys differ. The keys of any
    other block are all alike, so their mean stands for them exactly. No block divides the tokens.
    """
    random = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    tokens, half = 16 * _BLOCK + 38, head_width // 2
    block = torch.arange(tokens) // _BLOCK
    is_taken = (block % 8 == 3)[:, None, None]
    queries, keys = (torch.cat([random(tokens, 2, half), 0.7 * random(17, 2, half)[block]], dim=-1) for _ in "qk")
    keys[..., :half] *= 1.5 * is_taken
    lift = (3 * head_width**0.5) ** 0.5  # which adds 3 to the score of a block that must be taken
    queries[..., -1:], keys[..., -1:] = lift, lift * is_taken
    values = random(tokens, 2, head_width) + 0.3 * random(17, 2, head_width)[block]
    return [x[None] for x in (queries, keys, values)]


def has_nvfp4(device: Device) -> bool:
    """Whether it is a card with 4-bit tensor cores."""
    return device.is_cuda and torch.cuda.get_device_capability(device.torch) >= _NVFP4_CAPABILITY


def nvfp4_race(device: Device, shapes: list[tuple[int, int]], width: int) -> Race:
    """Checked at each (in, out) of `shapes`, and timed on a square layer of that `width`."""
    tokens = timed_tokens(device)

    def load(_: str) -> None:
        if not (device.is_cpu or has_nvfp4(device)):
            raise UnavailableError(f"needs an RTX 50 or another Blackwell card, which {device.name} is not")
        load_library(device, "scaled_mm_nvfp4")

    def error(_: str) -> float:
        return products.worst(_nvfp4_error(device, *shape) for shape in shapes)

    def seconds(_: str) -> float:
        layer, _weights = _nvfp4_layer(device, width, width)
        x = products.random_tokens(device, NVFP4.dtype, tokens, width)
        return products.kernel_seconds(partial(layer, x), device)

    operations = 2 * tokens * width**2
    return Race("layer", device, ["nvfp4"], (width,), _NVFP4_TOLERANCE, error, seconds, operations, shapes, load)


def _nvfp4_error(device: Device, in_features: int, out_features: int) -> float:
    """Rounding to 4 bits would hide a fault of a tenth, so the check uses values that need no rounding."""
    layer, first = _nvfp4_layer(device, in_features, out_features)
    x = _exact_in_nvfp4(1, 150, in_features)  # more than a tile of rows, and no multiple of 16
    expected = (x @ first.T)[:, torch.arange(out_features) % len(first)] + torch.as_tensor(layer.bias).cpu()
    return products.relative_error(layer(x.to(device.torch, NVFP4.dtype)), expected)


def _nvfp4_layer(device: Device, in_features: int, out_features: int) -> tuple[nvfp4.Nvfp4Linear, Tensor]:
    """A layer on the device, and the float32 weights of its first outputs, which the others repeat."""
    first = _exact_in_nvfp4(0, 200, in_features) / 2 ** (in_features.bit_length() // 2)
    layer = nvfp4.Nvfp4Linear(in_features, out_features, True, NVFP4.dtype)
    there = first.to(device.torch)
    for name, tensor in layer.quantise_whole(lambda start, stop: there[torch.arange(start, stop) % len(first)]).items():
        setattr(layer, name, tensor)
    layer.bias = torch.linspace(-2, 2, out_features).to(NVFP4.dtype)
    return layer.to(device.torch), first


def _exact_in_nvfp4(seed: int, rows: int, columns: int) -> Tensor:
    """Random values of the format. Each group has the largest, and a power of two as its scale."""
    draw = partial(torch.randint, generator=torch.Generator().manual_seed(seed))
    shape = rows, columns // nvfp4.GROUP, nvfp4.GROUP
    magnitudes = torch.tensor(nvfp4.MAGNITUDES)[draw(len(nvfp4.MAGNITUDES), shape)]
    magnitudes[..., 0] = nvfp4.MAGNITUDES[-1]
    values: Tensor = magnitudes * (2 * draw(2, shape) - 1) / 2 ** draw(3, (*shape[:2], 1))
    return values.flatten(1)
