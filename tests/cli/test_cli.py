"""The command line. Most cases run `main` in this process, since a new one takes seconds to import torch."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.demo import scenes
from ltxchain.media.frames import read_frames
from tests.support import forks
from tests.support.casts import write_portrait
from tests.support.checkpoints import DEMO
from tests.support.media_files import tone, write_clip, write_image, write_sound
from tests.support.outputs import BLUE, RED, SMALL

pytestmark = pytest.mark.usefixtures("two_steps")

TINY = ["--model", "demo", "--device", "cpu", "--size", "64x64", "--window", "25", "--overlap", "9", "--frames", "30"]
COMMAND = [sys.executable, "-m", "ltxchain"]


def write_script(path, prompt=RED, **fields):
    path.write_text(json.dumps({**SMALL, "shots": [{"prompt": prompt, "frames": 9}], **fields}))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--help"], ["generate", "--help"], ["generate", "", "-o", "a.mp4"]])
def test_help_and_plain_mistakes_do_not_import_torch(arguments, tmp_path):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True, cwd=tmp_path
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == (0 if "--help" in arguments else 2)
    assert "typer" in imported and "torch" not in imported


@pytest.mark.slow
def test_a_new_process_gives_the_same_file_and_prints_only_json(demo, tmp_path, whole_recipe):
    """In the C locale, with names that a shell or a markup language would act on."""
    prompt, output = f"{RED} [/bold] $(touch owned) é", tmp_path / "[red]$(x) é:1.mp4"
    environment = os.environ | {"LC_ALL": "C", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    done = subprocess.run(
        [*COMMAND, "generate", prompt, "-o", output, *TINY, "--json", "-q"],
        capture_output=True,
        env=environment,
        cwd=tmp_path,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert list(tmp_path.iterdir()) == [output]
    result, here = json.loads(done.stdout), demo.txt2vid(prompt, tmp_path / "b.mp4", frames=30, **SMALL)
    assert output.read_bytes() == here.path.read_bytes()
    assert result | {"phases": None} == here.to_dict() | {"phases": None, "path": str(output)}
    assert set(result["phases"][0]) == {"name", "seconds", "uploaded_bytes", "peak_device_bytes"}


@pytest.mark.slow
def test_a_terminal_shows_a_bar_with_the_time_left_and_ctrl_c_keeps_the_work(tmp_path):
    ours, theirs = pty.openpty()
    arguments = "generate", RED, "-o", tmp_path / "a.mp4", *TINY, "--frames", "5000"
    screen = b""

    def read_until(condition):
        nonlocal screen
        while not condition():
            assert ours in select.select([ours, process.sentinel], [], [], forks.PATIENCE)[0], screen
            screen += os.read(ours, 4096)

    with forks.command(arguments, os.ttyname(theirs), TERM="xterm") as process:
        read_until(lambda: len(list(tmp_path.glob("*.work/*.safetensors"))) >= 3 and b"Denoising" in screen)
        os.kill(process.pid, signal.SIGINT)
        read_until(lambda: b"Finished chunks are kept" in screen)
        assert forks.status_of(process) == 130
    os.close(ours)
    os.close(theirs)
    assert b"left" in screen and b"%" in screen and b"Traceback" not in screen
    assert len(list(tmp_path.glob("*.work/*.safetensors"))) >= 3 and not (tmp_path / "a.mp4").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:audio")
def test_every_flag_reaches_the_render(run, tmp_path):
    """Each gives what the same argument gives in Python, and not what its absence does."""
    weight = "model.diffusion_model.patchify_proj"
    rows, columns = load_file(DEMO)[f"{weight}.weight"].shape
    save_file({f"{weight}.lora_A.weight": torch.ones(1, columns), f"{weight}.lora_B.weight": torch.ones(rows, 1)}, "l")
    clip = scenes.draw_clip("blue", "white", scenes.path(9))
    flags = {
        "seed": 3,
        "fps": "30000/1001",
        "stages": 1,
        "drift": 1,
        "precision": "nf4",
        "text_precision": "nf4",
        "lora": "l:0.1",
        "image": write_image(tmp_path / "a.png", clip[0]),
        "video": write_clip(tmp_path / "in.mp4", clip),
        "audio": write_sound(tmp_path / "a.wav", tone(700, 2)),
    }
    plain = {frames: f"plain-{frames}.mkv" for frames in (9, 30)}
    for frames, output in plain.items():
        assert run("generate", RED, "-o", output, *TINY, "--frames", frames)[0] == 0
    for name, value in flags.items():
        frames = 30 if name == "drift" else 9  # It alone needs a second chunk.
        flag = f"--{name.replace('_', '-')}"
        assert run("generate", RED, "-o", "a.mkv", *TINY, "--frames", frames, flag, value)[0] == 0
        python = ltxchain.txt2vid(RED, "b.mkv", model="demo", device="cpu", frames=frames, **SMALL, **{name: value})
        assert (tmp_path / "a.mkv").read_bytes() == python.path.read_bytes(), name
        assert (read_frames(python.path) != read_frames(tmp_path / plain[frames])).any(), name


@pytest.mark.slow
def test_memory_flags_reach_the_plan(run):
    status, _, err = run("generate", RED, "-o", "a.mp4", *TINY, "--residency", "streamed", "--vram", "1GiB")
    assert status == 0 and "blocks streamed" in err and "of 1.0 GiB" in err
    status, _, err = run("generate", RED, "-o", "a.mp4", *TINY, "--ram", "100MiB")
    assert status == 1 and err.count("\n") == 1 and "of RAM" in err
    streamed = "--model", "demo", "--vram", "8GiB", "--residency", "streamed"
    pinned = [json.loads(run("plan", *streamed, "--json", pin)[1])["pinned_bytes"] for pin in ("--pin", "--no-pin")]
    assert pinned[0] > 0 == pinned[1]


def test_keep_work_and_the_sheet(run, tmp_path):
    status, out, _ = run("generate", RED, "-o", "a.mp4", *TINY, "--keep-work", "--sheet", "s.png")
    assert status == 0 and "30 frames (1.25 s) at 64x64, 2 chunk(s)" in out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "a.mp4.work", "s.png"]
    assert "2 reused" in run("generate", RED, "-o", "a.mp4", *TINY)[1]


@pytest.mark.parametrize(
    "flags",
    [
        ["--seconds", "five"],
        ["--frames", "1e30"],
        ["--size", "65x64"],
        ["-o", "no/such/a.mp4"],
        ["--sheet", "no/such/s.png"],
        ["--model", "\x1b[2Jnothing"],
        ["--image", "http://127.0.0.1/a.png"],
        ["--lora", "nothing:0.5"],
        ["--lora", "~draft.safetensors"],
        ["--ram", "lots"],
    ],
)
def test_bad_input_is_one_line_and_status_2(run, tmp_path, flags):
    status, out, err = run("generate", RED, "-o", "a.mp4", "--model", "demo", *flags)
    assert (status, out) == (2, "")
    assert err.startswith("error: ") and err.count("\n") == 1 and "\x1b" not in err
    assert not list(tmp_path.iterdir())


def test_every_script_is_checked_before_any_is_rendered(run, tmp_path):
    good = write_script(tmp_path / "good.json")
    status, _, err = run(
        "render",
        good,
        write_script(tmp_path / "a.json", sede=1),
        write_script(tmp_path / "b.json", fps=0),
        "-o",
        "films",
        "--model",
        "demo",
    )
    assert status == 2 and "a.json" in err and "b.json" in err
    status, _, err = run(
        "render", good, write_script(tmp_path / "long.json", "red " * 2000), "-o", "films", "--model", "demo"
    )
    assert status == 2 and "2,001 tokens" in err
    (tmp_path / "other").mkdir()
    status, _, err = run(
        "render", good, write_script(tmp_path / "other" / "good.json"), "-o", "films", "--model", "demo"
    )
    assert status == 2 and "written by two tracks" in err
    assert not list(tmp_path.glob("films/*"))


def test_a_script_that_fails_does_not_stop_the_others(run, tmp_path, monkeypatch):
    scripts = [write_script(tmp_path / f"{n}.json", prompt, seed=n) for n, prompt in enumerate([RED, RED, BLUE])]
    monkeypatch.setattr(
        "ltxchain.chain.window_task.WindowTask.noise",
        lambda task, _, shape, step: torch.full(shape, torch.nan if task.window.seed == 1 else 0.5),
    )
    status, out, err = run("render", *scripts, "-o", "films", "--model", "demo", "--json")
    assert status == 1 and "1 of 3 scripts failed" in err
    assert [("error" in result, result["path"]) for result in json.loads(out)] == [
        (n == 1, str(tmp_path / f"films/{n}.mp4")) for n in range(3)
    ]
    assert sorted(path.name for path in tmp_path.glob("films/*.mp4")) == ["0.mp4", "2.mp4"]


def test_an_input_is_never_written_over(run, tmp_path):
    frames = scenes.draw_clip("red", "black", scenes.path(9))
    clip, image = write_clip(tmp_path / "clip.mp4", frames), write_image(tmp_path / "a.png", frames[0])
    before = clip.read_bytes(), image.read_bytes()
    for flags in (["--video", "clip.mp4", "-o", clip], ["--image", image, "-o", "a.mp4", "--sheet", "a.png"]):
        status, _, err = run("generate", RED, *TINY, *flags)
        assert status == 2 and "is also an input" in err
    assert (clip.read_bytes(), image.read_bytes()) == before


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (RuntimeError("CUDA error: launch failure\nmore"), "denoise phase failed: CUDA error: launch failure. "),
        (MemoryError(), "RAM ran out"),
    ],
)
def test_a_failure_of_the_device_is_one_line(run, monkeypatch, failure, message):
    monkeypatch.setattr("ltxchain.model.transformer.velocity", Mock(side_effect=failure))
    status, _, err = run("generate", RED, "-o", "a.mp4", *TINY, "--quiet")
    assert status == 1 and message in err and err.count("\n") == 1


def test_plan_of_a_script(run, tmp_path):
    status, out, _ = run("plan", write_script(tmp_path / "a.json"), "--model", "demo", "--json")
    plan = json.loads(out)
    assert status == 0 and plan["fits"] and [(chunk["start"], chunk["end"]) for chunk in plan["chunks"]] == [(0, 9)]
    assert {"precision", "vram_bytes", "ram_bytes", "pinned_bytes"} <= plan.keys()
    assert run("plan", "a.json", "--model", "demo", "--seconds", "3")[0] == 2


def test_a_batch_has_any_format_and_one_plan(run, tmp_path):
    scripts = [
        write_script(tmp_path / f"{name}.json", prompt, model="demo").name
        for name, prompt in zip("ab", (RED, BLUE), strict=True)
    ]
    where = "-o", "films", "--format", "MKV"

    def new_chunks():
        plans = json.loads(run("plan", *scripts, *where, "--json")[1])
        return {plan["script"]: plan["shots"][0]["new"] for plan in plans}

    assert new_chunks() == {"a.json": 1, "b.json": 1} and not (tmp_path / "films").exists()
    assert run("render", "a.json", *where)[0] == 0
    assert new_chunks() == {"a.json": 0, "b.json": 1}
    assert run("plan", *scripts, *where)[1].splitlines()[-1].split() == [
        "In",
        "all",
        "0.75",
        "s",
        "1",
        "1",
        "unknown",
        "yes",
    ]
    assert run("render", *scripts, *where)[0] == 0
    assert sorted(path.name for path in tmp_path.glob("films/*.mkv")) == ["a.mkv", "b.mkv"]


@pytest.mark.parametrize("flags", [["-o", "a.mp4", "--format", "mov"], ["-o", "films", "--format", "avi"]])
def test_a_format_that_cannot_be_is_refused(run, tmp_path, flags):
    status, _, err = run("render", write_script(tmp_path / "a.json"), *flags, "--model", "demo")
    assert status == 2 and err.startswith("error: format") and len(list(tmp_path.iterdir())) == 1


def test_a_flag_wins_over_the_scripts_model(run, tmp_path):
    script = write_script(tmp_path / "a.json", model="ltx-2.5")
    assert run("render", script, "-o", "a.mp4", "--model", "demo")[0] == 0
    assert ltxchain.info("a.mp4").model == "demo"


def test_a_cast_shows_in_the_plan_and_as_a_sheet(run, tmp_path):
    write_portrait(tmp_path / "mara.png", "red")
    cast = {"mara": {"look": "a ball", "images": ["mara.png"]}}
    script = write_script(tmp_path / "a.json", "@mara on a black background", cast=cast, model="demo")
    assert ["1", "mara", "yes"] in [line.split()[:3] for line in run("plan", script)[1].splitlines()]
    assert run("cast-sheet", script, "--shot", 1, "-o", "a.png", "--size", "128x64")[0] == 0
    in_python = ltxchain.cast_sheet(script, "b.png", shot=1, size="128x64")
    assert in_python.read_bytes() == (tmp_path / "a.png").read_bytes()
    with Image.open(in_python) as sheet:
        assert sheet.width == 2 * sheet.height
