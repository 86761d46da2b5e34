"""The subtitles of a file that holds some of a film's shots, end to end."""

from collections.abc import Iterable

from ltxchain.media.subtitles import cut_to
from ltxchain.media.timed_text import Cue, read_cues
from ltxchain.track.track import Track


def cues_of(track: Track, shots: Iterable[int]) -> list[Cue]:
    if not track.subtitles:
        return []
    stretches = [(track.shots[shot].start / track.fps, track.shots[shot].end / track.fps) for shot in shots]
    return cut_to(read_cues(track.subtitles), stretches)
