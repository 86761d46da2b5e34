"""The product's own render at the real model's shapes, on the second device, with no weight read or written.

`python -m tests.support.weightless [SECONDS]` prints the tables in docs/memory.md. By default a track has two windows.
"""

import itertools
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import pytest

import ltxchain
from ltxchain.checkpoint.families import LTX_2_3, LTX_2_5
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.memory.budget import GIB, parse_bytes
from ltxchain.memory.device import Device
from ltxchain.model.block import run_block
from ltxchain.model.denoiser import Denoiser
from ltxchain.placement.machine import CARD_ROOM
from ltxchain.placement.memory_plan import DENOISE_PHASES
from ltxchain.placement.placement import Placement
from ltxchain.tuning.kernel_choice import KernelChoice, KernelChooser
from tests.support import media_files, recipes, second_device
from tests.support.checkpoints import write_published_header, write_real_headers, write_real_headers_25, write_sparse
from tests.support.hollow_kernels import hollow_kernels

LONGEST_PROMPT = "x" * 1023  # the test tokenizer has a token for each character
TWO_STAGES = "first_stage", "denoise"  # the names of their phases
# The card, the RAM, the size, the precision that `auto` should choose, and the kernels that it is run on.
MACHINES = [
    ("16GiB", "32GiB", "960x960", "int8", "library"),
    ("16GiB", "64GiB", "1920x1080", "int8", "triton"),
    ("36GiB", "64GiB", "960x960", "bf16", "plain"),
    ("8GiB", "16GiB", "768x512", "nf4", "plain"),
]


@contextmanager
def weightless(files, card, precision, every_block=False, layers="plain", **options):
    """A pipeline and its ledger. The device holds what a `card` of that size leaves for tensors, and no more.

    `layers` names the kernels of the 8-bit layers and of the norms.
    """
    capacity = parse_bytes(card, "card") - CARD_ROOM
    ledger = second_device.new_ledger(weightless=True, capacity=capacity)
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as cache, hollow_kernels(layers):
        hollow_cache(patch, cache)
        patch.setattr(Device, "take_peak_bytes", lambda _: ledger.take_peak())
        patch.setattr(Stored, "read_into", _reading_no_weights(Stored.read_into))
        patch.setattr("ltxchain.placement.machine.spare_ram", lambda: 2**40)
        patch.setattr(KernelChooser, "check", lambda *_: None)
        patch.setattr(KernelChooser, "choose", lambda *_: KernelChoice(("default",), False, layers, layers))
        patch.setattr("ltxchain.output.piece_files.PieceFiles.writing", lambda *_: nullcontext(len))  # not encoded
        patch.setattr("ltxchain.output.pictures.Pictures.figures", lambda *_: None)
        patch.setattr("ltxchain.output.reel.Reel.write", lambda *_, **__: None)
        patch.setattr("ltxchain.pipeline.delivery.Health", lambda _: mock.Mock(report=lambda _: []))
        # A second step holds all that any later one does.
        recipes.shorten(patch, ((1.0, 0.0), (0.9, 0.5, 0.0)))
        if not every_block:
            patch.setattr(KernelChooser, "block_function", mock.Mock(return_value=_skipping_most_blocks(run_block)))
        patch.setattr(Denoiser, "denoise", _once_for_each_kind_of_window(Denoiser.denoise))
        with ltxchain.load(**files, device=second_device.NAME, vram=capacity, precision=precision, **options) as pipe:
            yield pipe, ledger


def hollow_cache(patch, folder):
    """Nothing is quantised, hashed or read ahead, and the cached files are sparse."""
    patch.setenv("LTXCHAIN_CACHE", str(folder))
    patch.setattr("ltxchain.checkpoint.cache.write_tensors", lambda path, layout, *_, **__: write_sparse(path, layout))
    patch.setattr("ltxchain.checkpoint.cache.shutil.disk_usage", lambda _: mock.Mock(free=2**40))
    patch.setattr("ltxchain.checkpoint.formats.digest.Digest._hash", lambda *_: 0)
    patch.setattr(Stored, "page_in", lambda _: None)


def peaks_of(video):
    names = {phase["name"] for phase in video.phases}
    return {name: max(p["peak_device_bytes"] for p in video.phases if p["name"] == name) for name in names}


def render_watched(pipe, ledger, prompt, output, **shot):
    """The video, and for each of the plan's own phases, such as one stage, its peak and its plan."""
    watched, run = {}, Placement.run

    def watching(placement, name, work, *loras, **branches):
        def measured(blocks):
            ledger.take_peak()  # of the phase before, whose weights have only now left
            result = work(blocks)
            watched[name] = max(ledger.peak, watched.get(name, [0])[0]), placement.plan.phases[name]
            return result

        return run(placement, name, measured, *loras, **branches)

    with mock.patch.object(Placement, "run", watching):
        return pipe.txt2vid(prompt, output, progress=False, **shot), watched


