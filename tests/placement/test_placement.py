"""Whole renders on the second device: what is where when, and what running out of memory changes."""

from collections import Counter
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

import ltxchain
from ltxchain.base.errors import LtxchainWarning, NotEnoughMemoryError
from ltxchain.model import text
from ltxchain.placement import machine
from ltxchain.placement.needs import PROMPT_ONLY
from ltxchain.placement.placement import Placement
from ltxchain.track.windows import Geometry
from tests.support import media_files, second_device
from tests.support.outputs import BLUE, RED, frames_of, loaded_units, same, sound_of

THREE_CHUNKS = {"size": "64x64", "window": 17, "overlap": 9, "frames": 33}
ONE_CHUNK = {"size": "64x64", "frames": 9}
ONE_CHUNK_TRACK = ltxchain.Track(shots=[{"prompt": RED, "frames": 9}], size="64x64")
TEXT_PARTS = {"gemma", "projections", "video_connector", "audio_connector"}


pytestmark = pytest.mark.usefixtures("two_steps")


@pytest.fixture
def ledger():
    return second_device.new_ledger()


@pytest.fixture(scope="module")
def render(tmp_path_factory):
    def render(pipe, prompt=RED, shot=ONE_CHUNK, progress=False, **more):
        return pipe.txt2vid(prompt, tmp_path_factory.mktemp("render") / "out.mkv", progress=progress, **shot, **more)

    return render


def load(device=second_device.NAME, precision="fp32", **options):
    return ltxchain.load("demo", device=device, precision=precision, **options)


def watch_phases(patch, ledger, capacities=None):
    """Returns each phase's peak, by name. `capacities` stands for a program that takes memory during some phases."""
    peaks, run = Counter(), Placement.run

    def watched(placement, phase, work, *loras):
        def measured(blocks):
            ledger.take_peak()
            ledger.capacity = (capacities or {}).get(phase, ledger.capacity)
            result = work(blocks)
            peaks[phase] = max(peaks[phase], ledger.take_peak())
            return result

        before = ledger.capacity
        try:
            return run(placement, phase, measured, *loras)
        finally:
            ledger.capacity = before

    patch.setattr(Placement, "run", watched)
    return peaks


@pytest.fixture(scope="module")
def reference(render):
    """By residency: one chunk with just the memory that was forecast, and its phases' peaks."""
    found = {}
    for residency in ("resident", "cycled"):
        with pytest.MonkeyPatch.context() as patch, load(residency=residency) as pipe:
            peaks = watch_phases(patch, second_device.new_ledger(capacity=pipe.plan(ONE_CHUNK_TRACK).vram_bytes))
            found[residency] = render(pipe), peaks
    return found


def parts_on_device(pipe):
    units = loaded_units(pipe).items()
    return {part for (part, _), unit in units if any(pair.is_on(pipe._model.device) for pair in unit.pairs)}


def uploads_by_phase(video):
    return {phase["name"]: phase["uploaded_bytes"] for phase in video.phases}


def assert_equal_within_rounding(first, second):
    assert np.abs(frames_of(first).astype(int) - frames_of(second)).max() <= 1
    assert np.abs(sound_of(first) - sound_of(second)).max() <= 1e-3


@pytest.mark.slow
def test_three_chunks_match_the_cpu_and_each_weight_goes_up_once_and_never_down(ledger, render):
    copies = []  # which keeps them alive, so that no address is used twice
    ledger.before_copy = lambda source, target: copies.append((source, target))
    with load() as pipe, load("cpu") as on_cpu:
        video = render(pipe, shot=THREE_CHUNKS)
        assert len(video.chunks) == 3
        assert_equal_within_rounding(video, render(on_cpu, shot=THREE_CHUNKS))
        hosts = [pair.host for unit in loaded_units(pipe).values() for pair in unit.pairs]

    uploads, weights = Counter(source.data_ptr() for source, _ in copies), {host.data_ptr() for host in hosts}
    assert {uploads[address] for address in weights} == {1}
    assert sum(phase["uploaded_bytes"] for phase in video.phases) == sum(host.nbytes for host in hosts)
    on_device = {target.untyped_storage().data_ptr() for source, target in copies if source.data_ptr() in weights}
    assert not on_device & {source.untyped_storage().data_ptr() for source, _ in copies}


