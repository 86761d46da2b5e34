"""How far each precision's picture is from bf16's, on two seconds of the demo model."""

from collections.abc import Iterator

import numpy as np

import ltxchain
from benchmarks.demo import PROMPT
from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.timing import WrongOutputError, check_video
from ltxchain.media.frames import read_frames
from ltxchain.media.images import Pixels
from ltxchain.memory.quantised import LAYERS, QuantisedLinear


def run(bench: Bench) -> Iterator[Figures]:
    seconds = 0.375 if bench.rehearsal else 2
    yield {"weights": "demo", "seconds": seconds}
    reference, _ = _render(bench, "bf16", seconds)
    for precision in ("int8", "fp8", "nf4", "fp32"):  # fp32 shows what rounding alone does
        frames, layers = _render(bench, precision, seconds)
        error = np.square(frames.astype(np.float64) - reference).mean()
        if not error or (precision in LAYERS and not layers):
            raise WrongOutputError(f"{precision} gave bf16's picture, or quantised no layer.")
        yield {precision: {"psnr_db": float(10 * np.log10(255**2 / error)), "quantised_layers": layers}}


def _render(bench: Bench, precision: str, seconds: float) -> tuple[Pixels, int]:
    """Lossless frames, and how many layers held weights of that precision in one byte or less."""
    with ltxchain.load("demo", device=bench.device.torch, precision=precision) as pipe:
        video = pipe.txt2vid(PROMPT, bench.folder / "precision.mkv", seconds=seconds, progress=False)
        modules = ours.placement_of(pipe).network("transformer").modules()
        layers = [layer for layer in modules if isinstance(layer, QuantisedLinear) and layer.weight.itemsize == 1]
    check_video(video.path, video.frames)
    return read_frames(video.path), sum(type(layer) is LAYERS.get(precision) for layer in layers)
