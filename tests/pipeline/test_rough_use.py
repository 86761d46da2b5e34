"""Whatever happens around a render, it ends in the right film or a clear error, and keeps its finished chunks."""

import io
import itertools
import json
import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil
import pytest
import torch
from PIL import Image

import ltxchain
from ltxchain import Track, cli
from ltxchain.chain import inputs
from ltxchain.demo import scenes
from ltxchain.media.sound import read_sound
from ltxchain.model import text
from tests.support.media_files import tone, write_image, write_sound
from tests.support.outputs import BLUE, GREEN, RED, SMALL, loaded_units, reused, same

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]

TINY = {"frames": 9, "size": "32x32", "stages": 1, "progress": False}
FLAGS = ["--model", "demo", "--frames", "9", "--size", "64x64"]


def write_media(folder, edited=False):
    image = write_image(folder / "a.png", scenes.draw_frame("red", "black", (0.7, 0.7) if edited else (0.3, 0.3)))
    return image, write_sound(folder / "a.wav", tone(700 if edited else 300, 2.5))


def track_in(folder):
    image, song = write_media(folder)
    shots = [{"prompt": RED, "frames": 41, "image": image}, {"prompt": BLUE, "frames": 19, "join": "cut"}]
    return Track(shots=shots, audio=song, **SMALL)


def stop_at(label, share=0.0):
    def report(said, done, total):
        if said == label and done >= share * total:
            raise KeyboardInterrupt

    return report


def dead_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return open(writer, "w")  # noqa: PTH123


@pytest.fixture(scope="module")
def undisturbed(demo, tmp_path_factory, two_steps):
    """The right film, and how many reports its render gives."""
    folder, reports = tmp_path_factory.mktemp("undisturbed"), []
    video = demo.render(track_in(folder), folder / "a.mkv", progress=lambda label, *_: reports.append(label))
    return video, sum(not label.startswith("Loading") for label in reports)


def render_disturbed(demo, folder, fault, moment, choose):
    """The films that were finished or the error, and the files that were stored at that moment."""
    track, work, reports, others, stored = track_in(folder), folder / "a.mkv.work", itertools.count(), [], []

    def disturb(*_):
        if next(reports) != moment:
            return
        stored.extend(sorted(work.glob("*.safetensors")))
        match fault:
            case "image":
                write_image(folder / "a.png", scenes.draw_frame("red", "black", (0.7, 0.7)))
            case "sound":
                write_sound(folder / "a.wav", tone(700, 2.5))
            case "folder":
                shutil.rmtree(work)
            case "file" if stored:
                stored.pop(choose.randrange(len(stored))).unlink()
            case "thread":
                others.append(pool.submit(demo.render, track, folder / "b.mkv", progress=False))

    with ThreadPoolExecutor(1) as pool:
        try:
            videos = [demo.render(track, folder / "a.mkv", progress=disturb)]
        except ltxchain.LtxchainError as error:
            return error, stored
    return videos + [other.result() for other in others], stored


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["image", "sound", "folder", "file", "thread"])
def test_a_fault_at_any_point(demo, undisturbed, tmp_path_factory, fault):
    (expected, reports), choose = undisturbed, random.Random(fault)
    for moment in choose.sample(range(reports), 3):
        folder = tmp_path_factory.mktemp(fault)
        outcome, stored = render_disturbed(demo, folder, fault, moment, choose)
        if isinstance(outcome, ltxchain.LtxchainError):
            assert fault != "thread" and "again" in str(outcome) and not (folder / "a.mkv").exists()
        else:
            assert all(same(video, expected) for video in outcome), moment
        assert fault == "folder" or all(path.exists() for path in stored)
        if isinstance(outcome, ltxchain.LtxchainError):
            assert same(demo.render(track_in(folder), folder / "a.mkv", progress=False), expected), moment


class PipeToHead(io.FileIO):
    """A real pipe, whose reader leaves after some lines."""

    def __init__(self, lines):
        reader, writer = os.pipe()
        super().__init__(writer, "w")
        self._reader, self._lines, self.has_broken = io.FileIO(reader), lines, False

    def write(self, data):
        if self._lines <= 0:
            self._reader.close()
            self.has_broken = True
        self._lines -= bytes(data).count(b"\n")
        return super().write(data)


