"""The picture of a dissolve or a fade. Levels are mixed as they are coded, as an editor's plain dissolve does."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from ltxchain.media.images import Pixels
from ltxchain.track.edit_list import Layer

_ONE = 2**16  # Whole numbers give the same frames on every processor.


def blended(layers: Sequence[Layer], sources: Sequence[Iterable[Pixels]]) -> Iterator[Pixels]:
    """`sources` has the frames of each layer. What their gains leave over is black."""
    for number, frames in enumerate(zip(*sources, strict=True)):
        total = np.full(frames[0].shape, _ONE // 2, np.uint32)
        for layer, frame in zip(layers, frames, strict=True):
            total += frame.astype(np.uint32) * round(_gain(layer, number, is_fade=len(layers) == 1) * _ONE)
        yield (total // _ONE).astype(np.uint8)


def _gain(layer: Layer, number: int, is_fade: bool) -> Fraction:
    """In the middle of that frame. A fade takes the frame's darker edge, so that it reaches black."""
    opening, closing = layer.gains
    edges = [opening + (closing - opening) * Fraction(edge, len(layer.frames)) for edge in (number, number + 1)]
    return min(edges) if is_fade else (edges[0] + edges[1]) / 2
