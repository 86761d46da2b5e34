"""Takes of several shots, and their sheets."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ltxchain import InputError, LtxchainError, Track
from ltxchain.media.sheet import takes_sheet
from ltxchain.pipeline import phases
from ltxchain.pipeline.takes import shots_to_take
from tests.support.outputs import BLUE, RED, SMALL

pytestmark = pytest.mark.usefixtures("two_steps")

SHOTS = [{"name": "red", "prompt": RED, "frames": 9}, {"name": "blue", "prompt": BLUE, "frames": 9, "join": "cut"}]
TRACK = Track(**SMALL, shots=SHOTS)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names(folder):
    return sorted(path.name for path in Path(folder).glob("[!.]*") if path.is_file())


def test_every_shot_gets_takes_and_a_sheet_that_begins_with_the_films_own(demo):
    demo.render(TRACK, "film.mkv", work="w", progress=False)
    said = []
    takes = demo.takes(TRACK, "t", shot="all", n=1, work="w", format="mkv", progress=lambda text, *_: said.append(text))
    assert names("t") == ["blue-seed-3.mkv", "blue-takes.png", "red-seed-2.mkv", "red-takes.png"]
    assert (list(takes.of_shot(1)), list(takes.of_shot(2)), takes.sheet.name) == ([2], [3], "red-takes.png")
    assert [" 0 new chunk" in line for line in said if "new chunk" in line] == [True, False, True, False]

    in_film = demo.render(TRACK, "part.mkv", work="w", shots="blue", progress=False)
    expected = takes_sheet({"seed 1, in the film": in_film.path, "seed 3": takes.videos[3].path}, 9, 24)
    with Image.open(takes.sheets[2]) as sheet:
        assert np.array_equal(sheet, expected)

    chosen = TRACK.replace(shots=[SHOTS[0] | {"seed": 2}, SHOTS[1] | {"seed": 3}])
    assert all(chunk["reused"] for chunk in demo.render(chosen, "film.mkv", work="w", progress=False).chunks)


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.slow
def test_a_take_that_fails_costs_only_its_own_sheet_and_the_rest_is_kept(demo, monkeypatch):
    Path("t").mkdir()
    Path("t/red-in-film.mp4").write_text("mine")
    failing = demo.takes_request(TRACK, "t", shot=[1, 2], n=2)
    assert [request.take for request in failing.requests] == [0, 2, 3, 1, 4, 5]
    real = phases._denoise_window

    def fail_one(film, *more):
        if film.job.request.take == 5:
            raise LtxchainError("This take failed.")
        return real(film, *more)

    monkeypatch.setattr(phases, "_denoise_window", fail_one)
    with pytest.raises(LtxchainError, match="This take failed"):
        demo.takes(TRACK, "t", shot=[1, 2], n=2, progress=False)
    assert [name for name in names("t") if name.endswith(".png")] == ["red-takes.png"]
    assert Path("t/red-in-film.mp4").read_text() == "mine"
    assert next(iter(demo.takes_request(TRACK, "t", shot=2, n=2).shots[0].others)) == 4


def test_a_rejected_seed_stays_away_when_its_shot_is_renamed(demo):
    rejected = demo.takes(TRACK, "t", shot=1, n=1, progress=False).videos
    renamed = TRACK.replace(shots=[SHOTS[0] | {"name": "opening"}, SHOTS[1]])
    assert (list(rejected), list(demo.takes_request(renamed, "t", shot=1, n=1).shots[0].others)) == ([2], [3])


def test_only_generated_shots_have_takes():
    track = TRACK.replace(shots=[{"title": "Hello", "seconds": 1}, *SHOTS[1:]])
    assert shots_to_take(track, "all") == shots_to_take(track, "1-2") == [1]
    with pytest.raises(InputError, match="not generated"):
        shots_to_take(track, 1)


@pytest.mark.parametrize("mistake", [{"format": "avi"}, {"format": 3}, {"n": 0}, {"shot": "3"}, {"shot": []}])
def test_a_mistake_is_refused_before_the_folder_is_made(demo, mistake):
    with pytest.raises(InputError) as raised:
        demo.takes(TRACK, "t", **{"shot": 1} | mistake)
    assert [raised.value.argument] == list(mistake) and not Path("t").exists()
