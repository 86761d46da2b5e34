"""The bytes that a real-size step and decode move through elementwise kernels, and how many kernels a step launches.

They run on `meta` tensors, which have shapes and no values. So they need no GPU, and unlike a time, the count is the
same on every machine. "Tuned" is int8 on our Triton kernels, whose quantising is counted apart.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import torch

from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.counting import Traffic
from benchmarks.harness.decode_traffic import decode_traffic
from benchmarks.harness.page import NOT_MEASURED
from benchmarks.harness.shapes import FPS, REAL, SHALLOW, TINY, TINY_CLIP, Clip
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.kernel_set import PLAIN, Kernels
from ltxchain.kernels.precision import BF16, FP8, INT8, NF4
from ltxchain.memory.staging import StagingPair, find_slots
from ltxchain.model import transformer
from ltxchain.options import Options
from ltxchain.placement.weights import Weights
from ltxchain.track.windows import latent_of

TUNED = Kernels(layers="triton", norms="triton")
_LISTED_OPERATORS = 8


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = (TINY, TINY_CLIP) if bench.rehearsal else (SHALLOW, Clip())
    component = Checkpoint(Options(str(bench.headers(shape))))["transformer"]
    codec = Checkpoint(Options(str(bench.headers(TINY if bench.rehearsal else REAL))))["vae"]
    vae = copy.deepcopy(codec.skeleton).to("meta")  # A skeleton keeps its few buffers on the host.
    yield {"clip": clip.fields, "blocks": REAL.layers}
    for precision in BF16, INT8, FP8, NF4:
        yield _figures(precision.name, count(Weights(component, precision).network, clip))
    yield {"decode_plain_gb": decode_traffic(vae, clip, "plain").total() / 1e9}
    if find_spec("triton"):
        tuned = count(Weights(component, INT8).network, clip, TUNED)
        yield _figures("tuned", tuned) | {"tuned_quantising_gb": tuned.quantising_bytes / 1e9}
        yield {"decode_gb": decode_traffic(vae, clip, "triton").total() / 1e9}
    else:
        yield dict.fromkeys(("tuned_gb", "decode_gb"), f"{NOT_MEASURED}: it needs Triton")


def _figures(name: str, traffic: Traffic) -> Figures:
    largest = {operator: nbytes / 1e9 for operator, nbytes in traffic.nbytes.most_common(_LISTED_OPERATORS)}
    return {
        f"{name}_gb": traffic.nbytes.total() / 1e9,
        f"{name}_launches": traffic.launches,
        f"{name}_gb_by_operator": largest,
    }


def step(network: Network, clip: Clip, device: torch.device) -> Callable[..., object]:
    """One evaluation of a chained window, on random values. It takes the rest of `velocity`'s arguments."""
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
    return partial(transformer.velocity, network, (video, audio), (sigma, sigma), layouts)


def count(network: Network, clip: Clip, kernels: Kernels = PLAIN) -> Traffic:
    """The work outside the blocks, and one block's as many times as the real model has them."""
    evaluate = weightless_step(network, clip)
    with as_on_a_card():
        with Traffic() as total:
            evaluate([], kernels=kernels)
        with Traffic() as with_block:
            evaluate(network.transformer_blocks[:1], kernels=kernels)
    block = with_block.nbytes - total.nbytes
    total.nbytes.update({name: REAL.layers * nbytes for name, nbytes in block.items()})
    total.quantising_bytes += REAL.layers * (with_block.quantising_bytes - total.quantising_bytes)
    total.launches += REAL.layers * (with_block.launches - total.launches)
    return total


def weightless_step(network: Network, clip: Clip) -> Callable[..., object]:
    """As `step`, on `meta`, where it also puts `network`."""
    meta = torch.device("meta")
    for slots in find_slots(network).values():
        table, key = slots[0]
        StagingPair(table[key], slots).bind(table[key].to(meta))
    return step(network, clip, meta)


@contextmanager
def as_on_a_card() -> Iterator[None]:
    """Take the path of a recent card, which multiplies in fp8, and has one kernel for a norm or attention."""
    with (
        torch.no_grad(),
        patch.object(torch.Tensor, "is_cuda", True),
        patch("ltxchain.kernels.quantised._multiplies_fp8", return_value=True),
        patch("torch.nn.functional.rms_norm", lambda x, *_: x.clone()),
        patch("torch.nn.functional.scaled_dot_product_attention", _fused_attention),
    ):
        yield


def _fused_attention(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return torch.ops.aten._scaled_dot_product_flash_attention(queries, keys, values)[0]  # type: ignore[no-any-return]
