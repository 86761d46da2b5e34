"""Warnings about a track that is valid, but is probably not what its maker meant."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

from ltxchain.base.quoting import quote
from ltxchain.media.fit import footage_misfits, image_misfits
from ltxchain.media.sound import sound_seconds
from ltxchain.media.timed_text import read_cues, timecode_offset
from ltxchain.media.voices import VOICE_SECONDS
from ltxchain.script.marks import shot_at
from ltxchain.script.parts import Retake
from ltxchain.script.transitions import skipped_frames
from ltxchain.script.values import MOST_WINDOW, shown_time
from ltxchain.track.casting import Caster
from ltxchain.track.names import describe_shot
from ltxchain.track.pinning import outgrown_takes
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
        _unseen_subtitles(track),
        _misfits(track, size),
        _hidden_shots(track),
        _idle_retakes(track, runs),
        _outgrown_takes(track),
        _jumps(track),
        _idle_skips(track),
        _idle_casting(track),
        _repeated_lines(track, runs),
        _long_voices(track),
    )
    for found in kinds:
        warnings += islice(found, _MOST_OF_A_KIND)
        if more := sum(1 for _ in found):
            warnings[-1] += f" ({more:,} more like this are not listed)"
    return warnings


def _unseen_shots(track: Track, runs: Sequence[Run]) -> Iterator[str]:
    seen = {window.shot for run in runs for window in run.windows}
    for index, shot in enumerate(track.shots):
        if shot.is_generated and index not in seen:
            yield (
                f"{describe_shot(track, index)} is too short for its prompt to have any effect: prompts change every "
                f"8 frames, and it has {shot.frames}; lengthen it, or remove it"
            )


def _sound_lengths(track: Track) -> Iterator[str]:
    last = track.shots[-1]
    if track.audio and (last.audio or not last.fits_sound):
        has_own_length = last.audio or last.footage
        remedy = "change the shots' lengths" if has_own_length else "leave out the last shot's length"
        yield from _mismatch("audio", track.audio, track, remedy)
    if track.mix:
        yield from _mismatch("mix", track.mix, track, "change the shots' lengths")
    for index, shot in enumerate(track.shots):
        if shot.audio and not shot.fits_sound:
            # A pause after a line is usual, and a line that is cut off is not.
            seconds = shot.frames / track.fps
            if shot.is_generated and shot.skip:
                seconds += shot.skip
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


def _unseen_subtitles(track: Track) -> Iterator[str]:
    if not track.subtitles:
        return
    cues, seconds = read_cues(track.subtitles), track.frames / track.fps
    named = f"subtitles {quote(track.subtitles.name)}"
    if hours := timecode_offset(cues, seconds):
        yield (
            f"{named} start at {hours // 3_600}:00:00, as an editor's timeline does, so none is shown; export them "
            "from a timeline that starts at 0"
        )
    elif late := sum(cue.start >= seconds for cue in cues):
        yield (
            f"{named} have {late:,} of their {len(cues):,} lines after the film ends, at {shown_time(seconds)}, and "
            "those are left out; check that they are timed from this film's start"
        )
    if empty := [cue for cue in cues if cue.end == cue.start]:
        yield (
            f"{named} have {len(empty):,} line(s) that do not end after they start, first at "
            f"{shown_time(empty[0].start)}, and those are left out; mend their times"
        )


def _misfits(track: Track, size: tuple[int, int]) -> Iterator[str]:
    images = [path for shot in track.shots for path in (shot.image, shot.still) if path]
    images += [keyframe.image for keyframe in track.keyframes]
    for image in dict.fromkeys(images):
        yield from image_misfits(image, size)
    clips = [path for shot in track.shots for path in (shot.video, shot.reference, shot.footage) if path]
    for clip in dict.fromkeys(clips):
        yield from footage_misfits(clip, size, track.fps)


def _hidden_shots(track: Track) -> Iterator[str]:
    starts = [shot.start for shot in track.shots]
    for number, retake in enumerate(track.retakes, 1):
        index = bisect_left(starts, retake.start)
        if retake.only or retake.anchor or index == len(starts):
            continue
        if track.shots[index].is_generated and track.shots[index].end <= retake.end:
            yield (
                f"retake {number} hides all of {describe_shot(track, index)}, which is then rendered twice; for "
                f"another take of the whole shot, change the shot's own seed (now {track.shots[index].seed})"
            )


def _idle_retakes(track: Track, runs: Sequence[Run]) -> Iterator[str]:
    used = {window.retake_number for run in runs for window in run.windows}
    first_of: dict[Retake, int] = {}
    for index, retake in enumerate(track.retakes):
        if index not in used:
            kept = "sound that is given" if retake.only == "sound" else "a start image"
            shot = retake.anchor.shot if retake.anchor else shot_at(track.shots, retake.start)
            if not track.shots[shot].is_generated:
                kept = "what is not generated"
            yield f"retake {index + 1} covers only {kept}, and changes nothing; lengthen it, or remove it"
        elif first_of.setdefault(retake, index) != index:
            yield f"retake {index + 1} repeats retake {first_of[retake] + 1}; for another try, give it another seed"


def _outgrown_takes(track: Track) -> Iterator[str]:
    for index in outgrown_takes(track):
        shot, take = track.shots[index], track.takes[index]
        pinned = shot.extent
        assert pinned and take
        has_moved = None not in (pinned.at, take.extent.at) and pinned.at != take.extent.at
        if has_moved:
            outcome = "has moved along the soundtrack and left its pinned take, so it gets a new one"
        elif pinned.head != take.extent.head:
            outcome = "no longer starts as its pinned take does, so it gets a new one"
        elif shot.audio and shot.fits_sound:
            continue  # Its line has been recorded again, which asks for a new take.
        else:
            outcome = "no longer ends as its pinned take does, so its last chunk or two are new"
        yield f"{describe_shot(track, index)} {outcome}; undo the edit to keep that take, or pin again to keep this one"


def _jumps(track: Track) -> Iterator[str]:
    for index, (before, take) in enumerate(pairwise(track.takes), 1):
        if before and take and track.shots[index].join == "continue" and (gap := take.offset - before.offset):
            cause = "skip" if track.shots[index].skip else "extent"
            yield (
                f"{describe_shot(track, index)} carries on from the shot before, but {gap} frames between them are "
                f"trimmed away, so the picture jumps; for a seamless join, remove its {cause}, which renders it again"
            )


def _idle_skips(track: Track) -> Iterator[str]:
    for index, (shot, take) in enumerate(zip(track.shots, track.takes, strict=True)):
        if take and skipped_frames(shot, track.fps) > max(shot.start + take.offset - take.origin, 0):
            yield (
                f"the skip of {describe_shot(track, index)} has no effect, since its take stays in step with the "
                "soundtrack; to drop its first frames, lengthen the shot before, and shorten this one"
            )


def _idle_casting(track: Track) -> Iterator[str]:
    caster = Caster(track)
    for index, shot in enumerate(track.shots):
        wanted, used = caster.wanted(shot), caster.cast(shot)[1]
        if wanted.speaker and not used.speaker:
            yield (
                f"the voice of {quote(wanted.speaker.name)} plays no part in {describe_shot(track, index)}, whose "
                f"sound is given by audio {quote((shot.audio or track.audio or Path()).name)}; set speaker = 'none'"
            )
        if (wanted.sheet, wanted.pictured) != (used.sheet, used.pictured):
            yield f"{describe_shot(track, index)} follows its reference video, so its sheet of images plays no part"
    if not track.cast and any(shot.speaker for shot in track.shots):
        yield "speaker plays no part, since the script has no cast; add a member with that name and a voice"


def _repeated_lines(track: Track, runs: Sequence[Run]) -> Iterator[str]:
    chunks = Counter((each.shot, each.retake_number) for run in runs for each in run.windows if each.casting.speaker)
    for (index, retake), count in chunks.items():
        if count > 1 and retake is not None:
            yield (
                f"retake {retake + 1} has a voice and {count} chunks in {describe_shot(track, index)}, and each may "
                "say its line again; shorten it, or change the shot's seed"
            )
        elif count > 1:
            remedy = "remove its window" if track.shots[index].window else f"keep it to {MOST_WINDOW} frames"
            yield (
                f"{describe_shot(track, index)} has a voice and {count} chunks, and each may say its line again; "
                f"{remedy}, or split it into shots"
            )


def _long_voices(track: Track) -> Iterator[str]:
    for voice in dict.fromkeys(member.voice for member in track.cast if member.voice):
        if sound_seconds(voice, limit=VOICE_SECONDS + 1) > VOICE_SECONDS + 1:
            yield f"only the first {VOICE_SECONDS} s of voice {quote(voice.name)} are used; about 5 s of speech is best"
