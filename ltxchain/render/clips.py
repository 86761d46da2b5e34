"""A folder for an editor: a numbered clip for each shot, the sound as WAV, and a timeline that holds both."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ltxchain.errors import InputError
from ltxchain.media.files import reason
from ltxchain.media.formats import FORMATS
from ltxchain.media.publishing import explaining_failure, partial_beside, publishing
from ltxchain.media.quoting import quote
from ltxchain.paths import absolute
from ltxchain.track.names import file_stems
from ltxchain.track.track import Track, media_of

if TYPE_CHECKING:  # A request is checked with this module, before torch is imported.
    from ltxchain.render.pieces import Piece
    from ltxchain.render.reel import Reel

_SOUND = "sound.wav"
_TIMELINE = "timeline.otio"
_CLIP = re.compile(rf"\d{{3,}}-[^/\\]*({'|'.join(map(re.escape, FORMATS))})")


def check_clips_folder(folder: str | os.PathLike[str]) -> Path:
    """The absolute path, once it is known that the folder is there or can be made."""
    folder = absolute(folder)
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        problem = None if nearest.is_dir() else f"{quote(nearest)} is a file"
    except (OSError, ValueError) as error:
        problem = reason(error)
    if problem or not os.access(nearest, os.W_OK):
        raise InputError(
            f"clips {quote(folder)} cannot be written to ({problem or 'Permission denied'}); name another folder",
            "clips",
        )
    return folder


def clip_paths(track: Track, folder: Path, suffix: str, shots: Sequence[int] | None = None) -> list[Path]:
    """Every file that `write_clips` writes: these shots' clips, then the sound and the timeline."""
    stems = file_stems(track)
    digits = max(3, len(str(len(stems))))
    numbers = range(len(stems)) if shots is None else shots
    names = [f"{number + 1:0{digits}}-{stems[number]}{suffix.lower()}" for number in numbers]
    return [folder / name for name in (*names, _SOUND, _TIMELINE)]


def write_clips(
    reel: "Reel", pieces: Sequence["Piece"], folder: Path, tags: Callable[[int], str | None], keep: Sequence[Path] = ()
) -> None:
    """From decoded pieces. `tags` gives those of a shot's clip.

    Clips that an earlier timeline here listed, and this one does not, are removed unless they are in `keep`.
    """
    by_shot = {shot: list(group) for shot, group in groupby(pieces, lambda piece: piece.shot)}
    *clips, sound, timeline = clip_paths(reel.track, folder, reel.suffix, list(by_shot))
    with explaining_failure(folder):
        folder.mkdir(parents=True, exist_ok=True)
    earlier = _listed_clips(timeline)
    for clip, (shot, own) in zip(clips, by_shot.items(), strict=True):
        reel.write(clip, own, tags(shot))
    reel.write_sound(sound, pieces)
    text = _timeline(reel.track, dict(zip(by_shot, clips, strict=True)), folder.name)
    partial = partial_beside(timeline, os.urandom(8))
    with explaining_failure(timeline), publishing(timeline, partial):
        partial.write_text(text, encoding="utf-8")
    kept = {path.resolve() for path in (*clips, *keep, *media_of(reel.track))}
    for path in earlier:
        if path.resolve() not in kept:
            with suppress(OSError):
                path.unlink()


def _timeline(track: Track, clips: dict[int, Path], name: str) -> str:
    """Files are named relative to the timeline, so the folder can be moved."""
    from opentimelineio import adapters, opentime, schema

    def clip(title: str, file: str, frames: int) -> schema.Clip:
        rate = float(track.fps)
        whole = opentime.TimeRange(opentime.RationalTime(0, rate), opentime.RationalTime(frames, rate))
        return schema.Clip(title, schema.ExternalReference(file, whole), whole)

    picture = schema.Track("Picture", kind=schema.TrackKind.Video)
    total = 0
    for number, path in clips.items():
        shot = track.shots[number]
        picture.append(clip(shot.name or f"Shot {number + 1}", path.name, shot.end - shot.start))
        total += shot.end - shot.start
    sound = schema.Track("Sound", [clip("Sound", _SOUND, total)], kind=schema.TrackKind.Audio)
    timeline = schema.Timeline(name, [picture, sound], opentime.RationalTime(0, float(track.fps)))
    timeline.metadata["ltxchain"] = {"clips": [path.name for path in clips.values()]}
    return str(adapters.write_to_string(timeline))


def _listed_clips(timeline: Path) -> list[Path]:
    try:
        names = json.loads(timeline.read_bytes())["metadata"]["ltxchain"]["clips"]
        return [timeline.with_name(name) for name in names if _CLIP.fullmatch(name)]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):  # There is none, or it is someone else's.
        return []
