"""The reference sheet that a shot's first stage sees: its members' images side by side, or a ready one."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ltxchain.base.errors import warn
from ltxchain.media.colour import Colours, hdr_warnings
from ltxchain.media.images import Pixels, Size, as_shown, transparency_warnings
from ltxchain.media.stills import load_in_standard_colours, load_still, tagged_colours, upright_size

Picture = Image.Image | Path
Box = tuple[int, int, int, int]  # left, top, width, height

_GAP_SHARE = 1 / 64  # of the sheet's shorter side, between panels
_GRID = 32  # Lightricks rounds a sheet's sides down to multiples of this.


def laid_out(pictures: Sequence[Picture], size: Size) -> Pixels:
    """In reading order on black, each whole and in its own proportions. One is in memory at a time."""
    sheet = Image.new("RGB", size)
    for picture, (left, top, *panel) in zip(pictures, panels(list(map(_size_of, pictures)), size), strict=True):
        sheet.paste(_shown(picture).resize((panel[0], panel[1]), Image.Resampling.LANCZOS), (left, top))
    return np.array(sheet)


def panels(sizes: Sequence[Size], size: Size) -> list[Box]:
    """Where pictures of these sizes go: in as many rows as makes the smallest of them largest."""
    aspects = [width / height for width, height in sizes]
    layouts = (_in_rows(aspects, rows, size) for rows in range(1, len(sizes) + 1))
    return max(layouts, key=lambda boxes: min(width * height for _, _, width, height in boxes))


def ready_sheet(picture: Picture, size: Size) -> NDArray[np.float32]:
    """From 0 to 255. A sheet of the frame's shape is fitted as Lightricks does it, and any other gets black bars."""
    scaled = _with_short_side(_size_of(picture), min(size))
    if tuple(side // _GRID * _GRID for side in scaled) == size:
        return stretched(picture, size, min(size))
    return laid_out([picture], size).astype(np.float32)


def stretched(picture: Picture, size: Size, short_side: int) -> NDArray[np.float32]:
    """Lightricks' two steps: Lanczos in 8 bits to `short_side`, and then bilinear to `size`, with no antialiasing."""
    image = _shown(picture)
    pixels = np.asarray(image.resize(_with_short_side(image.size, short_side), Image.Resampling.LANCZOS), np.float32)
    for axis, length in ((0, size[1]), (1, size[0])):
        last = pixels.shape[axis] - 1
        centres = ((np.arange(length) + 0.5) * (last + 1) / length - 0.5).clip(0, last)
        before = centres.astype(int)
        low, high = pixels.take(before, axis), pixels.take(np.minimum(before + 1, last), axis)
        pixels = low + (high - low) * (centres - before).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    return pixels


def _in_rows(aspects: Sequence[float], count: int, size: Size) -> list[Box]:
    """Rows of nearly equal numbers of panels, all of one height, and centred."""
    width, height = size
    gap = round(min(size) * _GAP_SHARE)
    ends = [-(-len(aspects) * row // count) for row in range(count + 1)]
    rows = [aspects[start:stop] for start, stop in pairwise(ends)]
    tall = min((height - gap * (count - 1)) / count, *((width - gap * (len(row) - 1)) / sum(row) for row in rows))
    boxes = []
    for number, row in enumerate(rows):
        top = (height - count * (tall + gap) + gap) / 2 + number * (tall + gap)
        left = (width - sum(row) * tall - gap * (len(row) - 1)) / 2
        for aspect in row:
            x, y = round(left), round(top)
            boxes.append((x, y, max(1, round(left + aspect * tall) - x), max(1, round(top + tall) - y)))
            left += aspect * tall + gap
    return boxes


def _with_short_side(size: Size, short_side: int) -> Size:
    width, height = (round(side * short_side / min(size)) for side in size)
    return width, height


def _size_of(picture: Picture) -> Size:
    return upright_size(picture) if isinstance(picture, Path) else picture.size


def _shown(picture: Picture) -> Image.Image:
    """In opaque sRGB. Unlike a start image, it goes through no video codec."""
    if not isinstance(picture, Path):
        return picture.convert("RGB")
    colours = tagged_colours(picture)
    image = None if colours.standard else load_in_standard_colours(picture, colours)
    for sentence in hdr_warnings(picture, colours):
        warn(sentence)
    if image is None:
        image = load_still(picture)
    else:
        colours = Colours()
    for sentence in transparency_warnings(picture, image):
        warn(sentence)
    return as_shown(image, colours, picture)
