"""ltxchain, a render or a single phase at a time. Only this file reaches behind the public surface of a pipeline."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import FPS, Clip
from benchmarks.harness.timing import Sample, check_video, phased, timed
from ltxchain import Pipeline, Track
from ltxchain.chain import workload
from ltxchain.chain.recipe_choice import recipe_for
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.modules import Network
from ltxchain.memory.staging import Staged
from ltxchain.model import video_codec
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.model.tokens import Tokens
from ltxchain.model.window import WindowInputs
from ltxchain.output.decoding import to_uint8
from ltxchain.pipeline.model import Model
from ltxchain.placement.needs import Demand
from ltxchain.recipe import Guidance, Recipe
from ltxchain.track.windows import Geometry, latent_of
from ltxchain.tuning.kernel_choice import KernelChoice

SIGMA = 0.725  # of the step that is measured
_UNGUIDED = Guidance()


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def model_of(pipe: Pipeline) -> Model:
    return pipe._model


def skeleton(pipe: Pipeline, component: str) -> Network:
    return model_of(pipe).checkpoint[component].skeleton


def forcing(kernel: str) -> AbstractContextManager[object]:
    """That kernel is used wherever it works, in place of the one that the card would choose."""
    return patch.dict(os.environ, LTXCHAIN_KERNELS=kernel)


def kernels(pipe: Pipeline, clip: Clip) -> KernelChoice:
    """Those that a short track of such windows runs on."""
    model = model_of(pipe)
    precisions = model.placement.plan_for(_demand(clip)).precisions
    return model.kernels.choose(model.placement.host.weights("transformer", precisions))


def uses(pipe: Pipeline, clip: Clip, kernel: str) -> bool:
    choice = kernels(pipe, clip)
    return choice.compile if kernel == "compiled" else kernel in (choice.layers, choice.norms)


def fewer_steps(steps: int) -> AbstractContextManager[object]:
    """Every stage of a render takes only that many steps. All shapes and kernels stay the same."""

    def shortened(track: Track, checkpoint: Checkpoint) -> Recipe:
        recipe = recipe_for(track, checkpoint)
        stages = tuple(replace(stage, sigmas=(*stage.sigmas[:-1][:steps], 0.0)) for stage in recipe.stages)
        return replace(recipe, stages=stages)

    return patch.object(workload, "recipe_for", shortened)


def render(pipe: Pipeline, clip: Clip, folder: Path, steps: int | None = None, **fields: Any) -> Sample:
    """From the prompt to a finished file. A warm-up may ask for fewer `steps` a stage."""
    fields = clip.fields | ({} if "connector_embeds" in fields else {"prompt": PROMPT}) | fields
    with fewer_steps(steps) if steps else nullcontext():
        start = time.perf_counter()
        video = pipe.txt2vid(output=folder / "ours.mp4", progress=False, **fields)
        seconds = time.perf_counter() - start
    check_video(video.path, fields["frames"])
    return phased(seconds, video.phases)


def encode(pipe: Pipeline) -> Tensor:
    return pipe.encode(PROMPT, progress=False).video


def on_device(
    pipe: Pipeline, clip: Clip, phase: str, passes: int = 1, layers: str = "plain"
) -> AbstractContextManager[Iterable[Network]]:
    """With that phase's weights placed as they would be to render the clip. Yields its blocks."""
    demand = replace(_demand(clip), prompts=int(phase.endswith("connector")), passes=passes)
    return model_of(pipe).placement.on_device(phase, demand, layers=layers)


def staged_units(pipe: Pipeline, clip: Clip) -> list[Staged]:
    """What denoising loads, back on the host."""
    with on_device(pipe, clip, "denoise"):
        return [held.staged for held in model_of(pipe).placement.host.loaded.values()]


@contextmanager
def stepping(
    pipe: Pipeline, clip: Clip, blocks: bool = True, guidance: Guidance = _UNGUIDED
) -> Iterator[Callable[[], Callable[[], Tensor]]]:
    """Yields what sets up a chained window, whose first latents are given. That returns one step of the window."""
    model = model_of(pipe)
    config = skeleton(pipe, "transformer").config
    video = noise(clip.window_latents, *clip.grid, config.in_channels)
    audio = noise(clip.window_audio, config.audio_in_channels)
    video_mask = (torch.arange(len(video)) >= latent_of(clip.overlap)).float()
    audio_mask = (torch.arange(len(audio)) >= round(clip.overlap / FPS * 25)).float()
    tokens = Tokens(WindowInputs(video, video_mask, audio, audio_mask, FPS), model.device.torch)
    state = tokens.pack([video], audio)
    contexts = noise(1, 1024, config.cross_attention_dim), noise(1, 1024, config.audio_cross_attention_dim)
    prompt = ConnectorEmbeds(PROMPT, "random", *contexts)
    choice = kernels(pipe, clip)

    placed = on_device(pipe, clip, "denoise", len(guidance.passes), choice.layers or "plain")
    with placed as stream:
        denoiser = Denoiser(
            model.placement.network("transformer"),
            stream if blocks else [],
            lambda _, latents: latents,
            model.device,
            model.kernels.block_function(choice, recurring_shape=True),
            model.placement.plan.portions.feed_forward_tokens,
            model.kernels.kernels(choice),
        )

        def begin() -> Callable[[], Tensor]:
            velocities = denoiser.velocities(tokens, guidance, prompt, prompt)
            return lambda: velocities(state, SIGMA)["positive"].video

        yield begin


def step(pipe: Pipeline, clip: Clip, blocks: bool = True, count: int = 1, guidance: Guidance = _UNGUIDED) -> Sample:
    with stepping(pipe, clip, blocks, guidance) as begin:
        return timed(begin(), model_of(pipe).device, count)


def uploaded_bytes(pipe: Pipeline, clip: Clip, guidance: Guidance = _UNGUIDED) -> int:
    """Of weights, in one step."""
    device = model_of(pipe).device
    with stepping(pipe, clip, guidance=guidance) as begin:
        one_step = begin()
        before = device.uploaded_bytes
        timed(one_step, device)
        return device.uploaded_bytes - before


def decode(pipe: Pipeline, clip: Clip, latents: Tensor) -> Sample:
    """One timeline [latents, rows, columns, channels] to 8-bit frames on the host."""
    model = model_of(pipe)
    device, placement = model.device, model.placement

    def frames(vae: Network, kernels: str) -> Tensor:
        pieces = latents.split(video_codec.GROUP_LATENTS)
        pixels = video_codec.decode_stream(vae, pieces, placement.plan.portions.codec_bytes, kernels)
        return torch.cat([piece for (piece,) in device.download((to_uint8(piece),) for piece in pixels)])

    with on_device(pipe, clip, "decode"):
        vae = placement.network("vae")
        return timed(partial(frames, vae, model.kernels.for_decoder(vae)), device)


def _demand(clip: Clip) -> Demand:
    return Demand(Geometry(clip.size, (1,)), clip.window_latents, clip.window_audio, prompts=0)
