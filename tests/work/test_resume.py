"""The work folder: nothing finished is lost, and nothing stale is reused."""

import json
import multiprocessing
import random
import shutil
import time
from contextlib import nullcontext

import pytest
import torch

import ltxchain
from ltxchain import Track
from ltxchain.demo import scenes
from ltxchain.model.denoiser import Denoiser
from tests.support import doomed, forks
from tests.support.checkpoints import edited_demo
from tests.support.media_files import tone, write_image, write_sound
from tests.support.outputs import BLUE, GREEN, RED, SMALL, loaded_units, phase_names, reused, same

pytestmark = pytest.mark.usefixtures("two_steps")

SHOTS = [{"prompt": RED, "frames": 41}, {"prompt": GREEN, "frames": 16}, {"prompt": BLUE, "frames": 20, "join": "cut"}]


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "film.json"
    path.write_text(json.dumps({**SMALL, "shots": SHOTS}))
    return path


@pytest.fixture(scope="module")
def uninterrupted(demo, script):
    return demo.render(script, script.with_suffix(".mkv"))


@pytest.fixture
def output(demo, script, uninterrupted, tmp_path):
    """A finished film with its work folder, which starts as a copy so that nothing is rendered."""
    shutil.copytree(f"{uninterrupted.path}.work", tmp_path / "a.mkv.work")
    return demo.render(script, tmp_path / "a.mkv").path


def start_elsewhere(script, output, largest_file=None):
    ours, theirs = multiprocessing.Pipe()
    process = forks.start(doomed.render, script, output, theirs, largest_file)
    theirs.close()
    ours.recv()
    return process, ours


def records(output):
    return sorted(output.with_name(f"{output.name}.work").glob("*.safetensors"))


@pytest.mark.slow
def test_killed_at_twenty_random_moments(demo, script, uninterrupted, tmp_path):
    process, connection = start_elsewhere(script, tmp_path / "whole.mkv")
    began = time.monotonic()
    assert connection.recv() == "finished"
    record_seconds = (time.monotonic() - began) / len(records(uninterrupted.path))  # on this machine
    process.join()
    assert (tmp_path / "whole.mkv").read_bytes() == uninterrupted.path.read_bytes()

    moments, kept = random.Random(0), set()
    for attempt in range(20):
        output = tmp_path / f"{attempt}.mkv"
        process, connection = start_elsewhere(script, output)
        # A moment is counted from a stored record, since by the clock nearly all would fall in the decode.
        wanted = moments.randint(0, len(records(uninterrupted.path)))
        while process.is_alive() and len(records(output)) < wanted:
            time.sleep(record_seconds / 20)
        time.sleep(moments.uniform(0, record_seconds))
        process.kill()
        process.join()
        assert not output.exists() or output.read_bytes() == uninterrupted.path.read_bytes()
        resumed = demo.render(script, output)
        assert output.read_bytes() == uninterrupted.path.read_bytes() and resumed.warnings == uninterrupted.warnings
        assert not list(tmp_path.glob("*/*.partial"))
        kept.add(sum(chunk["reused_stages"] for chunk in resumed.chunks))
    assert len(kept) >= 3  # the kills did land in different chunks


@pytest.mark.slow
def test_a_full_disk_loses_nothing(demo, script, uninterrupted, tmp_path):
    output = tmp_path / "a.mkv"
    process, connection = start_elsewhere(script, output, largest_file=10_000)
    assert "Finished chunks are kept: make room" in connection.recv()
    process.join()

    demo.render(Track(**SMALL, shots=[{"prompt": shot["prompt"], "frames": 41} for shot in SHOTS]), output)
    before = output.read_bytes()
    process, connection = start_elsewhere(script, output, largest_file=30_000)  # room for chunks, but not the film
    assert "make room" in connection.recv()
    process.join()
    assert output.read_bytes() == before
    resumed = demo.render(script, output)
    assert all(reused(resumed)) and same(resumed, uninterrupted)