@pytest.mark.slow
def test_a_resident_model_is_not_uploaded_again_and_closing_frees_the_device(ledger, render):
    with load() as pipe:
        embeds = pipe.encode(RED, progress=False)
        assert ledger.live == 0
        first, second = (render(pipe, None, connector_embeds=embeds) for _ in range(2))
        assert ledger.live > 0
    assert ledger.live == 0
    assert same(first, second)
    assert [sum(phase["uploaded_bytes"] for phase in video.phases) > 0 for video in (first, second)] == [True, False]


@pytest.mark.slow
def test_a_cycled_transformer_stays_between_chunks(ledger, render, reference):
    with load(residency="cycled") as pipe:
        video = render(pipe, shot=THREE_CHUNKS | {"frames": 25})
    assert (len(video.chunks), ledger.live) == (2, 0)
    assert uploads_by_phase(video) == uploads_by_phase(reference["cycled"][0])


def test_between_the_stages_the_blocks_that_stay_are_not_uploaded_again(ledger):
    with load(residency="cycled") as pipe:
        placement = pipe._model.placement
        plan = placement.plan_for(replace(PROMPT_ONLY, geometry=Geometry((64, 64), (2, 1))))
        second = replace(plan.phases["denoise"], streamed=3)
        with placement.following(replace(plan, phases=plan.phases | {"denoise": second})):
            placement.run("first_stage", list)
            assert parts_on_device(pipe) == {"transformer"}
            ledger.uploaded = 0
            placement.run("denoise", lambda _: None)
            units = loaded_units(pipe)
            away = [key for key, unit in units.items() if not unit.is_on(pipe._model.device)]
    assert len(away) == 3 < second.blocks
    new = [pair.host for (part, _), unit in units.items() if part != "transformer" for pair in unit.pairs]
    assert ledger.uploaded == sum(host.nbytes for host in new)


