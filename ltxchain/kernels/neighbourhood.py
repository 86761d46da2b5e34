"""Attention of one frame's tokens to their neighbours in a few frames: on PyTorch's operators or the library's kernel.

A frame is [rows, columns, heads, head width]. A window that would cross the frame's border is moved inside it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ltxchain.kernels import library

# (queries, keys, values). The last two are stacks of frames, in any order. `queries` may be overwritten.
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]

_GATHERED_FRAMES = 4  # The plain kernel copies about that many frames' worth of keys at a time, and as many of values.
_TILE = 8  # rows and columns of queries that share their keys
# These take a mask and keys that overlap in memory. The first is the CPU's, and the second a card's.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def named(name: str, window: tuple[int, int]) -> Attention:
    """By a candidate's name in `neighbourhood_race`, for frames of one shape. `window` is in rows and columns."""
    return _Tiled(window) if name == "plain" else partial(library.window_attention, window=window)


def within(index: int, window: int, length: int) -> range:
    """What a token sees along one side."""
    start = max(min(index - window // 2, length - window), 0)
    return range(start, min(start + window, length))


def gathered_columns(frames: int, columns: int, window: int) -> int:
    """The most columns of keys that the plain kernel holds a copy of, summed over the frames that it sees."""
    return max(frames * band.tiles * band.span for band in _column_bands(frames, columns, window))


class _Band(NamedTuple):
    """Tiles along one side, which all have the same mask."""

    start: int  # the first query
    tiles: int
    size: int  # queries in a tile
    first_key: int
    span: int  # keys of a tile

    @classmethod
    def of(cls, start: int, tiles: int, size: int, window: int, length: int) -> "_Band":
        first, last = within(start, window, length), within(start + size - 1, window, length)
        return cls(start, tiles, size, first.start, last.stop - first.start)

    def queries(self, x: Tensor, side: int) -> Tensor:
        """That side becomes two: the tiles, and the places in one."""
        return torch.unflatten(x.narrow(side, self.start, self.tiles * self.size), side, (self.tiles, self.size))

    def keys(self, x: Tensor, side: int, unit: int = 1) -> Tensor:
        """That side becomes the tiles, and a last one holds their keys. `unit` values make one step along it."""
        covered = x.narrow(side, self.first_key * unit, ((self.tiles - 1) * self.size + self.span) * unit)
        return covered.unfold(side, self.span * unit, self.size * unit)

    def visible(self, window: int, length: int) -> Tensor:
        """[queries, keys] of a tile."""
        keys = range(self.first_key, self.first_key + self.span)
        seen = (within(query, window, length) for query in range(self.start, self.start + self.size))
        return torch.tensor([[key in neighbours for key in keys] for neighbours in seen])


class _Tiled:
    """Each tile of queries attends to the box of keys around it, through a mask. Memory is linear in the tokens.

    The keys of a column of tiles are copied once, with rows outermost. Each tile's box is then a view of that copy.
    """

    def __init__(self, window: tuple[int, int]) -> None:
        self._window = window
        self._masks: dict[tuple[int, ...], Tensor] = {}

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        frames, rows, columns = keys.shape[:3]
        with sdpa_kernel(_BACKENDS):
            for across in _column_bands(frames, columns, self._window[1]):
                gathered = [_by_column(x, across) for x in (keys, values)]
                for down in _bands(rows, self._window[0], rows):
                    # To [column of tiles, head, row of tiles, row in the tile, column in the tile, head width].
                    tiles = down.queries(across.queries(queries, 1), 0).permute(2, 4, 0, 1, 3, 5)
                    k, v = (down.keys(x, 1, frames * across.span).transpose(2, 3) for x in gathered)
                    mask = self._mask(down, across, keys)
                    mixed = scaled_dot_product_attention(tiles.flatten(3, 4).flatten(0, 1), k, v, mask)
                    tiles.copy_(mixed.reshape(tiles.shape))
                del gathered, k, v  # before the next copies are made
        return queries

    def _mask(self, down: _Band, across: _Band, keys: Tensor) -> Tensor:
        kind = tuple(n for band in (down, across) for n in (band.start - band.first_key, band.size, band.span))
        if kind not in self._masks:
            frames, rows, columns = keys.shape[:3]
            by_row, by_column = down.visible(self._window[0], rows), across.visible(self._window[1], columns)
            visible = (by_row[:, None, :, None, None] & by_column[:, None, None, :]).expand(-1, -1, -1, frames, -1)
            self._masks[kind] = torch.where(visible, 0.0, -torch.inf).flatten(2).flatten(0, 1).to(keys)
        return self._masks[kind]


def _bands(length: int, window: int, most_tiles: int) -> list[_Band]:
    """The first border, whole tiles in which no window is moved, and the rest with the other border."""
    border, whole = window // 2, (length - window + 1) // _TILE
    if whole < 1:
        return [_Band.of(0, 1, length, window, length)]
    rest = border + whole * _TILE
    middle = [(border + n * _TILE, min(most_tiles, whole - n), _TILE) for n in range(0, whole, most_tiles)]
    layouts = (0, 1, border), *middle, (rest, 1, length - rest)
    return [_Band.of(start, tiles, size, window, length) for start, tiles, size in layouts if size]


def _column_bands(frames: int, columns: int, window: int) -> list[_Band]:
    return _bands(columns, window, max(1, _GATHERED_FRAMES * columns // (frames * (_TILE + window - 1))))


def _by_column(frames: Tensor, across: _Band) -> Tensor:
    """[columns of tiles x heads, rows x frames x columns that a tile sees, head width]."""
    return across.keys(frames, 2).permute(2, 3, 1, 0, 5, 4).contiguous().flatten(2, 4).flatten(0, 1)
