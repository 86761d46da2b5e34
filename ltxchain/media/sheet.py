"""Sheets: a whole video on one page, as timestamped frames under a timeline; or several takes, a row each."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain, pairwise
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from ltxchain.base.errors import InputError
from ltxchain.base.files import replacing
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import one_line, quote
from ltxchain.media.files import reason
from ltxchain.media.frames import numbered_frames
from ltxchain.media.images import Size
from ltxchain.media.titles import DEFAULT_FONT

MARK_COLOURS = {"cut": "#ff5c7a", "join": "#ffb238", "keyframe": "#4fe3a3", "retake": "#6fb1ff"}

_IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_PAPER, _WELL, _RULE, _INK, _FAINT = "#16181d", "#262a33", "#4a5160", "#eceef2", "#98a0af"
_TILE, _GAP, _LINE, _MARGIN, _HEADER = 232, 12, 18, 28, 152  # pixels
_COLUMNS, _FEWEST_TILES, _MOST_TILES = 6, 24, 60
_SMALL, _LARGE = 13, 20  # sizes of type


@dataclass(frozen=True)
class SheetShot:
    label: str
    frames: range  # of the film
    cut: bool


def check_sheet_path(path: str | os.PathLike[str]) -> Path:
    """The absolute path, once it is known that an image can be saved there."""
    path = absolute(path)
    if path.suffix.lower() not in _IMAGE_FORMATS or os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"sheet {quote(path)} must be a file ending in .png, .jpg or .webp", "sheet")
    if not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):  # noqa: PTH112
        raise InputError(f"sheet {quote(path)} is not in a folder that can be written to; name another", "sheet")
    return path


def save_sheet(sheet: Image.Image, path: str | os.PathLike[str]) -> Path:
    """An older file of that name survives a failure."""
    path = check_sheet_path(path)
    try:
        with replacing(path) as partial:
            sheet.save(partial, _IMAGE_FORMATS[path.suffix.lower()])
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot write the sheet {quote(path)}: {reason(error)}. Make room, or name another file.", "sheet"
        ) from error
    return path


def contact_sheet(
    path: Path,
    frames: int,
    fps: float,
    joins: Iterable[int],
    shots: Sequence[SheetShot] = (),
    keyframes: Iterable[int] = (),
    retakes: Iterable[range] = (),
) -> Image.Image:
    """The file holds `shots` end to end. All positions are the film's, and `joins` are the first frames of chunks.

    Every mark is on the timeline, and as many as fit are pictured.
    """
    layout = _Layout(shots or [SheetShot("", range(frames), cut=True)])
    cuts = layout.cuts()
    marks = {
        "cut": cuts,
        "join": layout.in_file(joins) - cuts - {0},
        "keyframe": layout.in_file(keyframes),
    }
    retaken = [span for retake in retakes if (span := layout.span_in_file(retake))]
    notable = [cuts | set(layout.starts), marks["keyframe"] | {span.start for span in retaken}, marks["join"]]
    tiles, size = _tiles(path, _choose(frames, notable))

    cell = _cell(next(iter(tiles.values())))
    across = cell[0] + _GAP
    down = cell[1] + 2 * _LINE + 2 * _GAP
    rows = -(-len(tiles) // _COLUMNS)
    sheet = Image.new("RGB", (2 * _MARGIN + _COLUMNS * across - _GAP, _MARGIN + _HEADER + rows * down), _PAPER)
    draw = ImageDraw.Draw(sheet)

    facts = f"{_clock(frames / fps)}   {size[0]}x{size[1]}   {fps:.5g} fps   frames: {frames:,}"
    _write(draw, (_MARGIN, _MARGIN), facts, _INK, _LARGE)
    right = sheet.width - _MARGIN
    counts = {kind: len(found) for kind, found in marks.items()} | {"retake": len(retaken)}
    for kind, count in reversed(counts.items()):
        if count:
            right -= _write(draw, (right, _MARGIN + 4), f"{kind}s: {count:,}", MARK_COLOURS[kind], 16, "ra") + 20
    _draw_timeline(draw, sheet.width, layout, fps, marks, retaken, list(tiles))

    for place, (index, tile) in enumerate(tiles.items()):
        left = _MARGIN + place % _COLUMNS * across
        top = _MARGIN + _HEADER + place // _COLUMNS * down
        kinds = [kind for kind in ("cut", "keyframe", "join") if index in marks[kind]]
        kinds += ["retake"] * any(index in span for span in retaken)
        _paste(sheet, draw, tile, (left, top), cell, MARK_COLOURS[kinds[0]] if kinds else None)
        line = top + cell[1] + 6
        frame = layout.in_film(index)
        _write(draw, (left, line), _clock(frame / fps), _INK)
        _write(draw, (left + cell[0], line), str(frame), _FAINT, anchor="ra")
        right = left + cell[0]
        for kind in reversed(kinds):
            right -= _write(draw, (right, line + _LINE), kind, MARK_COLOURS[kind], anchor="ra") + 6
        _write(draw, (left, line + _LINE), _fitted(layout.shot_at(index).label, right - left), _FAINT)
    return sheet


def takes_sheet(takes: Mapping[str, Path], frames: int, fps: float) -> Image.Image:
    """A row for each labelled video, all of `frames` frames, with the same moments one above another."""
    moments = sorted({round(column * (frames - 1) / (_COLUMNS - 1)) for column in range(_COLUMNS)})
    rows = {label: _tiles(path, moments)[0] for label, path in takes.items()}
    cell = _cell(next(iter(rows.values()))[0])
    across = cell[0] + _GAP
    down = cell[1] + 2 * _LINE + _GAP
    sheet = Image.new("RGB", (2 * _MARGIN + _COLUMNS * across - _GAP, 2 * _MARGIN + len(rows) * down), _PAPER)
    draw = ImageDraw.Draw(sheet)
    for column, frame in enumerate(moments):
        _write(draw, (_MARGIN + column * across, _MARGIN - _GAP), _clock(frame / fps), _FAINT)
    for row, (label, tiles) in enumerate(rows.items()):
        top = _MARGIN + _GAP + row * down
        _write(draw, (_MARGIN, top), _fitted(label, sheet.width - 2 * _MARGIN, _LARGE), _INK, _LARGE)
        for column, tile in enumerate(tiles.values()):
            _paste(sheet, draw, tile, (_MARGIN + column * across, top + _LINE + _GAP), cell, None)
    return sheet


class _Layout:
    """Between the film's frame numbers and the file's, which differ when the file holds only some shots."""

    def __init__(self, shots: Sequence[SheetShot]) -> None:
        self.shots = shots
        *self.starts, self.frames = accumulate((len(shot.frames) for shot in shots), initial=0)  # in the file

    def shot_at(self, index: int) -> SheetShot:
        return self.shots[bisect_right(self.starts, index) - 1]

    def in_film(self, index: int) -> int:
        number = bisect_right(self.starts, index) - 1
        return self.shots[number].frames.start + index - self.starts[number]

    def in_file(self, frames: Iterable[int]) -> set[int]:
        """Of those frames that the file holds."""
        return {span.start for frame in frames if (span := self.span_in_file(range(frame, frame + 1)))}

    def span_in_file(self, frames: range) -> range:
        return range(self._held_before(frames.start), self._held_before(frames.stop))

    def cuts(self) -> set[int]:
        """Shots that do not follow each other in the film meet in a cut too."""
        return {
            start
            for start, (before, shot) in zip(self.starts[1:], pairwise(self.shots), strict=True)
            if shot.cut or shot.frames.start != before.frames.stop
        }

    def _held_before(self, frame: int) -> int:
        number = max(bisect_right(self.shots, frame, key=lambda shot: shot.frames.start) - 1, 0)
        held = self.shots[number].frames
        return self.starts[number] + min(max(frame - held.start, 0), len(held))


def _choose(frames: int, notable: list[set[int]]) -> list[int]:
    """Both ends and the notable frames, the first sets first. Then frames that divide the rest evenly."""
    chosen = {0, frames - 1}
    for candidates in notable:
        room = _MOST_TILES * 2 // 3 + 2 - len(chosen)
        new = sorted(candidates - chosen)
        chosen.update(new if len(new) <= room else (new[k * len(new) // room] for k in range(room)))
    marks = sorted(chosen)
    wanted = -(-max(_FEWEST_TILES, 2 * len(marks)) // _COLUMNS) * _COLUMNS
    parts = dict.fromkeys(pairwise(marks), 1)  # stretch -> how many parts it is cut into
    for _ in range(min(wanted, _MOST_TILES, frames) - len(marks)):
        parts[max(parts, key=lambda ends: (ends[1] - ends[0]) / (parts[ends] + 1))] += 1
    return [a + (b - a) * k // count for (a, b), count in parts.items() for k in range(count)] + marks[-1:]


def _tiles(path: Path, indices: list[int]) -> tuple[dict[int, Image.Image], Size]:
    """Those frames, scaled to fit a tile, and the video's own size."""
    tiles = {}
    for index, pixels in numbered_frames(path, indices):
        height, width, _ = pixels.shape
        scale = _TILE / max(width, height)
        tile_size = max(1, round(width * scale)), max(1, round(height * scale))
        tiles[index] = Image.fromarray(pixels).resize(tile_size, Image.Resampling.LANCZOS)
    return tiles, (width, height)


