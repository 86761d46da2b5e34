"""The bytes that a real-size step moves through elementwise kernels, on the plain path.

The step runs on `meta` tensors, which have shapes and no values. So it needs no GPU, and unlike a time, the
count is the same on every machine.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.random_model import write_model
from benchmarks.harness.shapes import FPS, REAL, SHALLOW, TINY, TINY_CLIP, Clip
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.modules import Network
from ltxchain.memory.precision import BF16, FP8, INT8, NF4
from ltxchain.memory.staging import StagingPair, find_slots
from ltxchain.model import transformer
from ltxchain.placement.weights import Weights
from ltxchain.track.windows import latent_of

_PRODUCTS = "mm", "addmm", "bmm", "_int_mm", "_scaled_mm"
_LISTED_OPERATORS = 8


class Traffic(TorchDispatchMode):
    """Counts what each operator reads and writes, but for the matrix products and attention."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nbytes: Counter[str] = Counter()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.overloadpacket.__name__
        moves_nothing = op.is_view or name == "_unsafe_view" or name.startswith("empty")
        if not (moves_nothing or name in _PRODUCTS or "scaled_dot_product" in name):
            read = args, {key: value for key, value in (kwargs or {}).items() if key != "out"}
            self.nbytes[name] += sum(_touched(x) for x in tree_leaves((read, result)) if isinstance(x, Tensor))
        return result


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = (TINY, TINY_CLIP) if bench.rehearsal else (SHALLOW, Clip())
    path = write_model(shape, bench.folder / "traffic", headers_only=True)
    component = Checkpoint(str(path))["transformer"]
    yield {"clip": clip.fields, "blocks": REAL.layers}
    for precision in BF16, INT8, FP8, NF4:
        counts = _count(Weights(component, precision).network, clip)
        largest = {name: nbytes / 1e9 for name, nbytes in counts.most_common(_LISTED_OPERATORS)}
        yield {f"{precision.name}_gb": counts.total() / 1e9, f"{precision.name}_gb_by_operator": largest}


def step(network: Network, clip: Clip, device: torch.device) -> Callable[..., object]:
    """One evaluation of a chained window, on random values. It takes the blocks, and what runs one."""
    config = network.config
    rows, columns = clip.grid
    widths = config.cross_attention_dim, config.audio_cross_attention_dim
    contexts = [torch.randn(1, TEXT_POSITIONS, width, dtype=torch.bfloat16, device=device) for width in widths]
    video = torch.randn(1, clip.window_latents, rows * columns, config.in_channels, device=device)
    audio = torch.randn(1, clip.window_audio, 1, config.audio_in_channels, device=device)
    sigma = torch.full((1,), 0.725, device=device)
    video_mask = (torch.arange(clip.window_latents) >= latent_of(clip.overlap)).float()[None]
    audio_mask = (torch.arange(clip.window_audio) >= clip.overlap).float()[None]
    seconds = torch.linspace(0, clip.window / FPS, clip.window_latents)[None]
    layouts = (
        transformer.video_layout(network, contexts[0], video_mask, seconds, rows, columns),
        transformer.audio_layout(network, contexts[1], audio_mask),
    )
    return lambda *how: transformer.velocity(network, (video, audio), (sigma, sigma), layouts, *how)


def _count(network: Network, clip: Clip) -> Counter[str]:
    """The work outside the blocks, and one block's as many times as the real model has blocks."""
    meta = torch.device("meta")
    for slots in find_slots(network).values():
        table, key = slots[0]
        StagingPair(table[key], slots).bind(table[key].to(meta))
    evaluate = step(network, clip, meta)
    # The code takes the path of a recent card, which multiplies in fp8, and has one kernel for a norm or attention.
    with (
        torch.no_grad(),
        patch.object(Tensor, "is_cuda", True),
        patch("ltxchain.memory.quantised._multiplies_fp8", return_value=True),
        patch("torch.nn.functional.rms_norm", lambda x, *_: x.clone()),
        patch("torch.nn.functional.scaled_dot_product_attention", lambda queries, *_: torch.empty_like(queries)),
    ):
        with Traffic() as outside:
            evaluate([])
        with Traffic() as with_block:
            evaluate(network.transformer_blocks[:1])
    block: Counter[str] = with_block.nbytes - outside.nbytes
    return Counter[str](outside.nbytes) + Counter({name: REAL.layers * nbytes for name, nbytes in block.items()})


def _touched(tensor: Tensor) -> int:
    """Bytes, counting a broadcast axis once."""
    count = 1
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= size if stride else 1
    return count * tensor.element_size()
