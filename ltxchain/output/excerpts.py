"""A script that renders a few of a film's shots to the same frames, and tells nothing of the rest."""

from collections.abc import Sequence
from dataclasses import replace

from ltxchain.chain.pieces import Piece
from ltxchain.chain.workload import Workload
from ltxchain.script.fields import Fields, as_table, plain
from ltxchain.script.schema import TABLES
from ltxchain.script.values import LATENT_FRAMES
from ltxchain.track.windows import keyframes_in, run_up_frames

_LEFT_OUT = "(left out)"


def excerpt(workload: Workload, pieces: Sequence[Piece]) -> tuple[Fields, list[int]]:
    """The script, and the numbers from 1 that the pieces' shots have in it.

    Where time matters, an empty shot stands for those that are left out: before a shot under a soundtrack, and after
    one whose run goes on.
    """
    track = workload.track
    shown = {piece.shot for piece in pieces}
    last_shown = {piece.run: piece.shot for piece in pieces}
    shots: list[object] = []
    keyframes: list[object] = []
    retakes: dict[tuple[int, int], object] = {}  # by their number, which gives their order, and their run
    numbers = []
    length = 0
    for number, places in workload.windows_behind(pieces).items():
        run = workload.runs[number]
        windows = [workload.window(place) for place in places]
        if (track.audio or track.mix) and run.frames.start > length:
            shots.append({"prompt": _LEFT_OUT, "frames": run.frames.start - length, "join": "cut"})
            length = run.frames.start
        shift = length - run.frames.start
        last = max(last_shown[number], *(window.shot for window in windows))
        for index in range(run.shots.start, last + 1):
            shots.append(as_table(track.shots[index], "shot", track.fps))
            if index in shown:
                numbers.append(len(shots))
        end = track.shots[last].end
        if end < run.frames.stop:
            shots.append({"prompt": _LEFT_OUT, "frames": run.frames.stop - end})
        # A keyframe just after a join moves that join.
        reach = min(end + LATENT_FRAMES + run_up_frames(track.fps), run.frames.stop)
        for keyframe in keyframes_in(track, range(run.frames.start, reach)):
            keyframes.append(as_table(replace(keyframe, frame=keyframe.frame + shift), "keyframe", track.fps))
        for index in {window.retake_number for window in windows if window.retake_number is not None}:
            retake = track.retakes[index]
            start, stop = max(retake.start, run.frames.start), min(retake.end, run.frames.stop)
            retakes[index, number] = as_table(
                replace(retake, start=start + shift, end=stop + shift), "retake", track.fps
            )
        length += len(run.frames)
    settings = {name: getattr(track, name) for name in TABLES["track"]} | {"scales": track.scales.given}
    tables = {"shots": shots, "keyframes": keyframes, "retakes": [retakes[key] for key in sorted(retakes)]}
    return plain(settings | tables), numbers