def _cell(tile: Image.Image) -> Size:
    return max(tile.width, 150), max(tile.height, 24)  # wide enough for a caption


def _paste(
    sheet: Image.Image,
    draw: ImageDraw.ImageDraw,
    tile: Image.Image,
    corner: tuple[int, int],
    cell: Size,
    colour: str | None,
) -> None:
    sheet.paste(ImageOps.pad(tile, cell, color=_WELL), corner)
    left, top = corner
    edge = 3 if colour else 1
    box = left - edge, top - edge, left + cell[0] + edge - 1, top + cell[1] + edge - 1
    draw.rectangle(box, outline=colour or _RULE, width=edge)


def _draw_timeline(
    draw: ImageDraw.ImageDraw,
    page_width: int,
    layout: _Layout,
    fps: float,
    marks: dict[str, set[int]],
    retaken: list[range],
    pictured: list[int],
) -> None:
    """The kinds of mark differ in shape and place as well as in colour."""

    def x(index: float) -> int:
        return _MARGIN + round(index / layout.frames * (page_width - 2 * _MARGIN - 1))

    names = _MARGIN + 46  # the top of each band
    chunks = names + 26
    below = chunks + 18
    for start, shot in zip(layout.starts, layout.shots, strict=True):
        left = x(start)
        right = x(start + len(shot.frames))
        draw.rectangle((left, names, right, names + 22), _WELL, _RULE)
        if right - left > 16:
            _write(draw, (left + 6, names + 3), _fitted(shot.label, right - left - 8), _INK)
    draw.rectangle((x(0), chunks, x(layout.frames), below - 2), _WELL)
    for span in retaken:
        draw.rectangle((x(span.start), below + 1, x(span.stop), below + 6), MARK_COLOURS["retake"])
    for kind, top in (("join", chunks), ("cut", names)):
        for index in marks[kind]:
            draw.line((x(index), top, x(index), below - 2), MARK_COLOURS[kind], 2 if len(marks[kind]) < 100 else 1)
    for index in marks["keyframe"]:
        draw.regular_polygon((x(index), chunks + 8, 7), 4, rotation=45, fill=MARK_COLOURS["keyframe"])
    for index in pictured:
        draw.polygon([(x(index) - 3, names - 8), (x(index) + 3, names - 8), (x(index), names - 3)], _FAINT)
    for quarter, anchor in enumerate(("la", "ma", "ma", "ma", "ra")):
        index = layout.frames * quarter // 4
        _write(draw, (x(index), below + 12), _clock(layout.in_film(index) / fps), _FAINT, anchor=anchor)


def _write(
    draw: ImageDraw.ImageDraw, at: tuple[int, int], text: str, colour: str, size: int = _SMALL, anchor: str = "la"
) -> int:
    """Gives the text's width."""
    draw.text(at, text, colour, _font(size), anchor)
    return round(_font(size).getlength(text))


def _fitted(label: str, width: int, size: int = _SMALL) -> str:
    """On one line, and cut short to fit."""
    whole = one_line(label)
    shorter = (f"{whole[:length].rstrip()}..." for length in range(min(len(whole), width // 4), 1, -1))
    tries = chain([whole], shorter, [whole.partition(" ")[0]])
    return next((text for text in tries if _font(size).getlength(text) <= width), "")


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """The titles' own, since Pillow's has little beyond English."""
    return ImageFont.FreeTypeFont(DEFAULT_FONT, size)


def _clock(seconds: float) -> str:
    """A time as a script takes it, so that it can be copied into a retake."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    leading = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{leading}:{hundredths / 100:05.2f}"
