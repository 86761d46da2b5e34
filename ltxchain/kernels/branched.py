"""A Linear layer of any precision, with a LoRA that runs beside it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class BranchedInput(NamedTuple):
    """For layers that share an input, of which some have a branch."""

    ready: Any  # as the layers' own weights take it
    tokens: Tensor  # unquantised


class Branched(nn.Module):
    """Gives `base(x) + up(down(x))`. The factors are built on `meta`, and stage and stream like any other tensor."""

    down: Tensor  # [rank, in]
    up: Tensor  # [out, rank], with the LoRA's strength in it

    def __init__(self, base: Any, rank: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.base = base
        self.register_buffer("down", torch.empty(rank, base.in_features, dtype=dtype, device="meta"))
        self.register_buffer("up", torch.empty(base.out_features, rank, dtype=dtype, device="meta"))

    @property
    def weight(self) -> Tensor:
        weight: Tensor = self.base.weight
        return weight

    def forward(self, x: Tensor) -> Tensor:
        return self.added_to(self.base(x), x)

    def added_to(self, product: Tensor, x: Tensor) -> Tensor:
        """The base's `product` for `x`, which is overwritten, so the branch needs no memory of its size."""
        narrow = functional.linear(x, self.down).flatten(0, -2)
        return product.reshape(len(narrow), -1).addmm_(narrow, self.up.T).view(product.shape)


def base_of(layer: nn.Module) -> nn.Module:
    return layer.base if isinstance(layer, Branched) else layer
