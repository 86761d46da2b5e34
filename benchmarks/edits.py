"""The arithmetic of ten typical edits to a 3-minute film of 30 shots, and of previews, against rendering afresh.

The same film with handles then gets a trim, a moved cut, a dissolve and a title.

Which chunks and frames are new depends on what a work folder holds, so a tiny model with the real decoder's depth
renders the film and every edit, one after another. What the product then finds to be new is counted at the real size.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.shapes import REAL, TINY
from ltxchain import Pipeline, Track
from ltxchain.chain.workload import Workload
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.options import Options
from ltxchain.track.pinning import pins_for

_STAND_IN = replace(TINY, name="tiny, with the real decoder's depth", codec_layers=REAL.codec_layers)
_SECONDS = 4, 6, 8, 5, 7  # of the shots, over and over
_REAL_SIZE = "960x960"
_HANDLES = 0.5  # seconds

Fields = dict[str, Any]


def run(bench: Bench) -> Iterator[Figures]:
    real = Checkpoint(Options(str(bench.headers(REAL))))
    count = 5 if bench.rehearsal else 30
    scale = 1 / 8 if bench.rehearsal else 1  # of every length
    shots = [_shot(number, _SECONDS[number % len(_SECONDS)] * scale) for number in range(count)]
    film: Fields = {"shots": [dict(shot) for shot in shots], "keyframes": [], "retakes": []}
    whole = Workload(Track(**film, size=_REAL_SIZE), real)
    yield {"counted_at": _REAL_SIZE, "shots": count, "seconds": sum(shot["seconds"] for shot in shots)}

    with tempfile.TemporaryDirectory(dir=bench.folder) as name, bench.load(_STAND_IN) as pipe:
        folder = Path(name)
        first = _render(pipe, real, film, folder)
        yield {"fresh": first}
        # Each preview is one piece of the first stage, decoded by itself.
        previewed = sum(whole.reach.frames_decoded(whole.runs, piece.layers) for piece in whole.pieces)
        yield {
            "previews_over_fresh": whole.decoder.operations(previewed, whole.geometry.grids[0])
            / 1e12
            / first["fresh_teraflops"]
        }

        rows = {}
        for what, edit in _edits(folder, scale).items():
            edit(film)
            rows[what] = _render(pipe, real, film, folder)
            spent, afresh = (sum(row[key] for row in rows.values()) for key in ("teraflops", "fresh_teraflops"))
            yield {"edits": rows, "edits_over_fresh": spent / afresh}

        film = _pinned({"shots": shots, "handles": _HANDLES * scale})
        handled = _render(pipe, real, film, folder)
        yield {"handles_over_fresh": handled["fresh_teraflops"] / first["fresh_teraflops"] - 1}
        cuts = {}
        for what, cut in _cuts(scale).items():
            touched = cut(film["shots"])
            takes = Track(**film).takes
            frames = sum(len(take.frames) for index in touched if (take := takes[index]))
            cuts[what] = _render(pipe, real, film, folder) | {"frames_of_touched_takes": frames}
            yield {"cuts": cuts}


def _shot(number: int, seconds: float) -> Fields:
    """Pinned, with a cut before it. Its prompt is in the stand-in's own words."""
    return {"name": f"take{number}", "prompt": f"word{number}", "seed": number, "seconds": seconds, "join": "cut"}


def _edits(folder: Path, scale: float) -> dict[str, Callable[[Fields], object]]:
    pose = folder / "pose.png"
    Image.radial_gradient("L").convert("RGB").save(pose)

    def change(film: Fields, share: float, **keys: object) -> None:
        at(film, share).update(keys)

    def at(film: Fields, share: float) -> Fields:
        """The shot that far through the film."""
        shot: Fields = film["shots"][int(share * len(film["shots"]))]
        return shot

    def swap(film: Fields) -> None:
        shots = film["shots"]
        shots[1], shots[-2] = shots[-2], shots[1]

    return {
        "reword a shot": lambda film: change(film, 0.25, prompt="word40"),
        "try another seed": lambda film: change(film, 0.45, seed=41),
        "insert a shot": lambda film: film["shots"].insert(2, _shot(42, 6 * scale)),
        "delete a shot": lambda film: film["shots"].remove(at(film, 0.7)),
        "swap two shots": swap,
        "lengthen a shot": lambda film: change(film, 0.55, seconds=at(film, 0.55)["seconds"] + 3 * scale),
        "shorten a shot": lambda film: change(film, 0.85, seconds=at(film, 0.85)["seconds"] - 2 * scale),
        "end a shot on a keyframe": lambda film: film["keyframes"].append(
            {"shot": at(film, 0.35)["name"], "at": "end", "image": pose}
        ),
        "retake two seconds": lambda film: film["retakes"].append(
            {"shot": at(film, 0.65)["name"], "start": 1 * scale, "end": 3 * scale, "seed": 43}
        ),
        "add a closing shot": lambda film: film["shots"].append(_shot(44, 6 * scale)),
    }


def _pinned(film: Fields) -> Fields:
    pins = pins_for(Track(**film), None)
    return film | {"shots": [shot | pins[index] for index, shot in enumerate(film["shots"])]}


def _cuts(scale: float) -> dict[str, Callable[[list[Fields]], list[int]]]:
    """Each changes the shots, and gives the indexes of those that it touches."""

    def trim(shots: list[Fields]) -> list[int]:
        shots[1].update(skip=1 * scale, seconds=shots[1]["seconds"] - 2 * scale)
        return [1]

    def move_cut(shots: list[Fields]) -> list[int]:
        earlier = scale / 3
        shots[2].update(seconds=shots[2]["seconds"] - earlier)
        shots[3].update(seconds=shots[3]["seconds"] + earlier, skip=-earlier)
        return [2, 3]

    def dissolve(shots: list[Fields]) -> list[int]:
        shots[1].update(join="dissolve", transition=2 * _HANDLES * scale)
        return [0, 1]

    def title(shots: list[Fields]) -> list[int]:
        shots.insert(0, {"title": "The Keeper", "seconds": 2 * scale})
        return [0]

    return {"trim a shot": trim, "move a cut": move_cut, "add a dissolve": dissolve, "add a title": title}


def _render(pipe: Pipeline, real: Checkpoint, film: Fields, folder: Path) -> Figures:
    """What the stand-in did for the film as it is now, and what all of it takes, at the real size."""
    with ours.fewer_steps(1):
        video = pipe.render(Track(**film, size="64x64"), folder / "film.mp4", progress=False)
    workload = Workload(Track(**film, size=_REAL_SIZE), real)
    windows = [window for _, window in workload.wanted_windows()]
    denoised = sum(
        workload.operations(window, stage)
        for window, chunk in zip(windows, video.chunks, strict=True)
        for stage in workload.stages[chunk["reused_stages"] :]
    )
    return {
        "new_chunks": sum(not chunk["reused"] for chunk in video.chunks),
        "decoded_frames": video.decoded_frames,
        "teraflops": (denoised + workload.decode_operations(video.decoded_frames)) / 1e12,
        "fresh_teraflops": (workload.film_operations + workload.stream_operations(workload.streams)) / 1e12,
    }
