"""`connect` and `--server`, against a real server. Each result is compared with that of the same call made here."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ltxchain
from ltxchain import InputError, Track
from ltxchain.base.files import sha256_of
from tests.support.casts import write_lora, write_portrait
from tests.support.media_files import tone, write_image, write_sound
from tests.support.outputs import BLUE, RED, SMALL
from tests.support.servers import TOKEN, Server, until, write_certificate

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("two_steps")]

ONE = {"name": "one", "prompt": RED, "frames": 9}
TWO = {"name": "two é", "prompt": BLUE, "frames": 9, "join": "cut"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("root")) as running:
        yield running


@pytest.fixture(autouse=True)
def _on_another_machine(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("LTXCHAIN_TOKEN", TOKEN)
    yield
    server.cancel_all()


@pytest.fixture
def remote(server):
    with ltxchain.connect(server.url) as pipe:
        yield pipe


def script(*shots, name="film.json", **keys):
    Path(name).write_text(json.dumps({**SMALL, "shots": shots, **keys}))
    return name


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_a_film_and_all_its_files_equal_those_made_here(remote, demo):
    image = write_image(Path("first.png"), np.full((64, 64, 3), 90, np.uint8))
    film = script(ONE | {"image": str(image)}, TWO, mix=str(write_sound(Path("mix.wav"), tone(700, 1))))

    def render(pipe, folder):
        Path(folder).mkdir(exist_ok=True)
        said, previews = [], []
        asked = {"preview": f"{folder}/dailies", "clips": f"{folder}/edit", "tags": True, "on_preview": previews.append}
        video = pipe.render(film, f"{folder}/film.mkv", progress=lambda text, *_: said.append(text), **asked)
        assert [preview.path for preview in previews] == sorted(Path(folder, "dailies").absolute().glob("*.mp4"))
        assert video.path == Path(folder, "film.mkv").absolute()
        return video, said

    def assert_equal():
        (there, said), (here, _) = render(remote, "there"), render(demo, "here")
        assert there.path.read_bytes() == here.path.read_bytes()
        varying = {"path": None, "phases": None, "work_bytes": None}
        assert there.to_dict() | varying == here.to_dict() | varying
        assert all(contents(f"there/{name}") == contents(f"here/{name}") != {} for name in ("dailies", "edit"))
        return said

    assert {"Sending", "Denoising", "Fetching"} <= set(assert_equal())
    script(TWO | {"seed": 1}, mix="mix.wav")  # Its clip keeps its name, and the other clip and previews go.
    assert "Sending" not in assert_equal()
    assert "002-two-é.mkv" in contents("there/edit") and not list(Path("there").glob("*.work"))


def test_nobodys_files_are_overwritten(remote):
    for argument, name in [("clips", "001-one.mp4"), ("preview", "001-one.mp4"), ("preview", "001-one-part-2.mp4")]:
        Path("mine").mkdir()
        Path("mine", name).write_text("mine")
        jobs = len(remote.jobs())
        with pytest.raises(InputError, match="is not known to be ltxchain's"):
            remote.render(script(ONE), "film.mp4", progress=False, **{argument: "mine"})
        assert contents("mine") == {name: b"mine"} and len(remote.jobs()) == jobs
        shutil.rmtree("mine")


def test_a_film_that_cannot_be_written_waits_on_the_server(remote):
    def get_in_the_way(label, *_):
        if label == "Denoising":
            Path("edit/001-one.mp4").write_text("mine")

    with pytest.raises(InputError, match="is not known to be ltxchain's"):
        remote.render(script(ONE), "film.mp4", clips="edit", progress=get_in_the_way)
    Path("edit/001-one.mp4").unlink()
    jobs = len(remote.jobs())
    remote.render("film.json", "film.mp4", clips="edit", progress=False)
    assert len(remote.jobs()) == jobs and "001-one.mp4" in contents("edit")


def test_revising_from_the_shell(run, server, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_SERVER", server.url)

    def succeed(*arguments):
        status, out, err = run(*arguments)
        assert status == 0, err
        return out

    def new_chunks():
        return [shot["new"] for shot in json.loads(succeed("plan", "film.json", "--work", "w", "--json"))["shots"]]

    script(ONE | {"join": "cut"}, TWO)
    assert new_chunks() == [1, 1]
    succeed("render", "film.json", "-o", "film.mp4", "--work", "w", "--sheet", "film.png", "--model", "demo")
    assert ltxchain.info("film.mp4").track["shots"][1]["prompt"] == BLUE
    script(TWO, ONE | {"join": "cut"})
    assert new_chunks() == [1, 1]
    assert "seeds of 2 shot(s)" in succeed("pin", "film.json", "--work", "w")
    assert new_chunks() == [0, 0]

    succeed("takes", "film.json", "--shot", "one", "-n", "1", "-o", "takes", "--work", "w")
    assert sorted(contents("takes")) == ["one-seed-2.mp4", "one-takes.png"]
    script(TWO | {"seed": 1}, ONE | {"join": "cut", "seed": 2})
    assert new_chunks() == [0, 0]
    assert sorted(path.name for path in Path().iterdir()) == ["data", "film.json", "film.mp4", "film.png", "takes"]


def test_a_job_outlives_its_client_and_can_be_listed_and_cancelled(remote, run, server):
    def leave(track, output):
        def interrupt(*_):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            remote.render(track, output, progress=interrupt)
        return remote.jobs()[0]["id"]

    long = leave(Track(**SMALL, shots=[{"prompt": f"{RED} \x1b[2J", "frames": 5000}]), None)
    short = leave(script(ONE), "film.mp4")
    until(lambda: remote.jobs()[1]["status"] == "running")
    listed = run("jobs", "--server", server.url)[1]
    assert "\x1b" not in listed
    assert listed.splitlines()[-1].split()[:1] + listed.split()[-3:] == [short, "film.json", "queued", "next"]
    status, out, err = run("cancel", "nothing", long, "--server", server.url)
    assert status == 2 and long in out and "nothing" in err

    until(lambda: remote.jobs()[0]["status"] == "completed")
    status, _, err = run("render", "film.json", "-o", "film.mp4", "--server", server.url)
    assert status == 0 and f"Attached to job {short}" in err and Path("film.mp4").exists()
    assert [(job["id"], job["status"]) for job in remote.jobs()[:2]] == [(short, "completed"), (long, "cancelled")]
    status, out, _ = run("jobs", "--delete", short, "--server", server.url)
    assert status == 0 and long in out and short not in out


def test_work_folders_are_listed_and_deleted(remote, run, server):
    name = "my work #1 é%2F"
    remote.render(script(ONE), "film.mp4", work=name, progress=False)
    assert name in run("work", "--server", server.url)[1]
    status, _, err = run("work", "--delete", "..", "--delete", name, "--server", server.url)
    assert status == 2 and "no work folder '..'" in err
    assert name not in [row["name"] for row in json.loads(run("work", "--json", "--server", server.url)[1])]


def test_embeddings_and_a_batch(remote, demo):
    embeds = remote.encode(RED, progress=False)
    assert embeds.video.equal(demo.encode(RED, progress=False).video)
    one = remote.txt2vid(connector_embeds=embeds, frames=9, progress=False, **SMALL)
    batch = remote.render_all({"a.mp4": script(ONE), "b.mkv": script(TWO, name="b.json")}, progress=False)
    assert [video.path.name for video in batch] == ["a.mp4", "b.mkv"]
    assert np.array_equal(one.read_frames(), batch[0].read_frames())
    shutil.rmtree(one.path.parent)


def test_a_cast_is_sent_with_its_files(remote, demo):
    files = {"images": [write_portrait(Path("a.png"), "red").name], "lora": write_lora(Path("a.safetensors")).name}
    film = script(ONE | {"prompt": "@mara on a black background"}, cast={"mara": {"look": "a ball", **files}})
    assert remote.plan(film).shots == demo.plan(film).shots
    sheets = [pipe.cast_sheet(film, f"{n}.png", shot="one").read_bytes() for n, pipe in enumerate((remote, demo))]
    assert sheets[0] == sheets[1]
    with pytest.raises(InputError, match="also an input"):
        remote.cast_sheet(film, "a.png", shot=1)
    with pytest.raises(InputError, match="fetches nothing"):
        remote.plan(script(ONE, sheet_lora="owner/repo"))


def test_refusals_are_those_of_a_pipeline_here(remote, demo):
    film = script(ONE, TWO | {"prompt": "red " * 2000})
    errors = []
    for pipe in (remote, demo):
        with pytest.raises(InputError) as raised:
            pipe.render(film, "film.mp4", progress=False)
        errors.append((str(raised.value), raised.value.argument, raised.value.place))
    assert errors[0] == errors[1]
    with pytest.raises(InputError, match="not a path like"):
        remote.plan(film, work="films/w")
    with pytest.raises(InputError, match=r"ltx-2\.5.*demo"):
        remote.plan(script(ONE, model="ltx-2.5"))


def test_flags_must_agree_with_the_server(run, server, monkeypatch):
    plan = "plan", script(ONE, model="ltx-2.5"), "--server", server.url
    status, _, err = run(*plan, "--model", "ltx-2.3")
    assert status == 2 and "'ltx-2.3'" in err and "'demo'" in err
    status, _, err = run(*plan, "--model", "demo", "--device", "cpu", "--ram", "1GiB")
    assert status == 0 and err.startswith("warning: --ram plays no part") and err.count("\n") == 1
    monkeypatch.setenv("LTXCHAIN_TOKEN", "another")
    status, _, err = run(*plan)
    assert status == 2 and "refused the token" in err


def test_over_tls_a_lora_is_known_by_its_content_and_is_loaded_again_when_it_is_replaced(run, tmp_path, monkeypatch):
    for folder, scale in ("run1", 1), ("run2", 2):
        Path(folder).mkdir()
        write_lora(Path(folder, "lora.safetensors"), scale)
    own, other, copy = tmp_path / "run1/lora.safetensors", "run2/lora.safetensors", "copy.safetensors"
    shutil.copy(own, copy)
    tls = write_certificate(tmp_path)
    with Server(tmp_path / "root", options={"lora": own}, **tls) as server:
        monkeypatch.setenv("LTXCHAIN_SERVER", server.url)
        status, _, err = run("jobs")
        assert status == 1 and "SSL_CERT_FILE" in err
        monkeypatch.setenv("SSL_CERT_FILE", str(tls["certificate"]))

        status, _, err = run("plan", script(ONE, lora=other))
        assert status == 2 and "the script's lora" in err and "another of that name" in err
        assert run("plan", "film.json", "--lora", copy)[0] == 0
        status, _, err = run("plan", script(ONE), "--lora", other)
        assert status == 2 and "--lora is" in err and "another of that name" in err

        def interrupt(*_):
            raise KeyboardInterrupt

        with ltxchain.connect() as remote:
            with pytest.raises(KeyboardInterrupt):
                remote.render("film.json", "film.mkv", progress=interrupt)
            (old,) = server.ended(remote.jobs()[0])["results"][0]["files"]
            shutil.copy(other, own)
            assert sha256_of(remote.render("film.json", "film.mkv", progress=False).path) != old["sha256"]


def test_the_shell_imports_no_torch(server):
    flags = ["-o", "a.mp4", "--preview", "p", "--clips", "c", "--sheet", "s.png", "--server", server.url]
    command = [sys.executable, "-X", "importtime", "-m", "ltxchain", "render", script(ONE), *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "httpx" in imported and "torch" not in imported
