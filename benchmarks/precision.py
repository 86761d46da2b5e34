"""How far each precision's picture is from bf16's, on two seconds of the demo model."""

from collections.abc import Iterator

import numpy as np

import ltxchain
from benchmarks.demo import PROMPT
from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.timing import WrongOutputError, check_video
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.kernels.quantised import QuantisedLinear
from ltxchain.media.frames import read_frames
from ltxchain.media.images import Pixels
from ltxchain.options import Options

_PRECISIONS = "int8", "fp8", "nf4", "fp32"  # fp32 shows what rounding alone does


def run(bench: Bench) -> Iterator[Figures]:
    fields = {"frames": 9, "size": "32x32", "stages": 1} if bench.rehearsal else {"seconds": 2}
    yield {"weights": "demo", "clip": fields}
    reference, _ = _render(bench, "bf16", fields)
    for precision in ("int8",) if bench.rehearsal else _PRECISIONS:
        frames, layers = _render(bench, precision, fields)
        error = np.square(frames.astype(np.float64) - reference).mean()
        if not error or (PRECISIONS[precision].layer and not layers):
            raise WrongOutputError(f"{precision} gave bf16's picture, or quantised no layer.")
        yield {precision: {"psnr_db": float(10 * np.log10(255**2 / error)), "quantised_layers": layers}}


def _render(bench: Bench, precision: str, fields: Figures) -> tuple[Pixels, int]:
    """Lossless frames, and how many layers held weights of that precision in one byte or less."""
    with ltxchain.Pipeline(Options("demo", device=str(bench.device.torch), precision=precision)) as pipe:
        video = pipe.txt2vid(PROMPT, bench.folder / "precision.mkv", progress=False, **fields)
        modules = ours.model_of(pipe).placement.network("transformer").modules()
        layers = [layer for layer in modules if isinstance(layer, QuantisedLinear) and layer.weight.itemsize == 1]
    check_video(video.path, video.frames)
    return read_frames(video.path), sum(type(layer) is PRECISIONS[precision].layer for layer in layers)