@pytest.mark.slow
def test_ctrl_c_keeps_the_finished_chunks_even_of_txt2vid(demo, tmp_path):
    def interrupt(label, *_):
        if "chunk 2, stage 2" in label.detail:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        demo.txt2vid(RED, tmp_path / "a.mkv", frames=57, **SMALL, progress=interrupt)
    resumed = demo.txt2vid(RED, tmp_path / "a.mkv", frames=57, **SMALL)
    assert [chunk["reused_stages"] for chunk in resumed.chunks] == [2, 1, 1]
    assert same(resumed, demo.txt2vid(RED, tmp_path / "b.mkv", frames=57, **SMALL))


@pytest.mark.slow
def test_edits_reuse_what_comes_before_them_and_after_a_cut(demo, tmp_path):
    def render(*shots):
        return demo.render(Track(**SMALL, shots=list(shots)), tmp_path / "a.mkv")

    assert reused(render(*SHOTS)) == [False] * 4
    again = render(*SHOTS)
    assert all(reused(again)) and "text" not in phase_names(again)
    assert reused(render(SHOTS[0], SHOTS[1] | {"prompt": BLUE}, SHOTS[2])) == [True, True, False, True]
    longer = render(*SHOTS[:2], SHOTS[2] | {"frames": 50})
    assert reused(longer)[:3] == [True] * 3
    assert same(longer, demo.render(Track(**SMALL, shots=[*SHOTS[:2], SHOTS[2] | {"frames": 50}]), tmp_path / "b.mkv"))


def test_a_finished_track_is_decoded_without_loading_the_transformer(script, uninterrupted):
    with ltxchain.load("demo", device="cpu") as pipe:
        assert all(reused(pipe.render(script, uninterrupted.path)))
        assert not any(part in ("transformer", "gemma") for part, _ in loaded_units(pipe))


@pytest.mark.slow
def test_swapped_media_are_rendered_again(demo, tmp_path):
    def render(position, hertz):
        image = write_image(tmp_path / "a.png", scenes.draw_frame("red", "black", position))
        song = write_sound(tmp_path / "a.wav", tone(hertz, 1.5))
        return reused(demo.txt2vid(RED, tmp_path / "a.mkv", **SMALL, image=image, audio=song, keep_work=True))

    renders = [render(*media) for media in [((0.3, 0.3), 300), ((0.3, 0.3), 300), ((0.7, 0.3), 300), ((0.3, 0.3), 700)]]
    assert renders == [[False, False], [True, True], [False, False], [False, False]]


def test_lengthening_under_a_soundtrack_reuses_the_earlier_windows(demo, tmp_path):
    song = write_sound(tmp_path / "a.wav", tone(440, 4))
    renders = [demo.txt2vid(RED, tmp_path / "a.mkv", frames=n, **SMALL, audio=song, keep_work=True) for n in (45, 70)]
    assert reused(renders[1]) == [True, True, False, False]


@pytest.mark.slow
def test_a_fine_tune_or_another_precision_is_rendered_again(tmp_path):
    def render(**options):
        return ltxchain.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL, keep_work=True, **options)

    edited_demo(tmp_path / "m", lambda *_: None)
    render(model=tmp_path / "m", precision="bf16")
    assert reused(render(model=tmp_path / "m", precision="int8")) == [False]
    edited_demo(tmp_path / "m", lambda tensors, _: tensors["model.diffusion_model.proj_out.weight"].mul_(1.01))
    assert reused(render(model=tmp_path / "m", precision="bf16")) == [False]


@pytest.mark.slow
def test_a_resumed_track_keeps_the_precision_that_auto_chose(script, tmp_path):
    roomy = ltxchain.plan(script, model="demo", device="cpu")
    ram = roomy.ram_bytes
    while ltxchain.plan(script, model="demo", device="cpu", ram=ram).precision == roomy.precision:
        ram -= 2**20
    with ltxchain.load("demo", device="cpu", ram=ram) as pipe:
        first = pipe.render(script, tmp_path / "a.mkv")
    with ltxchain.load("demo", device="cpu") as pipe:
        resumed = pipe.render(script, tmp_path / "a.mkv")
    assert resumed.precision == first.precision != roomy.precision and all(reused(resumed))


