"""What a render gives back."""

import base64
import html
import os
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from PIL.Image import Image

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.formats import format_of
from ltxchain.media.frames import SoundCursor, numbered_frames
from ltxchain.media.images import Pixels
from ltxchain.media.sheet import SheetShot, check_sheet_path, contact_sheet, save_sheet
from ltxchain.media.sound import Samples
from ltxchain.output.health import ChunkRow
from ltxchain.track.windows import sample_of

if TYPE_CHECKING:  # A server's client has results, and no torch.
    from ltxchain.memory.phase_timer import PhaseRow

_LARGEST_EMBEDDED = 50_000_000  # bytes; a notebook that holds more is hard to save or open


class ShotRow(TypedDict):
    name: str | None
    start: int
    end: int
    seed: int
    prompt: str  # of a shot that is not generated: its title, or its file's name
    shot: int  # from 1
    join: str


class RetakeRow(TypedDict):
    start: int
    end: int
    retake: int  # from 1


@dataclass(frozen=True, repr=False)
class Video:
    """A finished file, and how it was made. `chunks`, `phases`, `shots` and `retakes` are lists of rows.

    Rows count the whole film's frames. The file holds its `shots` end to end.
    """

    path: Path
    frames: int
    fps: float
    width: int
    height: int
    seed: int
    precision: str
    warnings: list[str]
    chunks: list[ChunkRow]
    phases: list["PhaseRow"]
    decoded_frames: int = 0
    shots: list[ShotRow] = field(default_factory=list)
    retakes: list[RetakeRow] = field(default_factory=list)
    keyframes: list[int] = field(default_factory=list)
    draft: bool = False
    sample_rate: int | None = None  # None if the file has no sound
    work_bytes: int = 0  # that the work folder holds afterwards

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self) | {"path": str(self.path)}

    def read_frames(self, start: int = 0, stop: int | None = None) -> Pixels:
        """The file's frames from `start` up to `stop`, as uint8 RGB: [frames, height, width, 3]."""
        frames = self._range(start, stop)
        pixels = np.empty((len(frames), self.height, self.width, 3), np.uint8)
        for index, frame in numbered_frames(self.path, frames):
            if frame.shape != pixels.shape[1:]:
                raise InputError(f"{quote(self.path)} has been replaced by a video of another size; render it again")
            pixels[index - frames.start] = frame
        return pixels

    def read_sound(self, start: int = 0, stop: int | None = None) -> Samples:
        """The sound of the file's frames from `start` up to `stop`, as float32 at `sample_rate`: [2, samples]."""
        frames = self._range(start, stop)
        if self.sample_rate is None:
            raise InputError(f"{quote(self.path)} has no sound; render to another format, such as .mp4")
        fps = Fraction(self.fps).limit_denominator(1001)
        first, last = (sample_of(frame, fps, self.sample_rate) for frame in (frames.start, frames.stop))
        batches = SoundCursor(self.path, self.sample_rate).read(first, last - first)
        return np.concatenate([np.zeros((2, 0), np.float32), *batches], axis=1)

    def sheet(self, path: str | os.PathLike[str] | None = None) -> Image:
        """A contact sheet: timestamped frames, with shots, cuts, joins, keyframes and retakes marked.

        It is also saved, if `path` is given.
        """
        target = None if path is None else check_sheet_path(path)
        shots = [
            SheetShot(
                f"{row['shot']} {row['name'] or row['prompt']}",
                range(row["start"], row["end"]),
                row["join"] != "continue",
            )
            for row in self.shots
        ]
        joins = {edge for chunk in self.chunks for edge in (chunk["start"], chunk["end"])}
        retakes = [range(row["start"], row["end"]) for row in self.retakes]
        sheet = contact_sheet(self.path, self.frames, self.fps, joins, shots, self.keyframes, retakes)
        if target is not None:
            save_sheet(sheet, target)
        return sheet

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return (
            f"<Video {str(self.path)!r}: {self.frames / self.fps:.4g} s, {self.width}x{self.height} at "
            f"{self.fps:.5g} fps, {len(self.chunks)} chunk(s), seed {self.seed}, {self.precision}"
            f"{', draft' * self.draft}>"
        )

    def _repr_html_(self) -> str:
        """Plays inline. A file that browsers cannot play, or a very large one, shows its contact sheet."""
        kind = format_of(self.path).browser_type
        if kind is None or self.path.stat().st_size > _LARGEST_EMBEDDED:
            shown = f'<img alt="Contact sheet" src="{_data_url("image/png", self.sheet()._repr_png_() or b"")}">'
        elif kind.startswith("image/"):
            shown = f'<img alt="Video" src="{_data_url(kind, self.path.read_bytes())}">'
        else:
            shown = f'<video controls src="{_data_url(kind, self.path.read_bytes())}"></video>'
        return f"<figure>{shown}<figcaption>{html.escape(repr(self)[1:-1])}</figcaption></figure>"

    def _range(self, start: int, stop: int | None) -> range:
        ends = {"start": start, "stop": self.frames if stop is None else stop}
        for name, frame in ends.items():
            if isinstance(frame, bool) or not isinstance(frame, Integral) or not 0 <= frame <= self.frames:
                raise InputError(f"{name} must be a frame number from 0 to {self.frames}, not {quote(frame)}", name)
        if ends["stop"] < start:
            raise InputError(f"stop ({stop}) comes before start ({start}); swap them", "stop")
        return range(*ends.values())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