@pytest.mark.slow
def test_residency_cannot_change_the_frames(ledger, render, reference, monkeypatch):
    (resident, resident_peaks), (cycled, cycled_peaks) = reference["resident"], reference["cycled"]
    peaks = watch_phases(monkeypatch, ledger)
    with load(residency="streamed") as pipe:
        ledger.capacity = pipe.plan(ONE_CHUNK_TRACK).vram_bytes
        streamed = render(pipe)
    assert same(resident, cycled) and same(resident, streamed)
    assert resident_peaks["decode"] > cycled_peaks["decode"]
    assert cycled_peaks["denoise"] > peaks["denoise"] and cycled_peaks["gemma"] > peaks["gemma"]


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "text_precision"), [("int8", "int8"), ("fp8", "bf16"), ("nf4", "nf4")])
def test_quantised_layers_stream_like_any_other(ledger, render, precision, text_precision):
    videos = []
    for residency in ("resident", "streamed"):
        with load(precision=precision, text_precision=text_precision, residency=residency) as pipe:
            videos.append(render(pipe, stages=1))
    assert same(*videos)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("residency", "phase", "notice"),
    [
        ("resident", "denoise", r"denoise phase; \d of \d blocks are now streamed"),
        ("cycled", "first_stage", r"denoise phase; \d of \d blocks are now streamed"),
        ("resident", "decode", "decode phase; each model is now on it only for its own phase"),
        ("cycled", "gemma", r"text phase; \d of \d blocks are now streamed"),
    ],
)
def test_running_out_of_memory_is_survived_and_changes_nothing(
    ledger, render, reference, monkeypatch, residency, phase, notice
):
    expected, peaks = reference[residency]
    watch_phases(monkeypatch, ledger, {phase: peaks[phase] - 1})
    with load(residency=residency) as pipe, pytest.warns(LtxchainWarning, match=notice):
        video = render(pipe)
    assert same(video, expected)
    assert len(video.warnings) == 1


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["encode", "decode"])
def test_a_codecs_last_resort_is_smaller_portions(ledger, render, monkeypatch, tmp_path, phase):
    clip = media_files.write_clip(tmp_path / "clip.mkv", media_files.numbered(17, (128, 128)))
    shot, capacities = {"size": "128x128", "frames": 8, "stages": 1, "overlap": 17, "video": clip}, {}
    peaks = watch_phases(monkeypatch, ledger, capacities)
    with load(residency="cycled") as pipe:
        expected = render(pipe, shot=shot)
        capacities[phase] = peaks[phase] - 1
        with pytest.warns(LtxchainWarning, match=f"{phase} phase; it goes on in smaller portions"):
            assert_equal_within_rounding(render(pipe, shot=shot), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize("phase", ["gemma", "first_stage", "denoise", "decode"])
def test_with_nothing_left_to_give_it_says_so_and_the_next_render_works(ledger, render, reference, monkeypatch, phase):
    capacities = {phase: 0}
    watch_phases(monkeypatch, ledger, capacities)
    with load() as pipe:
        with pytest.raises(NotEnoughMemoryError, match="nothing left to move"):
            render(pipe)
        assert not parts_on_device(pipe)
        capacities.clear()
        assert same(render(pipe), reference["resident"][0])


@pytest.mark.slow
def test_memory_that_a_library_could_not_get_counts_as_running_out(ledger, render, reference):
    with load() as pipe:
        embeds = pipe.encode(RED, progress=False)
        render(pipe, None, connector_embeds=embeds)  # so that the kernels' check is done
        ledger.before_copy = second_device.failing_at(3, lambda _: RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"))
        with pytest.warns(LtxchainWarning, match="ran out of memory"):
            assert same(render(pipe, None, connector_embeds=embeds), reference["resident"][0])


@pytest.mark.parametrize(("windows", "notice"), [(True, "pageable from now on"), (False, "blocks are now streamed")])
def test_only_on_windows_does_the_drivers_refusal_unpin_the_weights(ledger, monkeypatch, windows, notice):
    def work(_):
        if errors:
            raise errors.pop()
        return [pair.host for unit in loaded_units(pipe).values() for pair in unit.pairs]

    monkeypatch.setattr("ltxchain.placement.placement.on_windows", lambda: windows)
    errors = []
    with load(residency="cycled") as pipe:
        placement = pipe._model.placement
        with placement.following(placement.plan_for(PROMPT_ONLY)):
            pinned = placement.run("denoise", work)
            addresses = {host.data_ptr() for host in pinned}
            monkeypatch.setattr(torch.Tensor, "is_pinned", lambda tensor: tensor.data_ptr() in addresses)
            errors.append(RuntimeError("CUDA kernel launch failed: out of memory"))
            with pytest.warns(LtxchainWarning, match=notice) as caught:
                hosts = placement.run("denoise", work)
    assert ({host.is_pinned() for host in hosts}, len(caught)) == ({not windows}, 1)


@pytest.mark.slow
def test_a_failure_at_any_point_leaves_nothing_on_the_device(ledger, render, reference):
    with load(residency="streamed") as pipe:
        uploads = []
        ledger.before_copy = lambda _, target: uploads.append(target.device == second_device.DEVICE)
        render(pipe)
        # tests/memory/test_staging.py fails every single copy of an onload; these fall in each phase of a render.
        for count in (sum(uploads) * percent // 100 for percent in (0, 2, 4, 6, 8, 12, 20, 40, 80)):
            ledger.before_copy = second_device.failing_at(count, KeyboardInterrupt)
            with pytest.raises(KeyboardInterrupt):
                render(pipe)
            assert not parts_on_device(pipe), count
        assert same(render(pipe), reference["resident"][0])


@pytest.mark.slow
def test_gemma_has_the_device_to_itself_and_is_loaded_once(ledger, render, monkeypatch):
    company, project = [], text.project

    def watched(connectors, states):
        company.append(parts_on_device(pipe))
        return project(connectors, states)

    monkeypatch.setattr(text, "project", watched)
    with load(residency="resident") as pipe:
        render(pipe)
        assert "transformer" in parts_on_device(pipe) and not parts_on_device(pipe) & TEXT_PARTS
        second = render(pipe, BLUE)
    assert company == [{"gemma", "projections"}] * 2
    assert "load" not in [phase["name"] for phase in second.phases]


def test_hidden_states_are_gone_before_the_transformer_boards(ledger, render, monkeypatch):
    held, run = {}, Placement.run

    def watched(placement, phase, *rest):
        held[phase] = ledger.live
        return run(placement, phase, *rest)

    monkeypatch.setattr(Placement, "run", watched)
    with load() as pipe:
        render(pipe)
    assert held["first_stage"] == 0 < held["audio_connector"]


def test_gemma_is_back_on_the_host_after_an_error(ledger, monkeypatch):
    with load() as pipe:
        expected = pipe.encode(RED, progress=False)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(text, "project", lambda *_: 1 / 0)
            pipe.encode(RED, progress=False)
        assert not parts_on_device(pipe)
        assert torch.equal(pipe.encode(RED, progress=False).video, expected.video)


@pytest.mark.slow
def test_a_refused_pin_is_one_warning(ledger, render, reference, monkeypatch):
    found, allocate = machine.Machine.found, torch.empty_strided

    def refusing(*args, pin_memory=False, **kwargs):
        if pin_memory:
            raise RuntimeError("CUDA error: out of memory")
        return allocate(*args, **kwargs)

    monkeypatch.setattr(torch, "empty_strided", refusing)
    monkeypatch.setattr(machine.Machine, "found", lambda *args: replace(found(*args), pinnable=2**40))
    with load() as pipe, pytest.warns(LtxchainWarning, match="refused to pin") as caught:
        first, second = render(pipe), render(pipe, BLUE)
    assert (len(caught), len(first.warnings), second.warnings) == (1, 1, [])
    assert same(first, reference["resident"][0])


@pytest.mark.slow
def test_vram_is_obeyed(render, reference):
    expected, peaks = reference["resident"]
    budget = max(peaks.values()) - 1
    ledger = second_device.new_ledger()
    with load(vram=budget) as pipe:
        assert same(render(pipe), expected)
    assert 0 < ledger.peak <= budget
    with load(vram="1MiB") as pipe, pytest.raises(NotEnoughMemoryError, match=r"over the 1\.0 MiB budget"):
        ledger = second_device.new_ledger()
        render(pipe)
    assert ledger.uploaded == 0


@pytest.mark.slow
@pytest.mark.parametrize("device", [second_device.NAME, "cpu"])
def test_ram_is_obeyed_by_leaving_weights_on_disk(ledger, render, device):
    with load(device) as pipe:
        expected, roomy = render(pipe), pipe.plan(ONE_CHUNK_TRACK)
    with load(device, ram=roomy.ram_bytes) as pipe:
        assert same(render(pipe), expected)
        plan, staged = pipe.plan(ONE_CHUNK_TRACK), loaded_units(pipe)
        mapped = [m for m in psutil.Process().memory_maps(grouped=False) if m.path.endswith(".safetensors")]
        spans = [range(*(int(end, 16) for end in m.addr.split("-"))) for m in mapped]
        hosts = [pair.host for unit in staged.values() for pair in unit.pairs]
        on_disk = sum(host.nbytes for host in hosts if any(host.data_ptr() in span for span in spans))
    assert plan.ram_bytes < roomy.ram_bytes
    assert on_disk > 0.9 * plan.mapped_bytes > 0  # vectors and tables are always in RAM


@pytest.mark.slow
def test_images_footage_and_soundtracks_match_the_cpu(ledger, tmp_path, monkeypatch):
    image = media_files.write_image(tmp_path / "image.png", media_files.quadrants())
    clip = media_files.write_clip(tmp_path / "clip.mkv", media_files.numbered(12), sound=media_files.tone(330, 0.5))
    song = media_files.write_sound(tmp_path / "song.flac", media_files.tone(440, 1))
    shots = [{"prompt": RED, "frames": 8, "video": clip}, {"prompt": RED, "frames": 16, "image": image, "join": "cut"}]
    track = ltxchain.Track(shots=shots, audio=song, keyframes=[{"at": 0.75, "image": image}], size="64x64", overlap=9)
    peaks = watch_phases(monkeypatch, ledger)
    with load(residency="cycled") as pipe, load("cpu") as on_cpu:
        video = pipe.render(track, tmp_path / "device.mkv", progress=False)
        forecast = {phase["name"]: phase["vram_bytes"] for phase in pipe.plan(track).phases}
        assert all(0 < peaks[name] <= forecast[name] for name in ("encode", "denoise", "decode"))
        assert_equal_within_rounding(video, on_cpu.render(track, tmp_path / "cpu.mkv", progress=False))