@pytest.mark.slow
def test_a_resumed_render_starts_from_the_pieces_that_running_out_of_memory_led_to(tmp_path, monkeypatch):
    tried, denoise = [], Denoiser.denoise

    def cramped(denoiser, *arguments):
        tried.append(denoiser.portion_tokens)
        if denoiser.portion_tokens is None:
            raise torch.OutOfMemoryError
        return denoise(denoiser, *arguments)

    monkeypatch.setattr(Denoiser, "denoise", cramped)
    request = {"output": tmp_path / "a.mkv", **SMALL, "model": "demo", "keep_work": True}
    with pytest.warns(ltxchain.LtxchainWarning, match="ran out of memory"):
        ltxchain.txt2vid(RED, frames=25, **request)
    settled = tried[-1]
    tried.clear()
    ltxchain.txt2vid(RED, frames=41, **request)
    assert set(tried) == {settled}


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"x" + data[-8:], lambda data: b""]
)
def test_damaged_files_are_made_again(demo, script, uninterrupted, output, tmp_path, damage):
    for path in [*records(output), tmp_path / "a.mkv.work" / "ltxchain.json"]:
        path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(ltxchain.LtxchainWarning, match="damaged"):
        mended = demo.render(script, output)
    assert not any(reused(mended)) and same(mended, uninterrupted)


def test_a_second_render_to_the_same_output_is_refused(demo, script, tmp_path):
    refusals = []

    def try_again(label, done, total):
        if label == "Decoding" and not done:
            process, connection = start_elsewhere(script, tmp_path / "a.mkv")
            refusals.append(connection.recv())
            process.join()

    assert demo.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL, progress=try_again).path.exists()
    assert "is being rendered by another process" in refusals[0]


def test_cleaning_up_removes_only_what_ltxchain_wrote(demo, tmp_path):
    folder, theirs = tmp_path / "a.mp4.work", {"notes.txt", "mine.safetensors", "draft.partial"}
    folder.mkdir()
    for name in theirs:
        (folder / name).touch()
    demo.txt2vid(RED, tmp_path / "a.mp4", frames=9, **SMALL)
    assert {path.name for path in folder.iterdir()} == theirs


def test_a_quick_try_does_not_clear_away_a_films_work(demo, script, output):
    demo.txt2vid(RED, output, frames=25, **SMALL)
    assert all(reused(demo.render(script, output)))


def test_an_error_from_the_callers_function_stops_a_batch_as_it_is(demo, script, tmp_path):
    def stop(label, *_):
        if label == "Denoising":
            raise OSError("enough")

    with pytest.raises(OSError, match=r"^enough$"):
        demo.render_all({tmp_path / "a.mkv": script, tmp_path / "b.mkv": script}, progress=stop)


def test_a_work_folder_from_a_later_release_is_left_alone(demo, script, output, tmp_path):
    (tmp_path / "a.mkv.work" / "ltxchain.json").write_text('{"format_version": 4}')
    before = records(output)
    with pytest.raises(ltxchain.InputError, match=r"has format 4.*Upgrade"):
        demo.render(script, output)
    assert records(output) == before


def test_a_render_with_another_seed_names_the_unfinished_one(demo, tmp_path):
    def render(seed, stop=False):
        said = []

        def report(label, done, total):
            said.append(label)
            if stop and label == "Decoding":
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt) if stop else nullcontext():
            demo.txt2vid(RED, tmp_path / "a.mkv", frames=9, seed=seed, progress=report, **SMALL)
        return [label for label in said if "unfinished" in label]

    assert render(123456, stop=True) == []
    (notice,) = render(7, stop=True)
    assert "with seed 123456, and this one has seed 7" in notice
    assert render(7) == render(8) == []
