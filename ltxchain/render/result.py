"""What a render gives back."""

import base64
import html
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from PIL.Image import Image

from ltxchain.errors import InputError
from ltxchain.media.sheet import check_sheet_path, contact_sheet
from ltxchain.memory.phases import PhaseRow
from ltxchain.render.health import ChunkRow

_LARGEST_EMBEDDED = 50_000_000  # bytes; a notebook that holds more is hard to save or open


@dataclass(frozen=True, repr=False)
class Video:
    """A finished file, and how it was made. `chunks` and `phases` are lists of rows."""

    path: Path
    frames: int
    fps: float
    width: int
    height: int
    seed: int
    precision: str
    warnings: list[str]
    chunks: list[ChunkRow]
    phases: list[PhaseRow]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self) | {"path": str(self.path)}

    def sheet(self, path: str | os.PathLike[str] | None = None) -> Image:
        """A contact sheet: timestamped frames, with the joins marked. It is also saved, if `path` is given."""
        edges = {edge for chunk in self.chunks for edge in (chunk["start"], chunk["end"])}
        sheet = contact_sheet(self.path, self.frames, self.fps, sorted(edges - {0, self.frames}))
        if path is not None:
            try:
                sheet.save(check_sheet_path(path))
            except OSError as error:
                raise InputError(
                    f"Cannot write the sheet {str(path)!r}: {error.strerror}. Name another file.", "sheet"
                ) from error
        return sheet

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return (
            f"<Video {str(self.path)!r}: {self.frames / self.fps:.4g} s, {self.width}x{self.height} at "
            f"{self.fps:.5g} fps, {len(self.chunks)} chunk(s), seed {self.seed}, {self.precision}>"
        )

    def _repr_html_(self) -> str:
        """Plays inline. Browsers cannot play FFV1, so a lossless or very large file shows its contact sheet."""
        if self.path.suffix.lower() == ".mp4" and self.path.stat().st_size <= _LARGEST_EMBEDDED:
            shown = f'<video controls src="{_data_url("video/mp4", self.path.read_bytes())}"></video>'
        else:
            shown = f'<img alt="Contact sheet" src="{_data_url("image/png", self.sheet()._repr_png_() or b"")}">'
        return f"<figure>{shown}<figcaption>{html.escape(repr(self)[1:-1])}</figcaption></figure>"


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
