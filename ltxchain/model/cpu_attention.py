"""Attention as plain matrix products, for CPUs that multiply bfloat16 natively but have no AMX, such as Zen 4 and 5.

There PyTorch's fused kernel runs at the rate of float32, and this is about three times as fast. The scores are
rounded to bfloat16, which costs 0.4% to 1.4% of the result where the fused kernel loses 0.2%.
"""

from itertools import product

import torch
from torch import Tensor

# Decided by the processor and not by a timing, so that the same machine always gives the same frames.
SUITS_THIS_CPU = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
_FEWEST_KEYS, _NARROWEST_HEAD = 512, 64  # below these it gains nothing
_SCORES = 2**21  # at a time, so that they stay in the cache


def is_faster(keys: Tensor) -> bool:
    large = keys.shape[-2] >= _FEWEST_KEYS and keys.shape[-1] >= _NARROWEST_HEAD
    # The compiler would unroll the loops.
    return (
        SUITS_THIS_CPU and keys.is_cpu and keys.dtype == torch.bfloat16 and large and not torch.compiler.is_compiling()
    )


def by_products(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each is [batch, heads, tokens, head width]."""
    mixed, (batch, heads, tokens, width) = torch.empty_like(queries), queries.shape
    step, unused = max(1, _SCORES // keys.shape[-2]), queries.new_zeros(())
    for b, h, start in product(range(batch), range(heads), range(0, tokens, step)):
        rows = b, h, slice(start, start + step)
        scores = torch.addmm(unused, queries[rows], keys[b, h].T, beta=0, alpha=width**-0.5)
        mixed[rows] = scores.softmax(dim=-1) @ values[b, h]
    return mixed