@pytest.mark.slow
def test_a_pipe_closed_at_any_point(demo, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setattr("ltxchain.base.display._LOG_SECONDS", 0)
    for lines in (1, 6):
        with PipeToHead(lines) as pipe, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", io.TextIOWrapper(pipe, write_through=True))
            assert same(demo.render(track_in(tmp_path), tmp_path / f"{lines}.mkv"), undisturbed[0])
        assert pipe.has_broken


def test_an_image_saved_again_while_it_is_read_is_never_stored_under_the_old_key(demo, undisturbed, tmp_path):
    track, read_image = track_in(tmp_path), inputs.read_image
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ltxchain.InputError, match=r"a\.png' changed during"):
        patch.setattr(inputs, "read_image", lambda *given: write_media(tmp_path, edited=True) and read_image(*given))
        demo.render(track, tmp_path / "a.mkv", progress=False)
    write_media(tmp_path)
    assert same(demo.render(track, tmp_path / "a.mkv", progress=False), undisturbed[0])


def test_a_soundtrack_saved_again_is_never_delivered_over_the_old_picture(demo, tmp_path):
    def edit(label, done, _):
        if label == "Decoding" and not done:
            write_sound(tmp_path / "a.wav", tone(700, 2.5))

    track = track_in(tmp_path)
    with pytest.raises(ltxchain.InputError, match=r"a\.wav' changed during"):
        demo.render(track, tmp_path / "a.mkv", progress=edit)
    assert not (tmp_path / "a.mkv").exists()
    write_media(tmp_path)
    assert all(reused(demo.render(track, tmp_path / "a.mkv", progress=False)))


def test_work_files_with_swapped_names_are_made_again(demo, undisturbed, tmp_path):
    track = track_in(tmp_path)
    shutil.copytree(f"{undisturbed[0].path}.work", tmp_path / "a.mkv.work")
    paths = sorted((tmp_path / "a.mkv.work").glob("*.safetensors"), key=lambda path: path.stat().st_size)
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)
    with pytest.warns(ltxchain.LtxchainWarning, match="damaged"):
        video = demo.render(track, tmp_path / "a.mkv", progress=False)
    assert same(video, undisturbed[0]) and not any(reused(video))


def test_a_corrected_reader_makes_new_latents_only_for_the_files_that_it_corrects(demo, tmp_path, monkeypatch):
    def render(name, gain):
        song = write_sound(tmp_path / f"{name}.wav", gain * tone(440, 0.4), codec="pcm_f32le")
        return reused(demo.txt2vid(RED, tmp_path / f"{name}.mkv", audio=song, keep_work=True, **TINY))

    with monkeypatch.context() as patch, pytest.warns(ltxchain.LtxchainWarning):  # as it was read before
        patch.setattr("ltxchain.chain.media_files.corrections", lambda *_: ())
        patch.setattr(inputs, "read_sound", lambda *given: (piece.clip(-0.5, 0.5) for piece in read_sound(*given)))
        render("hot", 8), render("plain", 0.5)
    with pytest.warns(ltxchain.LtxchainWarning):
        assert (render("hot", 8), render("plain", 0.5)) == ([False], [True])


@pytest.mark.slow
def test_two_threads_on_a_fresh_pipeline_both_work(demo, tmp_path):
    with ltxchain.load("demo", device="cpu") as pipe, ThreadPoolExecutor(2) as pool:
        renders = [pool.submit(pipe.txt2vid, RED, tmp_path / f"{n}.mkv", **TINY) for n in range(2)]
        while wait(renders, timeout=0.001).not_done:
            assert torch.nn.Linear(1, 1).weight.device.type == "cpu"
    expected = demo.txt2vid(RED, tmp_path / "alone.mkv", **TINY)
    assert all(same(render.result(), expected) for render in renders)


def test_a_short_trial_leaves_an_interrupted_renders_chunks(demo, tmp_path):
    request = {"prompt": RED, "output": tmp_path / "a.mkv", **SMALL}
    with pytest.raises(KeyboardInterrupt):
        demo.txt2vid(**request, frames=57, progress=stop_at("Decoding"))
    demo.txt2vid(**request, frames=30, progress=False)  # its prompt and its first chunk are the same
    assert reused(demo.txt2vid(**request, frames=57, progress=False)) == [True] * 3


