"""A request is plain data."""

import json
from pathlib import Path

from ltxchain import Track
from ltxchain.request import Request
from tests.support.checkpoints import DATA


def test_a_request_goes_to_json_and_back():
    track = Track.read(DATA / "format-1/film.toml")
    request = Request.of(track, "a.mp4", work="w", clips="edit", shots="2", draft=True, tags=False, take=5)
    again = Request.from_dict(json.loads(json.dumps(request.to_dict())))
    assert again == request
    assert (again.shots, again.clips, again.track.script) == ((1,), Path("edit"), track.script)


def test_making_a_request_makes_no_folder_and_keeps_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request = Request.of(Track(shots=[{"prompt": "A pier"}]), "out/a.mp4", preview="previews")
    assert (request.work_folder, request.preview) == (Path("out/a.mp4.work"), Path("previews"))
    assert list(tmp_path.iterdir()) == []
