"""Warnings about a track that is valid, but is probably not what its maker meant."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from pathlib import Path

from ltxchain.base.quoting import quote
from ltxchain.media.fit import footage_misfits, image_misfits
from ltxchain.media.sound import sound_seconds
from ltxchain.script.parts import Retake
from ltxchain.script.values import shown_time
from ltxchain.track.names import describe_shot
from ltxchain.track.track import Track
from ltxchain.track.windows import Run

_MOST_OF_A_KIND = 10
# A sound may differ from its picture by this many seconds, or by this share of the picture's length, with no warning.
_SLACK_SECONDS = Fraction(1)
_SLACK_SHARE = Fraction(1, 4)


def advice(track: Track, runs: Sequence[Run], size: tuple[int, int]) -> list[str]:
    """`size` is the film's, which the track may leave to the model."""
    warnings: list[str] = []
    kinds = (
        _unseen_shots(track, runs),
        _sound_lengths(track),
        _misfits(track, size),
        _hidden_shots(track),
        _idle_retakes(track, runs),
    )
    for found in kinds:
        warnings += islice(found, _MOST_OF_A_KIND)
        if more := sum(1 for _ in found):
            warnings[-1] += f" ({more:,} more like this are not listed)"
    return warnings


def _unseen_shots(track: Track, runs: Sequence[Run]) -> Iterator[str]:
    seen = {window.shot for run in runs for window in run.windows}
    for index, shot in enumerate(track.shots):
        if index not in seen:
            yield (
                f"{describe_shot(track, index)} is too short for its prompt to have any effect: prompts change every "
                f"8 frames, and it has {shot.end - shot.start}; lengthen it, or remove it"
            )


def _sound_lengths(track: Track) -> Iterator[str]:
    last = track.shots[-1]
    if track.audio and (last.audio or not last.fits_sound):
        yield from _mismatch("audio", track.audio, track, "leave out the last shot's length")
    if track.mix:
        yield from _mismatch("mix", track.mix, track, "change the shots' lengths")
    for index, shot in enumerate(track.shots):
        if shot.audio and not shot.fits_sound:
            # A pause after a line is usual, and a line that is cut off is not.
            seconds = (shot.end - shot.start) / track.fps
            if sound_seconds(shot.audio, limit=seconds + 1) > seconds + Fraction(1, 4):
                yield (
                    f"audio {quote(shot.audio.name)} is cut off where {describe_shot(track, index)} ends, after "
                    f"{shown_time(seconds)}; leave out the shot's length to hear all of it"
                )


def _mismatch(key: str, sound: Path, track: Track, remedy: str) -> Iterator[str]:
    seconds = track.frames / track.fps
    slack = max(_SLACK_SECONDS, seconds * _SLACK_SHARE)
    length = sound_seconds(sound, limit=seconds + slack)
    if length > seconds + slack:
        problem = f"is much longer than the track, and is cut off at {shown_time(seconds)}"
    elif length < seconds - 1 / track.fps:
        problem = f"lasts {shown_time(length)} of the track's {shown_time(seconds)}, and silence follows it"
    else:
        return
    yield f"{key} {quote(sound.name)} {problem}; to make them end together, {remedy}"


def _misfits(track: Track, size: tuple[int, int]) -> Iterator[str]:
    images = [shot.image for shot in track.shots if shot.image] + [keyframe.image for keyframe in track.keyframes]
    for image in dict.fromkeys(images):
        yield from image_misfits(image, size)
    for clip in dict.fromkeys(path for shot in track.shots for path in (shot.video, shot.reference) if path):
        yield from footage_misfits(clip, size, track.fps)


def _hidden_shots(track: Track) -> Iterator[str]:
    starts = [shot.start for shot in track.shots]
    for number, retake in enumerate(track.retakes, 1):
        index = bisect_left(starts, retake.start)
        if index < len(starts) and track.shots[index].end <= retake.end:
            yield (
                f"retake {number} hides all of {describe_shot(track, index)}, which is then rendered twice; for "
                f"another take of the whole shot, change the shot's own seed (now {track.shots[index].seed})"
            )


def _idle_retakes(track: Track, runs: Sequence[Run]) -> Iterator[str]:
    used = {window.retake_number for run in runs for window in run.windows}
    first_of: dict[Retake, int] = {}
    for index, retake in enumerate(track.retakes):
        if index not in used:
            yield f"retake {index + 1} covers only a start image, and changes nothing; lengthen it, or remove it"
        elif first_of.setdefault(retake, index) != index:
            yield f"retake {index + 1} repeats retake {first_of[retake] + 1}; for another try, give it another seed"
