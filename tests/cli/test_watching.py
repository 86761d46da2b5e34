"""`render --watch`. The clock is replaced: each time that the watch has nothing to do, the next edit is made."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from ltxchain.cli import reporting, watching
from ltxchain.pipeline import pipeline
from tests.support.media_files import write_image
from tests.support.outputs import BLUE, RED, SMALL

pytestmark = pytest.mark.usefixtures("two_steps")

_IDLE_POLLS = 25  # more than a script with mistakes waits before it is read again


@pytest.fixture
def watch(run, monkeypatch):
    def watch(*edits):
        def polls():
            for edit in edits:
                yield from range(_IDLE_POLLS)
                edit()
            yield from range(_IDLE_POLLS)
            raise KeyboardInterrupt

        clock = polls()
        monkeypatch.setattr(watching, "time", SimpleNamespace(sleep=lambda _: next(clock)))
        return run("render", "film.json", "-o", "film.mp4", "--model", "demo", "--watch")

    return watch


@pytest.fixture
def save(tmp_path):
    def save(prompt=RED, **keys):
        """As many editors do: a new file takes the old one's name."""
        (tmp_path / "new").write_text(json.dumps({**SMALL, "shots": [{"prompt": prompt, "frames": 9, **keys}]}))
        (tmp_path / "new").replace(tmp_path / "film.json")

    return save


@pytest.mark.slow
def test_each_save_renders_once_with_one_model_and_a_mistake_ends_nothing(watch, save, tmp_path, monkeypatch):
    opened = []
    real = pipeline.open_model
    monkeypatch.setattr(pipeline, "open_model", lambda *given: opened.append(given) or real(*given))

    def draw(grey):
        write_image(tmp_path / "a.png", np.full((64, 64, 3), grey, np.uint8))

    save()
    status, out, err = watch(
        lambda: save(sede=1), lambda: save(), lambda: save(image="a.png"), lambda: draw(0), lambda: draw(200)
    )
    assert status == 130 and len(opened) == 1
    assert ["reused" in line for line in out.splitlines() if "film.mp4" in line] == [False, True, False, False]
    errors = [line for line in err.splitlines() if line.startswith("error")]
    assert len(errors) == 2 and "sede" in errors[0] and "a.png" in errors[1]


def test_a_save_during_a_render_is_not_missed(watch, save, monkeypatch):
    rendered = []

    def render(venue, requests, *_, **__):
        rendered.append(requests[0].track.shots[0].prompt)
        if len(rendered) == 1:
            save(BLUE)

    monkeypatch.setattr(reporting, "render_and_report", render)
    save()
    assert watch()[0] == 130 and rendered == [RED, BLUE]


def test_a_script_that_is_not_there_is_refused(watch):
    status, _, err = watch()
    assert status == 2 and "film.json" in err
