"""A contact sheet: a whole video on one page, as timestamped frames under a timeline of its joins."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from ltxchain.errors import InputError
from ltxchain.media.frames import numbered_frames
from ltxchain.media.quoting import quote
from ltxchain.paths import expand_home

_PAPER, _WELL, _RULE = "#16181d", "#262a33", "#4a5160"
_INK, _FAINT, _JOIN = "#eceef2", "#98a0af", "#ffb238"
_TILE, _GAP, _CAPTION, _MARGIN, _HEADER = 232, 12, 26, 28, 112  # pixels
_COLUMNS, _FEWEST_TILES, _MOST_TILES = 6, 24, 60


def check_sheet_path(path: str | os.PathLike[str]) -> Path:
    """The absolute path, once it is known that an image can be saved there."""
    path = expand_home(path).absolute()
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp") or os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"sheet {quote(path)} must be a file ending in .png, .jpg or .webp", "sheet")
    if not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):  # noqa: PTH112
        raise InputError(f"sheet {quote(path)} is not in a folder that can be written to; name another", "sheet")
    return path


def contact_sheet(path: Path, frames: int, fps: float, joins: Sequence[int]) -> Image.Image:
    """`joins` are the first frames of chunks. All are on the timeline, and as many as fit are pictured."""
    inner_joins = sorted({join for join in joins if 0 < join < frames})
    tiles = {}
    for index, pixels in numbered_frames(path, _choose(frames, inner_joins)):
        height, width, _ = pixels.shape
        scale = _TILE / max(width, height)
        tile_size = max(1, round(width * scale)), max(1, round(height * scale))
        tiles[index] = Image.fromarray(pixels).resize(tile_size, Image.Resampling.LANCZOS)

    cell = max(tile_size[0], 150), max(tile_size[1], 24)  # wide enough for a caption
    across, down = cell[0] + _GAP, cell[1] + _CAPTION + _GAP
    rows = -(-len(tiles) // _COLUMNS)
    page = 2 * _MARGIN + _COLUMNS * across - _GAP, _MARGIN + _HEADER + rows * down + _GAP
    sheet = Image.new("RGB", page, _PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)

    facts = f"{_clock(frames / fps)}   {width}x{height}   {fps:.5g} fps   frames: {frames:,}"
    draw.text((_MARGIN, _MARGIN), facts, _INK, ImageFont.load_default(20))
    pictured = len(tiles.keys() & inner_joins)
    legend = f"joins: {len(inner_joins):,}" + (f" ({pictured} pictured)" if pictured < len(inner_joins) else "")
    draw.text((page[0] - _MARGIN, _MARGIN), legend, _JOIN, ImageFont.load_default(20), "ra")
    _draw_timeline(draw, page[0], frames, fps, inner_joins, list(tiles))

    for place, (index, tile) in enumerate(tiles.items()):
        left, top = _MARGIN + place % _COLUMNS * across, _MARGIN + _HEADER + place // _COLUMNS * down
        right, bottom = left + cell[0], top + cell[1]
        sheet.paste(ImageOps.pad(tile, cell, color=_WELL), (left, top))
        is_join = index in inner_joins
        edge = 3 if is_join else 1
        box = left - edge, top - edge, right + edge - 1, bottom + edge - 1
        draw.rectangle(box, outline=_JOIN if is_join else _RULE, width=edge)
        draw.text((left, bottom + 6), _clock(index / fps), _INK, font)
        label, colour = (f"join at {index}", _JOIN) if is_join else (str(index), _FAINT)
        draw.text((right, bottom + 6), label, colour, font, "ra")
    return sheet


def _choose(frames: int, joins: list[int]) -> list[int]:
    """Both ends and the joins, then frames that divide the stretches between them evenly."""
    most_joins = _MOST_TILES * 2 // 3
    if len(joins) > most_joins:
        joins = [joins[k * (len(joins) - 1) // (most_joins - 1)] for k in range(most_joins)]
    marks = sorted({0, *joins, frames - 1})
    wanted = -(-max(_FEWEST_TILES, 2 * len(marks)) // _COLUMNS) * _COLUMNS
    parts = dict.fromkeys(pairwise(marks), 1)  # stretch -> how many pieces it is cut into
    for _ in range(min(wanted, _MOST_TILES, frames) - len(marks)):
        parts[max(parts, key=lambda ends: (ends[1] - ends[0]) / (parts[ends] + 1))] += 1
    return [a + (b - a) * k // count for (a, b), count in parts.items() for k in range(count)] + marks[-1:]


def _draw_timeline(
    draw: ImageDraw.ImageDraw, page_width: int, frames: int, fps: float, joins: list[int], pictured: list[int]
) -> None:
    def x(frame: float) -> int:
        return _MARGIN + round(frame / frames * (page_width - 2 * _MARGIN - 1))

    top = _MARGIN + 46
    draw.rectangle((x(0), top, x(frames), top + 16), _WELL)
    for join in joins:
        draw.line((x(join), top, x(join), top + 16), _JOIN, 2 if len(joins) < 100 else 1)
    for index in pictured:
        draw.polygon([(x(index) - 3, top - 8), (x(index) + 3, top - 8), (x(index), top - 3)], _FAINT)
    for quarter, anchor in enumerate(("la", "ma", "ma", "ma", "ra")):
        frame = frames * quarter / 4
        draw.text((x(frame), top + 22), _clock(frame / fps), _FAINT, ImageFont.load_default(13), anchor)


def _clock(seconds: float) -> str:
    """A time as a script takes it, so that it can be copied into a retake."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    leading = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{leading}:{hundredths / 100:05.2f}"