def cast_shot(folder):
    """The options that name LoRAs of the published shapes, and the keys of a shot with a sheet and a voice."""
    loras = {
        name: write_published_header(folder / f"{name}.safetensors", getattr(LTX_2_3, name))
        for name in ("sheet_lora", "voice_lora")
    }
    image = media_files.write_image(folder / "mara.png", media_files.quadrants((640, 360)))
    voice = media_files.write_sound(folder / "mara.flac", media_files.tone(440, 10))
    return loras, {"prompt": "@mara", "cast": {"mara": {"look": "a woman", "images": [image], "voice": voice}}}


def detailed_model(folder):
    """The options that load LTX-2.5 with the detailed recipe."""
    lora = write_published_header(folder / "detail.safetensors", LTX_2_5.detail_lora)
    return write_real_headers_25(folder) | {"detail_lora": lora, "recipe": "detailed"}


def _reading_no_weights(read_into):
    """Their host tensors are allocated and never touched, so they take no RAM."""
    return lambda stored, host: read_into(stored, host) if "checksum" in stored.file.metadata else host


def _skipping_most_blocks(run_block):
    """All still board or stream. Their shapes are the same, so two in a row need what any two do."""
    calls = itertools.count()
    return lambda block, video, audio, *rest: (
        run_block(block, video, audio, *rest) if next(calls) % 48 >= 46 else (video, audio)
    )


def _once_for_each_kind_of_window(denoise):
    results = {}

    def remembering(self, stage, inputs, *rest):
        guides = [guide.latents.shape for guide in inputs.guides]
        masks = inputs.video_mask.unique(), inputs.audio_mask.unique()
        kind = repr([stage, inputs.video.shape, inputs.audio.shape, guides, masks, inputs.slots])
        if kind not in results:
            results[kind] = denoise(self, stage, inputs, *rest)
        return results[kind]

    return remembering


def _print_table(folder, seconds=9):
    files = write_real_headers(folder)
    print("| Card | RAM | Size | Precision | Kernels | Gemma | Stage 1 | Stage 2 | Decode | Blocks streamed |")
    print("|---" * 10 + "|")
    for card, ram, size, precision, layers in MACHINES:
        with weightless(files, card, precision, layers=layers, ram=ram) as (pipe, ledger):
            _, watched = render_watched(pipe, ledger, LONGEST_PROMPT, folder / "out.mkv", size=size, seconds=seconds)
        phases = [watched[name] for name in ("gemma", *TWO_STAGES, "decode")]
        cells = [f"{peak / GIB:.2f} / {phase.peak_bytes / GIB:.2f}" for peak, phase in phases]
        streamed = ", ".join(str(watched[name][1].streamed) for name in TWO_STAGES)
        print(f"| {' | '.join([card, ram, size, precision, layers, *cells, streamed])} |", flush=True)


def _print_features(folder):
    files, (loras, shot) = write_real_headers(folder), cast_shot(folder)
    cast = files | loras, shot | {"size": "960x960", "frames": 121}
    plain = {"prompt": LONGEST_PROMPT, "size": "960x544", "frames": 217}
    print("| Render | Kernels | Stages | Blocks streamed |\n" + "|---" * 4 + "|")
    for title, layers, options, keys in [
        ("A sheet and a voice at 960x960", "library", *cast),
        ("The same in one stage", "triton", cast[0], cast[1] | {"stages": 1}),
        ("`--upscale 2` of 960x544", "library", files, plain | {"upscale": 2}),
        ("`--recipe detailed` at 1920x1088", "triton", detailed_model(folder), plain | {"size": "1920x1088"}),
    ]:
        with weightless(options, "16GiB", "int8", layers=layers, ram="32GiB") as (pipe, ledger):
            _, watched = render_watched(pipe, ledger, output=folder / "out.mkv", **keys)
        stages = [watched[name] for name in DENOISE_PHASES if name in watched]
        peaks = ", ".join(f"{peak / GIB:.2f}/{phase.peak_bytes / GIB:.2f}" for peak, phase in stages)
        print(f"| {title} | {layers} | {peaks} | {', '.join(str(phase.streamed) for _, phase in stages)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        _print_table(Path(scratch), *map(float, sys.argv[1:]))
    print()
    with TemporaryDirectory() as scratch:
        _print_features(Path(scratch))
