"""Whole films through the API, as a client with no Python would ask for them."""

import io
import json
from dataclasses import fields

import numpy as np
import pytest
from PIL import Image

import ltxchain
from ltxchain.media.frames import read_frames
from ltxchain.media.sound import read_sound
from ltxchain.request import Request
from ltxchain.server.shapes import Film
from tests.support import media_files
from tests.support.outputs import BLUE, GREEN, RED, SMALL
from tests.support.servers import LONG, film, sha256

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("two_steps")]

SCRIPT = f"""size = "64x64"
window = 25
overlap = 9
audio = "sound/song.wav"

[[shot]]  # the opening
prompt = "{RED}"
Image = "first.png"
frames = 17

[[shot]]
prompt = "{BLUE}"
join = "cut"
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "sound").mkdir()
    media_files.write_sound(tmp_path / "sound/song.wav", media_files.tone(440, 1.25))
    media_files.write_image(tmp_path / "first.png", media_files.quadrants((64, 64)))
    (tmp_path / "film.toml").write_text(SCRIPT)
    return tmp_path / "film.toml"


def sent(server, script, **asked):
    """The script as a film, with its media uploaded as the server asks for them."""
    body = {"text": script.read_text(), "script": {"name": str(script)}, "files": {}}
    while (answer := server.http.post("/v1/check", json=body)).status_code == 409:
        for missing in answer.json()["missing"]:
            path = script.parent / missing["name"]
            if missing["sha256"]:
                server.upload(path.read_bytes())
            body["files"][missing["name"]] = sha256(path.read_bytes()) if path.exists() else None
    return body | asked


def reused(result):
    return [chunk["reused"] for chunk in result["video"]["chunks"]]


def test_a_film_can_ask_for_all_that_a_request_can():
    assert {field.name for field in fields(Request)} <= Film.model_fields.keys()


def test_the_film_its_frames_sound_and_sheet_equal_a_local_renders(server, demo, script, tmp_path):
    local = demo.render(script, tmp_path / "local.mkv", progress=False)
    (result,) = server.render(sent(server, script, output={"name": "C:\\films\\film.mkv"}))
    (file,) = result["files"]
    assert (file["name"], result["video"]["path"]) == ("film.mkv", "C:\\films\\film.mkv")
    remote = server.download(file, tmp_path / "remote.mkv")
    assert remote.read_bytes() == local.path.read_bytes()

    def picture(answer):
        return np.asarray(Image.open(io.BytesIO(answer.content)))

    kept = {"sha256": file["sha256"], "video": result["video"]}
    assert np.array_equal(picture(server.http.get(f"/v1/files/{file['sha256']}/frames/20")), local.read_frames()[20])
    assert picture(server.http.get(f"/v1/files/{file['sha256']}/frames/0?width=16&format=jpeg")).shape == (16, 16, 3)
    assert np.array_equal(picture(server.http.post("/v1/sheets", json=kept)), np.asarray(local.sheet()))
    (tmp_path / "part.wav").write_bytes(server.http.post("/v1/sounds", json=kept | {"start": 3, "stop": 9}).content)
    heard = np.concatenate(list(read_sound(tmp_path / "part.wav", local.sample_rate)), axis=1)
    assert np.array_equal(heard, local.read_sound(3, 9))
    assert server.get(f"/v1/files/{file['sha256']}/info") == ltxchain.info(local.path).to_dict()
    assert len(result["scripts"]) == 2

    assert "no frame 99" in server.http.get(f"/v1/files/{file['sha256']}/frames/99").json()["error"]["message"]
    assert server.refused("/v1/sheets", kept | {"video": result["video"] | {"shots": [1]}})["argument"] == "video"


def test_an_edit_is_priced_and_rendered_from_the_work_folder_with_no_weight_read_again(server):
    server.render(film(RED, GREEN, work="edits"))
    edited = film(RED, BLUE, work="edits")
    assert [shot["new"] for shot in server.post("/v1/plan", edited)["shots"]] == [0, 1]
    job = server.submit(edited)
    labels = {event["label"] for event in server.events(job) if event["event"] == "step"}
    assert "Denoising" in labels and not any("Loading" in label for label in labels)
    assert reused(server.ended(job)["results"][0]) == [True, False]
    assert next(row for row in server.get("/v1/work")["data"] if row["name"] == "edits")["bytes"] > 0
    assert server.http.delete("/v1/work/edits").status_code == 200
    assert [shot["new"] for shot in server.post("/v1/plan", edited)["shots"]] == [1, 1]


def test_one_shot_leaves_no_work_behind_unless_a_draft_did(server):
    before = set((server.root / "work").iterdir())
    shot = {"one_shot": {"prompt": RED, "frames": 9, **SMALL}}
    assert server.render(shot)[0]["video"]["work_bytes"] == 0
    assert set((server.root / "work").iterdir()) == before and not any((server.root / "scratch").iterdir())
    named = shot | {"output": {"name": "shot.mp4"}, "keep_work": False}
    server.render(named | {"draft": True})
    assert server.render(named)[0]["video"]["chunks"][0]["reused_stages"] == 1


def test_previews_arrive_before_the_film_and_clips_keep_their_names(server, tmp_path):
    asked = film(RED, GREEN, output="clips.mp4", preview=True, clips=True)
    events = list(server.events(server.submit(asked)))
    names = [event["event"] for event in events if event["event"] != "step"]
    assert names == ["queued", "running", "started", "preview", "preview", "finished", "ended"]
    preview = next(event for event in events if event["event"] == "preview")
    assert read_frames(server.download(preview["file"], tmp_path / "preview.mp4")).shape == (9, 32, 32, 3)
    clips = [file["name"] for file in events[-2]["files"] if file["role"] == "clip"]
    assert len(clips) == 4 and clips[2:] == ["sound.wav", "timeline.otio"]

    longer = film(BLUE, RED, GREEN, output="clips.mp4", clips=True)
    (result,) = server.render(longer)
    timeline = json.loads(server.http.get(result["files"][-1]["url"]).content)
    shown = [clip["media_references"]["DEFAULT_MEDIA"] for clip in timeline["tracks"]["children"][0]["children"]]
    assert [media["target_url"] for media in shown[1:3]] == clips[:2]


def test_events_go_on_from_the_last_one_seen_and_the_log_has_the_same(server):
    job = server.submit(film(output="events.mp4"))
    server.ended(job)
    events = list(server.events(job))
    assert list(server.events(job, **{"Last-Event-ID": str(events[2]["id"])})) == events[3:]
    assert server.get(f"/v1/jobs/{job['id']}/log", after=events[2]["id"], wait=60)["events"] == events[3:]
    assert server.get(f"/v1/jobs/{job['id']}/log", after=events[-1]["id"]) == {"events": [], "status": "completed"}


def test_jobs_wait_in_order_are_found_again_and_can_be_cancelled(server):
    long = film(frames=LONG, output="long.mp4", work="long")
    first, second, third = map(server.submit, (long, film(output="second.mp4"), film(output="third.mp4")))
    server.wait_for(first, "started")
    assert [job["place"] for job in server.get("/v1/jobs", limit=3)["data"]] == [2, 1, None]
    again = server.submit(long)
    assert (again["id"], again["attached"], first["attached"]) == (first["id"], True, False)

    assert server.post("/v1/plan", {"one_shot": {"frames": 9, **SMALL}})["frames"] == 9
    assert server.http.delete("/v1/work/long").status_code == 409
    assert server.post(f"/v1/jobs/{second['id']}/cancel")["status"] == "cancelled"
    assert server.get(f"/v1/jobs/{third['id']}")["place"] == 1
    assert server.get(f"/v1/jobs/{first['id']}")["status"] == "running"

    workers = server.workers()
    server.post(f"/v1/jobs/{first['id']}/cancel")
    assert (server.ended(first)["status"], server.ended(third)["status"]) == ("cancelled", "completed")
    assert server.workers() == workers
    assert server.submit(film(output="third.mp4"))["id"] == third["id"]
    server.post(f"/v1/jobs/{third['id']}/collected")
    assert reused(server.render(film(output="third.mp4"))[0]) == [True]


def test_a_batch_is_checked_first_and_each_film_has_its_result(server):
    jobs = server.get("/v1/jobs")["data"]
    wrong = film(output="b.mp4", shots=9)
    assert server.refused("/v1/jobs", {"films": [film(output="a.mp4"), wrong]})["argument"] == "shots"
    assert (
        "'a.mp4' would be written by two"
        in server.refused("/v1/jobs", {"films": [film(output="a.mp4")] * 2})["message"]
    )
    assert [job["id"] for job in server.get("/v1/jobs")["data"]] == [job["id"] for job in jobs]
    results = server.render(film(RED, output="a.mp4"), film(BLUE, output="b.gif"))
    assert [(result["film"], result["files"][0]["name"]) for result in results] == [(0, "a.mp4"), (1, "b.gif")]


def test_what_only_the_model_can_refuse_fails_the_job_with_the_local_error(server, demo):
    asked = film(RED, "ball " * 2000)
    with pytest.raises(ltxchain.InputError) as local:
        demo.plan(ltxchain.Track(**asked["track"]))
    job = server.ended(server.submit(asked))
    assert (job["status"], job["error"]["message"]) == ("failed", str(local.value))
    assert job["error"]["place"] == server.refused("/v1/plan", asked)["place"] == local.value.place._asdict()


def test_takes_get_unused_seeds_and_a_chosen_one_costs_no_chunk(server):
    asked = film(RED, GREEN, output="takes", work="takes", script={"name": "takes.toml"})

    def takes():
        job = server.ended(server.post("/v1/takes", asked | {"shot": 1, "n": 1}))
        server.post(f"/v1/jobs/{job['id']}/collected")
        assert [(file["role"], file["shot"]) for file in job["files"]] == [("sheet", 1)]
        return [result["shot_seed"] for result in job["results"]]

    assert (takes(), takes()) == ([2], [3])
    assert server.refused("/v1/takes", asked | {"shot": 1, "n": 0})["argument"] == "n"
    asked["track"]["shots"][0]["seed"] = 3
    assert server.post("/v1/plan", asked | {"output": None})["shots"][0]["new"] == 0


def test_pinning_follows_the_plans_advice_and_keeps_the_scripts_comments(server):
    def text(*prompts):
        shots = "".join(f'[[shot]]  # mine\nprompt = "{prompt}"\nframes = 9\njoin = "cut"\n' for prompt in prompts)
        return {"text": f'size = "64x64"\n{shots}', "script": {"name": "pinned.toml"}}

    output = {"output": {"name": "pinned.mp4"}}
    server.render(text(RED, GREEN) | output)
    (notice,) = (notice for notice in server.post("/v1/plan", text(GREEN, RED) | output)["notices"] if "pin" in notice)
    work = notice.partition("ltxchain pin pinned.toml --work ")[2].partition("`")[0]
    pinned = server.post("/v1/pin", text(GREEN, RED) | {"work": work})
    assert pinned["seeds"] == {"1": 1, "2": 0} and pinned["text"].count("# mine") == 2
    price = server.post("/v1/plan", text() | output | {"text": pinned["text"]})
    assert [shot["new"] for shot in price["shots"]] == [0, 0]
    other = text(BLUE, RED) | {"script": {"name": "pinned.toml", "key": "elsewhere"}, "work": work}
    assert server.post("/v1/record", other) == {"record": None, "candidates": 0}


def test_embeddings_give_the_same_film(server):
    (embeds,) = server.ended(server.post("/v1/encodings", {"prompt": GREEN}))["files"]
    (given,) = server.render(film(GREEN, output="given.mp4"), embeds=embeds["sha256"])
    (plain,) = server.render(film(GREEN, output="plain.mp4"))
    assert given["files"][0]["sha256"] == plain["files"][0]["sha256"]
    assert "text" not in [phase["name"] for phase in given["video"]["phases"]]


def test_a_script_is_read_and_written_with_the_clients_names(server, script):
    checked = server.post("/v1/check", sent(server, script))
    assert sorted(checked["media"]) == ["first.png", "sound/song.wav"]
    assert [(shot["start"], shot["end"]) for shot in checked["shots"]] == [(0, 17), (17, 30)]
    assert (checked["track"]["audio"], checked["track"]["shots"][0]["image"]) == ("sound/song.wav", "first.png")
    script.with_name("again.toml").write_text(checked["toml"])
    assert ltxchain.Track.read(script.with_name("again.toml")) == ltxchain.Track.read(script)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("frames = 17", "frames = -1\nprmpt = 3"),
        ("first.png", "{}/gone.png"),
        ('"64x64"', "64x64"),
        ("first.png", "{}/film.toml"),
    ],
)
def test_a_mistake_has_the_message_and_place_of_a_local_call(server, script, old, new):
    script.write_text(SCRIPT.replace(old, new.format(script.parent)))
    with pytest.raises(ltxchain.InputError) as local:
        ltxchain.Track.read(script)
    error = server.refused("/v1/jobs", {"films": [sent(server, script)]})
    assert (error["message"], error["argument"]) == (str(local.value), local.value.argument)
    assert error["place"] == (local.value.place and local.value.place._asdict())


def test_a_cast_goes_up_by_hash_and_its_sheet_is_the_local_one(server, demo, tmp_path):
    portrait = media_files.write_image(tmp_path / "ball.png", media_files.quadrants())
    track = {
        **SMALL,
        "cast": {"it": {"look": "a ball", "images": [str(portrait)]}},
        "shots": [{"prompt": "@it", "frames": 9}],
    }
    asked = {"track": track, "files": {str(portrait): server.upload(portrait.read_bytes())}}
    sheet = demo.cast_sheet(ltxchain.Track(**track), tmp_path / "sheet.png", shot=1)
    assert server.http.post("/v1/cast-sheets", json=asked | {"shot": 1}).content == sheet.read_bytes()
    local = demo.render(ltxchain.Track(**track), tmp_path / "local.mkv", upscale=2, progress=False)
    (result,) = server.render(asked | {"output": {"name": "cast.mkv"}, "upscale": 2})
    assert result["files"][0]["sha256"] == sha256(local.path.read_bytes())
