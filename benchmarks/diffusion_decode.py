"""The diffusion decoder as one stream, against diffusers' decode of the same frames in its default tiles.

diffusers' own attention cannot run at these sizes: it needs a kernel from the hub, or a mask over all pairs of tokens.
So it is given comfy-kitchen's `na3d`, and in a second row the kernel that we run on, which leaves only the other gains.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from diffusers import LTX2VideoDiffusionDecoderModel
from torch import Tensor

from benchmarks.harness import timing
from benchmarks.harness.bench import Bench, Figures, unless_out_of_memory
from benchmarks.harness.shapes import Clip
from ltxchain.checkpoint import configs, modules
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels import library, neighbourhood
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.model.video_decoder import DiffusionDecoder
from ltxchain.options import Options
from ltxchain.placement.memory_plan import CODEC_BYTES
from ltxchain.track.windows import latent_of
from ltxchain.tuning.kernel_choice import KernelChooser

# (queries, keys, values, window), each tensor being [1, frames, rows, columns, heads, head width].
WholeAttention = Callable[[Tensor, Tensor, Tensor, tuple[int, int, int]], Tensor]

SHALLOW = {"stage_depths": [1, 1, 1, 1, 2]}
NARROW = SHALLOW | {"stage_channels": [512, 256, 128, 128, 64]}
TINY = SHALLOW | {"latent_channels": 4, "head_dim": 16, "stage_channels": [128, 64, 32, 32, 16]}
# The smallest picture that the peer takes. It tiles that only in time, and so wastes less than on a real one.
SMALLEST = Clip(224, 224, chunks=2)
_PEERS_NAMES = {
    r"attn\.proj": "attn.to_out.0",
    r"([qk])_norm": r"norm_\1",
    r"t_embedder\.mlp\.0": "t_embedder.timestep_embedder.linear_1",
    r"t_embedder\.mlp\.2": "t_embedder.timestep_embedder.linear_2",
}


def run(bench: Bench) -> Iterator[Figures]:
    name, changes, clip = _setting(bench)
    network = random_network(**changes).to(bench.device.torch, PRECISIONS[bench.plain].dtype)
    shape = latent_of(clip.frames), *clip.grid, network.config.latent_channels
    latents = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    kernels = KernelChooser(bench.device, Options()).for_decoder(network)
    yield {
        "weights": f"random, {name}",
        "clip": clip.fields,
        "warm_up": "17 frames of each variant",
        "kernels": kernels,
    }

    attentions: dict[str, WholeAttention] = {"peer_on_our_attention": partial(frame_by_frame, kernels)}
    if find_spec("comfy_kitchen"):
        attentions["peer_on_na3d"] = na3d
    sides = {"ours": partial(decode, network, kernels)}
    for side, attention in attentions.items():
        peer = peer_of(network, attention)
        peer.enable_tiling()
        sides[side] = partial(peers_decode, peer)

    def variants(given: Tensor) -> dict[str, timing.Variant]:
        return {side: partial(timing.timed, partial(work, given), bench.device) for side, work in sides.items()}

    def measure() -> Figures:
        times = bench.alternate(variants(latents), variants(latents[:3]).values(), passes=2)
        return {f"speedup_over_{side}": timing.ratio(times[side], times["ours"]) for side in attentions} | times

    yield {"decode": unless_out_of_memory(measure)}


def _setting(bench: Bench) -> tuple[str, dict[str, Any], Clip]:
    """In words, as changes to the real config, and the clip."""
    if bench.rehearsal:
        return "tiny", TINY | {"stage_kernels": [[3, 3, 3]] * 5}, Clip(96, 96, 17, 9, chunks=1)
    if bench.device.is_cuda:
        return "real size", {}, Clip(chunks=2)
    if bench.quick:
        return "a quarter of the widths, 6 blocks of 24", NARROW, SMALLEST
    return "real widths, 6 blocks of 24", SHALLOW, SMALLEST


def random_network(**changes: object) -> Network:
    """The real config, with these changes."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = modules.build("diffusion_decoder", configs.diffusion_decoder(LTX_2_5.config) | changes)
    return network.requires_grad_(False)


@torch.no_grad()
def decode(network: Network, kernels: str, latents: Tensor) -> Tensor:
    """[frames, height, width, 3], on the device."""
    decoder = DiffusionDecoder(network)
    coverage = decoder.coverage(range(8 * len(latents) - 7), len(latents))
    stream = decoder.stream(network, lambda a, b: latents[a:b], len(latents), coverage, CODEC_BYTES[0], kernels)
    return torch.cat(list(stream))


def peer_of(network: Network, attention: WholeAttention) -> Network:
    """diffusers' model on the same weights."""
    config = network.config
    weights: dict[str, Tensor] = {}
    with torch.device("meta"):
        peer = LTX2VideoDiffusionDecoderModel(
            latent_channels=config.latent_channels,
            decoder_head_dim=config.head_dim,
            decoder_stage_channels=config.stage_channels,
            decoder_stage_depths=config.stage_depths,
            decoder_stage_kernels=config.stage_kernels[:-1],
            decoder_stage5_kernel=config.stage_kernels[-1],
        )
    for name, weight in network.state_dict().items():
        theirs = name
        for pattern, replacement in _PEERS_NAMES.items():
            theirs = re.sub(pattern, replacement, theirs)
        if ".qkv." in name:
            weights |= {theirs.replace("qkv", f"to_{x}"): part for x, part in zip("qkv", weight.chunk(3), strict=True)}
        elif not name.endswith("type_emb"):
            weights[theirs] = weight
    peer.load_state_dict(weights, assign=True)

    def processor(layer: Network, x: Tensor, _: None) -> Tensor:
        queries, keys, values = layer.project_qkv(x)
        return layer.to_out[0](attention(queries, keys, values, layer.kernel_size).flatten(-2))  # type: ignore[no-any-return]

    peer.set_attn_processor(processor)
    return peer


@torch.no_grad()
def peers_decode(peer: Network, latents: Tensor) -> Tensor:
    weight = peer.decoder.conv_in.weight
    raw = (latents.to(weight.device) * peer.latents_std + peer.latents_mean).to(weight.dtype)
    return peer.decode(raw.permute(3, 0, 1, 2)[None]).sample[0].permute(1, 2, 3, 0)  # type: ignore[no-any-return]


def na3d(queries: Tensor, keys: Tensor, values: Tensor, window: tuple[int, int, int]) -> Tensor:
    library.load()
    return torch.ops.comfy_kitchen.na3d(queries, keys, values, list(window), [False] * 3, 1.0)  # type: ignore[no-any-return]


def frame_by_frame(kernels: str, queries: Tensor, keys: Tensor, values: Tensor, window: tuple[int, int, int]) -> Tensor:
    attend, mixed = neighbourhood.named(kernels, window[1:]), torch.empty_like(queries)
    for frame, own in enumerate(queries[0]):
        seen = neighbourhood.within(frame, window[0], queries.shape[1])
        unscaled = own * own.shape[-1] ** 0.5  # diffusers has scaled its queries already
        mixed[0, frame] = attend(unscaled, *(x[0, seen.start : seen.stop] for x in (keys, values)))
    return mixed
