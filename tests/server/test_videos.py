"""OpenAI's video API, through OpenAI's own client."""

import base64
import io

import httpx
import openai
import pytest
from openai.types import Video
from PIL import Image

from ltxchain.media.frames import read_frames
from tests.support import media_files
from tests.support.outputs import RED
from tests.support.servers import PATIENCE, TOKEN

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("two_steps"),
    pytest.mark.filterwarnings("ignore:The Sora API:DeprecationWarning"),
]
SHORT = {"prompt": RED, "seconds": "0.375", "size": "64x64"}


@pytest.fixture
def videos(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN, timeout=PATIENCE, max_retries=0) as client:
        yield client.videos


@pytest.fixture
def image(tmp_path):
    return media_files.write_image(tmp_path / "first.png", media_files.quadrants((64, 64)))


def test_a_video_is_made_fetched_in_ranges_and_deleted(server, videos, demo, image, tmp_path):
    made = videos.create(**SHORT, model="sora-2", input_reference=image, extra_body={"seed": 7})
    assert made.status in ("queued", "in_progress", "completed")
    video = videos.poll(made.id, poll_interval_ms=20)
    assert (video.status, video.progress, video.seconds, video.size, video.model) == (
        "completed",
        100,
        "0.375",
        "64x64",
        "demo",
    )
    assert server.get(f"/v1/videos/{video.id}").keys() == Video.model_fields.keys()

    videos.download_content(video.id).write_to_file(tmp_path / "remote.mp4")
    local = demo.txt2vid(**SHORT, output=tmp_path / "local.mp4", image=image, seed=7, progress=False)
    assert (read_frames(tmp_path / "remote.mp4") == local.read_frames()).all()
    part = server.http.get(f"/v1/videos/{video.id}/content", headers={"Range": "bytes=4-11"})
    assert (part.status_code, part.content) == (206, (tmp_path / "remote.mp4").read_bytes()[4:12])
    for variant, form in ("thumbnail", "WEBP"), ("spritesheet", "JPEG"):
        assert Image.open(io.BytesIO(videos.download_content(video.id, variant=variant).content)).format == form

    held = server.get("/v1/server")["file_bytes"]
    assert videos.delete(video.id).deleted
    assert held - server.get("/v1/server")["file_bytes"] == (tmp_path / "remote.mp4").stat().st_size
    with pytest.raises(openai.NotFoundError):
        videos.retrieve(video.id)


def test_json_and_data_urls_give_the_same_video_and_the_list_has_pages(server, videos, image):
    reference = {"image_url": "data:image/png;base64," + base64.b64encode(image.read_bytes()).decode()}
    ids = [
        server.post("/v1/videos", SHORT | {"seconds": 0.375, "input_reference": reference})["id"],
        videos.create(**SHORT, extra_body={"input_reference": reference}).id,
        videos.create(**SHORT, input_reference=image).id,
    ]
    videos.poll(ids[-1], poll_interval_ms=20)
    assert len({videos.download_content(id).content for id in ids}) == 1
    assert [video.id for video in videos.list(limit=2)][:3] == ids[::-1]
    assert [video.id for video in videos.list(limit=1, order="asc", after=ids[0])] == ids[1:]


def test_a_long_video_has_no_content_yet_and_deleting_it_stops_it(server, videos):
    video = videos.create(**SHORT | {"seconds": "3600"})
    server.wait_for({"id": video.id}, "started")
    assert videos.retrieve(video.id).status == "in_progress"
    with pytest.raises(openai.ConflictError):
        videos.download_content(video.id)
    videos.delete(video.id)
    assert not any(job["status"] == "running" for job in server.get("/v1/jobs")["data"])
    assert not list((server.root / "work").glob("*video.mp4.work"))


def test_mistakes_are_openais_errors(server, videos):
    wrong = [
        {"prompt": ""},
        {"size": "63x64"},
        {"model": "ltx-2.5"},
        {"input_reference": {"image_url": f"{server.url}/health"}},
    ]
    for changed in wrong:
        with pytest.raises(openai.BadRequestError) as refusal:
            videos.create(**SHORT, extra_body=changed)
        assert [refusal.value.param] == list(changed)
    with pytest.raises(openai.AuthenticationError):
        videos.list(extra_headers={"Authorization": "Bearer wrong"})
    assert httpx.get(f"{server.url}/health", timeout=PATIENCE, trust_env=False).json() == {"status": "ok"}
