"""The studio's own HTTP API: what it guards, and how it starts and stops."""

import os
import signal
import subprocess
import sys

import httpx
import pytest

from ltxchain import InputError
from ltxchain.options import Options
from ltxchain.studio.serving import opened_studio
from tests.support.media_files import flat, write_image
from tests.support.outputs import RED
from tests.support.servers import PATIENCE, TOKEN, film
from tests.support.studios import SCRIPT, state_when

pytestmark = pytest.mark.slow


def test_only_the_page_itself_needs_no_token(open_studio):
    studio = open_studio()
    with httpx.Client(base_url=studio.url, trust_env=False, verify=False) as stranger:
        assert "default-src 'self'" in stranger.get("/").headers["content-security-policy"]
        assert stranger.get("/api/state").status_code == 401
        assert stranger.get("/api/state", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 401
        stranger.cookies = studio.http.post("/api/session").cookies
        assert stranger.get("/api/state").status_code == 200
        assert stranger.post("/api/edits", json={"do": "undo", "id": "1"}).status_code == 401
    assert studio.http.get("/api/state", headers={"Origin": "http://elsewhere.example"}).status_code == 403


def test_the_page_reaches_only_the_scripts_folder_and_the_media_that_it_names(open_studio, tmp_path, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    named, private = (write_image(elsewhere / name, flat((9, 9, 9))) for name in ("named.png", "private.png"))
    (tmp_path / "link.png").symlink_to(private)
    studio = open_studio(text := SCRIPT + f"image = '{named}'\n")
    script = studio.state["script"]
    assert studio.http.get(script["media"][str(named)] + "/picture").headers["content-type"] == "image/jpeg"

    place = {"table": "shot", "row": script["shots"][0]["id"], "key": "image"}
    for name in (str(private), os.path.relpath(private, tmp_path), "link.png"):
        assert studio.edit("set", **place, value=name).status_code == 403
    assert studio.edit("set", table="track", key="lora", value="a.safetensors").status_code == 400
    assert studio.http.get("/api/files/film.toml").status_code == 404
    assert studio.script.read_text() == text
    assert studio.edit("set", **place, value=str(named)).status_code == 200


def test_an_upload_is_checked_and_replaces_nothing(open_studio, tmp_path, tmp_path_factory):
    studio = open_studio()
    first, second = (write_image(tmp_path / f"{n}.png", flat((n, n, n))).read_bytes() for n in (1, 2))
    answers = [studio.http.put("/api/media?name=../a.png", content=data) for data in (first, second, first, b"words")]
    assert [answer.json().get("name") for answer in answers] == ["media/a.png", "media/a-2.png", "media/a.png", None]
    assert "is not a picture, a sound or a video" in answers[-1].json()["error"]["message"]
    assert sorted(path.name for path in (tmp_path / "media").iterdir()) == ["a-2.png", "a.png"]
    assert not any((tmp_path / "film.studio/films").iterdir())

    (tmp_path / "media").rename(elsewhere := tmp_path_factory.mktemp("elsewhere") / "media")
    (tmp_path / "media").symlink_to(elsewhere)
    assert studio.http.put("/api/media?name=b.png", content=first).status_code == 403
    assert not (elsewhere / "b.png").exists()


def test_what_cannot_be_opened_is_refused_before_any_model_is(open_studio, tmp_path):
    open_studio()
    (tmp_path / "mine.studio").mkdir()
    (tmp_path / "mine.studio/notes.txt").touch()
    refusals = {
        "film.toml": "open in another studio",
        "film.csv": "must end in .toml",
        "no/film.toml": "folder that does not exist",
        "mine.toml": "did not write",
    }
    for name, words in refusals.items():
        with pytest.raises(InputError, match=words), opened_studio(tmp_path / name, Options(), None, None, 0):
            pass


def test_a_shot_that_a_text_editor_removes_and_puts_back_has_its_picture_again(open_studio):
    studio = open_studio()
    studio.render()
    for text, pictures in ((SCRIPT.rpartition("[[shot]]")[0], 2), (SCRIPT.replace(RED, "Fog"), 3), (SCRIPT, 3)):
        assert len(studio.save(text)["reel"]["pictures"]) == pictures


def test_a_delivery_replaces_no_footage_and_each_has_its_own_address(open_studio, tmp_path):
    studio = open_studio(text := SCRIPT.partition('[[shot]]\nname = "green"')[0])
    (first,) = studio.render("deliver")["delivered"]
    footage = (tmp_path / "film.mp4").read_bytes()
    state = studio.save(text + '[[shot]]\nfootage = "film.mp4"\n')
    assert first["mark"] != state["timeline"]["mark"]
    second, third = (studio.render("deliver")["delivered"][0] for _ in range(2))
    assert (second["name"], third["name"], third["mark"]) == ("film-2.mp4", "film-2.mp4", state["timeline"]["mark"])
    assert [studio.http.get(each["file"]).status_code for each in (second, third)] == [404, 200]
    assert (tmp_path / "film.mp4").read_bytes() == footage


def test_a_job_is_collected_by_the_next_studio(open_studio, server):
    ahead = server.submit(film(frames=72_000))  # so that the first studio cannot see its job end
    studio = open_studio()
    studio.http.post("/api/jobs", json={"kind": "draft"}).raise_for_status()
    studio.stop()
    studio.start()
    server.post(f"/v1/jobs/{ahead['id']}/cancel")
    studio.until(lambda state: state["reel"]["state"] == "draft")


def test_the_command_has_a_server_of_its_own_which_shares_renders_work_folder(tmp_path, demo):
    script = tmp_path / "film.toml"
    script.write_text(f'model = "demo"\nsize = "64x64"\n[[shot]]\nprompt = "{RED}"\nframes = 9\n')
    command = [sys.executable, "-m", "ltxchain", "studio", script, "--device=cpu", "--no-browser", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, token = process.stdout.readline().split()[-1].split("#token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False) as http:
                http.post("/api/jobs", json={"kind": "draft"}).raise_for_status()
                state_when(http, lambda state: state["reel"]["state"] == "draft" and not state["jobs"])
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
    assert demo.plan(script, output=tmp_path / "film.mp4").shots[0]["state"] == "draft"
