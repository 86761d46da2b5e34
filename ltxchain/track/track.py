"""What to render. A `Track` that exists has been checked, so nothing below it checks again."""

import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.track import values
from ltxchain.track.parts import Keyframe, Retake, Shot
from ltxchain.track.resolve import resolve
from ltxchain.track.script import read_script

__all__ = ["Keyframe", "Retake", "Shot", "Track", "one_shot"]


@dataclass(frozen=True, init=False, repr=False)
class Track:
    """A film to render: its shots, soundtrack, keyframes and retakes.

    It takes the keys of a script, and `Track.read` takes the script itself:

        Track(size="960x960", shots=[{"prompt": "A lighthouse in a storm", "seconds": 12}])

    Any mistakes are raised together as one `InputError`. In the attributes, times have become
    frame numbers and paths are absolute.
    """

    size: tuple[int, int] | None  # width, height; None leaves it to the model
    fps: Fraction
    seed: int
    audio: Path | None
    window: int
    overlap: int
    stages: int
    drift: float
    frames: int
    shots: tuple[Shot, ...]
    keyframes: tuple[Keyframe, ...]  # in order of time
    retakes: tuple[Retake, ...]  # in the script's order

    def __init__(self, /, **fields: object) -> None:
        vars(self).update(resolve(fields, Path.cwd()))

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Track":
        """Read a .toml or .json script. The paths in it are relative to its folder."""
        try:
            script = values.path(path, Path.cwd())
        except InputError as error:
            raise InputError(f"script {error}", "script") from None
        return _track(resolve(read_script(script), script.parent, script=quote(Path(path))))

    def __repr__(self) -> str:
        facts = [f"{float(self.frames / self.fps):g} s", f"{_count(self.frames, 'frame')} at {self.fps} fps"]
        if self.size:
            facts.append(f"{self.size[0]}x{self.size[1]}")
        parts = {"shot": self.shots, "keyframe": self.keyframes, "retake": self.retakes}
        facts += [_count(len(entries), noun) for noun, entries in parts.items() if entries]
        if self.audio:
            facts.append(f"audio {quote(self.audio.name)}")
        return f"<Track {quote(self.shots[0].prompt)}: {', '.join(facts)}, seed {self.seed}>"


def one_shot(prompt: object, **fields: object) -> Track:
    """A track of one shot, whose keys are given beside the track's. Mistakes name the plain argument."""
    return _track(resolve({"prompt": prompt, **fields}, Path.cwd(), flat=True))


def _track(attributes: dict[str, object]) -> Track:
    track = object.__new__(Track)
    vars(track).update(attributes)
    return track


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
