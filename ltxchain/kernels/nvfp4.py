"""The Linear layer whose weights and activations are both 4-bit floats, for the tensor cores of the RTX 50 series."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ltxchain.kernels import library
from ltxchain.kernels.quantised import QuantisedLinear

GROUP = 16  # inputs that share a scale
MAGNITUDES = 0, 0.5, 1, 1.5, 2, 3, 4, 6
TILE_ROWS = 128  # the groups' scales are stored in tiles of this many rows and columns
TILE_COLUMNS = 4
_LARGEST = 6 * 448  # the largest value, times the largest scale of a group
_TINY = 1e-15  # the least scale, so that a tensor of zeros stays zero


class Nvfp4Input(NamedTuple):
    """Activations in 4 bits, ready for any layer of their width."""

    rows: library.Nvfp4
    token_shape: tuple[int, ...]


class Nvfp4Linear(QuantisedLinear):
    """In the layout of ComfyUI's and Lightricks' NVFP4 files, so that their tensors are used as they are.

    `weight` has two values to a byte, `weight_scale` an fp8 scale for each group, and `weight_scale_2` one for all.
    As that depends on every row, `quantise_whole` takes the place of `quantise`.
    """

    weight_scale_2: Tensor

    def __init__(self, in_features: int, out_features: int, bias: bool, dtype: torch.dtype) -> None:
        super().__init__(in_features, out_features, bias, dtype)
        self.register_buffer("weight_scale_2", torch.empty((), dtype=torch.float32, device="meta"))

    def _empty(self) -> tuple[Tensor, Tensor]:
        values = torch.empty(self.out_features, self.in_features // 2, dtype=torch.uint8)
        return values, torch.empty(tiled_shape(self.out_features, self.in_features // GROUP), dtype=torch.float8_e4m3fn)

    def quantise_whole(self, read: Callable[[int, int], Tensor]) -> dict[str, Tensor]:
        """The three tensors on the host, by their names. `read` gives the float32 rows from a start to a stop.

        The rows are read twice, a band of tiles at a time, so that they are never all held in float32.
        """
        library.load()
        bands = [(start, min(start + TILE_ROWS, self.out_features)) for start in range(0, self.out_features, TILE_ROWS)]
        scale = torch.stack([_overall_scale(read(*band)) for band in bands]).amax()
        quantised = [library.quantise_nvfp4(read(*band).to(self.dtype), scale) for band in bands]
        values, group_scales = (torch.cat(parts).cpu() for parts in zip(*quantised, strict=True))
        return {"weight": values, "weight_scale": group_scales, "weight_scale_2": scale.cpu()}

    def prepare(self, x: Tensor) -> Nvfp4Input:
        rows = x.reshape(-1, self.in_features).contiguous()
        scale = _overall_scale(rows)
        return Nvfp4Input(library.Nvfp4(*library.quantise_nvfp4(rows, scale), scale), tuple(x.shape[:-1]))

    def forward(self, x: Tensor | Nvfp4Input) -> Tensor:
        rows, token_shape = x if isinstance(x, Nvfp4Input) else self.prepare(x)
        weights = library.Nvfp4(self.weight, self.weight_scale, self.weight_scale_2)
        return library.nvfp4_product(rows, weights, self.bias)[: math.prod(token_shape)].view(*token_shape, -1)


def tiled_shape(rows: int, groups: int) -> tuple[int, int]:
    """Of the scales of a weight with so many groups in each row, when padded to whole tiles."""
    return rows + -rows % TILE_ROWS, groups + -groups % TILE_COLUMNS


def _overall_scale(x: Tensor) -> Tensor:
    """It gives the group with the largest value the largest scale. It stays on the device, so the host never waits."""
    peak: Tensor = torch.linalg.vector_norm(x, math.inf)
    return (peak.float() / _LARGEST).clamp_(min=_TINY)