def test_each_group_of_prompts_is_stored_as_it_ends(demo, tmp_path, monkeypatch):
    shots = [{"prompt": f"{RED} " + "red " * 700 + "ball " * n, "frames": 1, "join": "cut"} for n in range(3)]
    track, groups, hidden_states = Track(shots=shots, size="32x32", stages=1), [], text.hidden_states

    def interrupted_once(gemma, embedded, layers):
        groups.append(len(embedded))
        if len(groups) == 2:
            raise KeyboardInterrupt
        return hidden_states(gemma, embedded, layers)

    monkeypatch.setattr(text, "hidden_states", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        demo.render(track, tmp_path / "a.mkv", progress=False)
    demo.render(track, tmp_path / "a.mkv", progress=False)
    assert groups == [2, 1, 1]


def test_work_folders_removed_in_a_batch_lose_no_finished_film(demo, tmp_path):
    def remove(label, done, _):
        if (
            label == "Denoising"
            and not done
            and (tmp_path / "0.mkv").exists()
            and not (tmp_path / "2.mkv.work").exists()
        ):
            for folder in tmp_path.glob("*.work"):
                shutil.rmtree(folder)

    tracks = {tmp_path / f"{n}.mkv": Track(shots=[{"prompt": GREEN, "frames": 9}], size="64x64") for n in range(3)}
    with pytest.warns(ltxchain.LtxchainWarning, match=r"1\.mkv' failed"):
        first, second, third = demo.render_all(tracks, progress=remove)
    assert same(first, third) and "was removed during the render" in str(second)


def test_a_batch_holds_no_open_file_for_each_output(demo, tmp_path):
    def open_files(outputs):
        counts, track = [], Track(shots=[{"prompt": RED, "frames": 1}], size="32x32", stages=1)

        def count(label, *_):
            if label == "Denoising":
                counts.append(psutil.Process().num_fds())
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            demo.render_all({tmp_path / f"{n}.mkv": track for n in range(outputs)}, progress=count)
        return counts[0]

    assert open_files(30) <= open_files(1) + 2


def test_a_picture_too_large_for_the_ram_is_refused_first(tmp_path):
    Image.new("1", (8000, 6000)).save(tmp_path / "huge.png")
    with ltxchain.load("demo", device="cpu", ram="1GiB") as pipe:
        with pytest.raises(ltxchain.NotEnoughMemoryError, match="largest picture scaled down"):
            pipe.txt2vid(RED, tmp_path / "a.mkv", image=tmp_path / "huge.png", **TINY)
        assert not loaded_units(pipe)


def test_a_long_prompt_is_refused_by_plan_too_and_its_shot_is_named(demo, tmp_path):
    track = Track(shots=[{"prompt": RED, "frames": 9}, {"prompt": "red " * 2000, "frames": 9, "name": "long"}])
    for refuse in (demo.plan, lambda track: demo.render(track, tmp_path / "a.mkv")):
        with pytest.raises(ltxchain.InputError, match=r"^shot 2 \('long'\): .*2,001 tokens") as refusal:
            refuse(track)
        assert refusal.value.place == ("shot", 2, "prompt")


@pytest.fixture
def status_of(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **streams):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(sys, "argv", ["ltxchain", *map(str, arguments)])
            for name, stream in streams.items():
                patch.setattr(sys, name, stream)
            cli.main()
        for stream in streams.values():
            with suppress(OSError):
                stream.close()
        return stopped.value.code or 0

    return run


def test_when_nobody_reads_any_more_the_render_and_its_sheet_are_finished(status_of, tmp_path):
    arguments = "generate", RED, "-o", "a.mp4", "--sheet", "a.png", *FLAGS
    assert status_of(*arguments, stdout=dead_pipe(), stderr=dead_pipe()) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"a.mp4", "a.png"}


def test_a_result_that_cannot_be_printed_is_one_line(status_of, tmp_path, capsys):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert status_of("generate", RED, "-o", "a.mp4", "--sheet", "a.png", *FLAGS, "--json", "-q", stdout=full) == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: The result could not be printed: No space")
    assert (tmp_path / "a.png").exists()


def test_a_removed_working_directory_is_one_line(status_of, tmp_path, capfd):
    tmp_path.rmdir()
    assert status_of("generate", RED, "-o", "a.mp4", *FLAGS) == 2
    assert capfd.readouterr().err == "error: The working directory has been removed. Change to another one.\n"


@pytest.mark.slow
def test_a_files_name_stays_text_in_notices_warnings_and_errors(status_of, tmp_path, capfd):
    name = "a\x1b[2J\nerror: b"
    (tmp_path / f"{name}.json").write_text(json.dumps({"shots": [{"prompt": RED, "frames": 9}], "size": "64x64"}))
    arguments = "render", f"{name}.json", "-o", f"{name}.mkv", "--model", "demo", "--preview", name
    assert status_of(*arguments) == 0
    for path in tmp_path.glob("*.work/*"):
        path.write_text("damaged")
    assert (status_of(*arguments), status_of("pin", f"{name}.json"), status_of("info", name)) == (0, 0, 2)
    printed = "".join(capfd.readouterr())
    assert "damaged" in printed and "\x1b" not in printed and "\nerror: b" not in printed
