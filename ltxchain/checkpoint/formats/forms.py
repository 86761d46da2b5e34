"""The quantised forms in which others store a weight, and how rows of each become float32."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ltxchain.checkpoint.formats.stored import Form, Stored
from ltxchain.kernels.nvfp4 import GROUP as NVFP4_GROUP
from ltxchain.kernels.nvfp4 import MAGNITUDES, TILE_COLUMNS, TILE_ROWS, tiled_shape
from ltxchain.kernels.quantised import hadamard, rotate

MXFP8_GROUP = 32  # inputs that share a scale


@dataclass(frozen=True)
class Scaled(Form):
    """fp8 or int8, with one scale in all or one for each row."""

    scale: Stored
    rotation_group: int = 0  # inputs that were rotated together, or 0 if none were

    @property
    def precision(self) -> str | None:
        return {torch.float8_e4m3fn: "fp8", torch.int8: "int8"}.get(self.values.dtype)

    @property
    def has_one_scale(self) -> bool:
        return math.prod(self.scale.shape) == 1

    def decode(self, start: int, stop: int, device: torch.device) -> Tensor:
        rows = self.values.float_rows(start, stop, device)
        scale = self.scale if self.has_one_scale else self.scale.rows(start, stop)
        rows *= scale.read().to(device).view(-1, *[1] * (rows.dim() - 1))
        if not self.rotation_group:
            return rows
        return rotate(rows, hadamard(self.rotation_group).to(device))


@dataclass(frozen=True)
class Mxfp8(Form):
    """fp8, times a power of two for each group."""

    exponents: Stored

    def decode(self, start: int, stop: int, device: torch.device) -> Tensor:
        exponents = _untiled(self.exponents, start, stop, self.shape[1] // MXFP8_GROUP).to(device)
        scales = (exponents.int() << 23).view(torch.float32)  # which has the same bias, 127
        rows = self.values.float_rows(start, stop, device)
        return rows.view(*scales.shape, MXFP8_GROUP).mul_(scales[..., None]).view(rows.shape)


@dataclass(frozen=True)
class Nvfp4(Form):
    """4-bit floats, two to a byte, times an fp8 scale for each group and one scale in all."""

    group_scales: Stored
    scale: Stored

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[0], 2 * self.values.shape[1]

    @property
    def precision(self) -> str:
        return "nvfp4"

    @property
    def parts(self) -> dict[str, Stored]:
        """By their names in an `Nvfp4Linear`. Some files store the groups' scales as plain bytes."""
        group_scales = replace(self.group_scales, dtype=torch.float8_e4m3fn)
        return {"weight": self.values, "weight_scale": group_scales, "weight_scale_2": self.scale}

    def decode(self, start: int, stop: int, device: torch.device) -> Tensor:
        scales = _untiled(self.group_scales, start, stop, self.shape[1] // NVFP4_GROUP).to(device)
        scales = scales.view(torch.float8_e4m3fn).float() * self.scale.read().to(device).float().view(())
        magnitudes = torch.tensor(MAGNITUDES, device=device)
        levels = torch.cat([magnitudes, -magnitudes])
        # Each byte's two levels as one integer, so that unpacking is a single look-up. The high half comes first.
        pairs = torch.cartesian_prod(levels, levels).view(torch.int64)[:, 0]
        codes = self.values.rows(start, stop).read().to(device)
        rows = pairs.index_select(0, codes.flatten().int()).view(torch.float32)
        return rows.view(*scales.shape, NVFP4_GROUP).mul_(scales[..., None]).flatten(1)


def _untiled(scales: Stored, start: int, stop: int, groups: int) -> Tensor:
    """The bytes [stop - start, groups] of scales that are stored in the tiles that tensor cores read."""
    first = start - start % TILE_ROWS
    last, width = tiled_shape(stop, groups)
    band = scales.span(first * width, last * width).read().view(torch.uint8)
    # In a tile, row r and column c are at [r % 32, r // 32, c].
    tiles = band.view(-1, width // TILE_COLUMNS, 32, TILE_ROWS // 32, TILE_COLUMNS)
    return tiles.permute(0, 3, 2, 1, 4).reshape(-1, width)[start - first : stop - first, :groups].contiguous()
