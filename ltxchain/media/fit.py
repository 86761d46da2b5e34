"""Warnings for a picture or a clip that suits the track badly, with the settings that would suit it."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from ltxchain.base.quoting import quote
from ltxchain.base.remedies import Message, Setting, joined
from ltxchain.media.colour import hdr_warnings
from ltxchain.media.images import Size, transparency_warnings
from ltxchain.media.stills import load_still, open_still, tagged_colours, upright_size
from ltxchain.media.video import colours_of, first_frame, read_header, shown_size

_BLURRED_ABOVE = 4  # times enlarged
_LEAST_KEPT = 0.75
_LONGEST_SIDE = 4_096
_SAME_RATE = 0.0005  # Half the step from 24 to 23.976.


def image_misfits(path: Path, size: Size) -> Iterator[str]:
    yield from _of_size(path, upright_size(path), size)
    yield from hdr_warnings(path, tagged_colours(path))
    with open_still(path) as header:
        may_be_transparent = header.has_transparency_data
    if may_be_transparent:
        yield from transparency_warnings(path, load_still(path))


def footage_misfits(path: Path, size: Size, fps: Fraction) -> Iterator[str]:
    yield from _of_size(path, shown_size(path), size)
    yield from _of_rate(path, read_header(path).rate, fps)
    yield from hdr_warnings(path, colours_of(first_frame(path).frame))


def _of_size(path: Path, own: Size, size: Size) -> Iterator[str]:
    """Say, in one warning, if filling `size` blurs the picture or crops over a quarter of it away."""
    harms = []
    remedies = []
    scale = max(size[0] / own[0], size[1] / own[1])
    if scale > _BLURRED_ABOVE:
        harms.append(f"enlarged {scale:.0f} times, which blurs it,")
        remedies.append("use a larger picture")
    if (kept := _kept(own, size)) < _LEAST_KEPT:
        side = "height" if own[0] * size[1] < size[0] * own[1] else "width"
        matching = "{}x{}".format(*_matching_size(own, size))
        harms.append(f"cropped to {kept:.0%} of its {side}")
        remedies.append(Message("match its shape with ", Setting("size", matching, is_script_key=True)))
    if harms:
        yield (
            f"{quote(path)} is {own[0]}x{own[1]} and is {' and '.join(harms)} to fill {size[0]}x{size[1]}; "
            + joined(", and ", remedies)
        )


def _of_rate(path: Path, own: Fraction | None, fps: Fraction) -> Iterator[str]:
    if own is None or abs(own / fps - 1) <= _SAME_RATE:
        return
    matching = _rate(min(max(own, Fraction(1)), Fraction(120)))
    yield (
        f"{quote(path)} runs at {_rate(own)} fps and the track at {_rate(fps)}, so frames are "
        f"{'dropped' if own > fps else 'repeated'}; match it with "
        + Message(Setting("fps", matching, is_script_key=True))
    )


def _kept(own: Size, size: Size) -> float:
    ratio = own[0] * size[1] / (own[1] * size[0])
    return min(ratio, 1 / ratio)


def _matching_size(own: Size, size: Size) -> Size:
    """The picture's shape with about the track's area, on the coarsest grid that keeps most of it."""
    scale = min(math.sqrt(size[0] * size[1] / (own[0] * own[1])), _LONGEST_SIDE / max(own))
    for step in (64, 32, 2):
        width, height = (max(1, round(side * scale / step)) * step for side in own)
        if _kept(own, (width, height)) > 0.96:
            break
    return width, height


def _rate(rate: Fraction) -> str:
    return f"{round(float(rate), 3):g}"
