"""The peer: diffusers' own LTX-2 pipelines on the same weights, chained as a competent user would.

The prompt is encoded once, without Gemma's output head. Each clip is conditioned on the last one's tail and
decoded in diffusers' default tiles, or whole. Guidance is off, as the distilled recipe has it. Frames go to ltxchain's
writer, so both sides encode alike and beside their other work. diffusers cannot be given a tail of sound.
"""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import diffusers
import numpy as np
import torch
from diffusers.hooks import apply_group_offloading
from diffusers.pipelines.ltx2.pipeline_ltx2_condition import LTX2VideoCondition
from diffusers.pipelines.ltx2.utils import DISTILLED_SIGMA_VALUES, STAGE_2_DISTILLED_SIGMA_VALUES
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from benchmarks.harness.bench import plain_precision
from benchmarks.harness.ours import SIGMA, noise
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import FPS, Clip
from benchmarks.harness.timing import Sample, check_video, phased, timed
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.media.writer import VideoWriter
from ltxchain.memory.device import Device
from ltxchain.memory.phase_timer import Phases
from ltxchain.model.audio_codec import DECODER_RATE
from ltxchain.options import Options
from ltxchain.placement.machine import CONTEXT_BYTES
from ltxchain.track.windows import latent_of

_UNGUIDED = {
    f"{modality}{name}": value
    for modality in ("", "audio_")
    for name, value in {"guidance_scale": 1.0, "modality_scale": 1.0, "stg_scale": 0.0, "guidance_rescale": 0.0}.items()
}
# With a budget, these go through diffusers' fastest offload: pinned groups, prefetched on a second stream.
_OFFLOADED = {"transformer": "block_level", "gemma": "leaf_level", "connectors": "leaf_level"}


class Peer:
    def __init__(self, model: Path, device: Device, vram: int | None) -> None:
        self._device, self._limit = device, vram and vram - CONTEXT_BYTES
        self._dtype = PRECISIONS[plain_precision(device)].dtype
        networks = _networks(Checkpoint(Options(str(model))), self._dtype, pin=device.is_cuda)
        for name, level in _OFFLOADED.items() if vram else ():
            streams = {"use_stream": device.is_cuda, "record_stream": device.is_cuda}
            apply_group_offloading(networks[name], device.torch, offload_type=level, num_blocks_per_group=1, **streams)
        self._resident = [network for name, network in networks.items() if not (vram and name in _OFFLOADED)]
        self._upsample = diffusers.LTX2LatentUpsamplePipeline(networks["vae"], networks.pop("upsampler"))
        self.pipe = diffusers.LTX2ConditionPipeline(
            scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
            tokenizer=PreTrainedTokenizerFast(
                tokenizer_file=str(model.parent / "gemma/tokenizer.json"), pad_token="<pad>"
            ),
            text_encoder=networks.pop("gemma"),
            **networks,
        )
        self.pipe.set_progress_bar_config(disable=True)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Outside this the peer holds nothing on the device, which it shares with ltxchain. Neither move is timed."""
        with self._device.capped(self._limit), self._device.current(), torch.no_grad():
            for network in self._resident:
                network.to(self._device.torch)
            try:
                yield
            finally:
                for network in self._resident:
                    network.cpu()

    def render(
        self, clip: Clip, folder: Path, stages: int, tiled: bool = True, frames: int = 0, steps: int | None = None
    ) -> Sample:
        """From the prompt to a finished file. A warm-up may ask for fewer `frames`, and fewer `steps` a stage."""
        pipe, phases, path, frames = self.pipe, Phases(self._device), folder / "peer.mp4", frames or clip.frames
        writer = VideoWriter(path, clip.size, Fraction(FPS), DECODER_RATE)
        with (
            self.working(),
            patch.object(pipe.connectors, "forward", phases("text")(pipe.connectors.forward)),
            patch.object(pipe.vae, "encode", phases("encode")(pipe.vae.encode)),
        ):
            start = time.perf_counter()
            with phases("decode"), writer:
                with phases("text"):
                    prompt = self._gemma_states()
                tail: list[LTX2VideoCondition] = []
                while writer.frames_written < frames:
                    given = clip.overlap if tail else 0
                    length = min(clip.window, given + frames - writer.frames_written)
                    with phases("denoise"):
                        video, audio = self._denoise(prompt, tail, clip, length, stages, steps)
                    pixels = self._pixels(video, tiled).numpy()
                    sound = pipe.vocoder(pipe.audio_vae.decode(audio.float()).sample)[0].cpu().numpy()
                    sound = np.pad(sound, ((0, 0), (0, DECODER_RATE)))  # it ends up to a latent early
                    writer.write(pixels[given:], sound[:, given * DECODER_RATE // FPS : length * DECODER_RATE // FPS])
                    tail = [LTX2VideoCondition(pixels[-clip.overlap :], index=0, strength=1.0)]
            seconds = time.perf_counter() - start
        check_video(path, frames)
        return phased(seconds, phases.rows)

    def encode(self, chunks: int) -> Tensor:
        """The text work of a track: Gemma once, and the connectors in every call of the pipeline. While `working`."""
        states, mask = self._gemma_states()
        contexts: list[Tensor] = [self.pipe.connectors(states, mask, padding_side="left")[0] for _ in range(chunks)]
        return contexts[-1]

    @contextmanager
    def stepping(
        self, clip: Clip, blocks: bool = True, stg_blocks: tuple[int, ...] = ()
    ) -> Iterator[Callable[[], Tensor]]:
        """Yields one step of a chained window, with the calls that the pipeline makes to its transformer.

        With `stg_blocks` the step is guided: both prompts in one batch, then a perturbed and an isolated pass.
        """
        model, here, (rows, columns) = self.pipe.transformer, self._device.torch, clip.grid
        config, latents = model.config, clip.window_latents
        sigma = torch.tensor([1000 * SIGMA], device=here)
        generated = torch.arange(latents, device=here).repeat_interleave(rows * columns) >= latent_of(clip.overlap)
        inputs = {
            "hidden_states": noise(latents, rows, columns, config.in_channels).flatten(0, 2)[None],
            "audio_hidden_states": noise(clip.window_audio, config.audio_in_channels)[None],
            "encoder_hidden_states": noise(1, 1024, config.cross_attention_dim),
            "audio_encoder_hidden_states": noise(1, 1024, config.audio_cross_attention_dim),
            "encoder_attention_mask": torch.ones(1, 1024),
            "audio_encoder_attention_mask": torch.ones(1, 1024),
        }
        inputs = {name: tensor.to(here, self._dtype) for name, tensor in inputs.items()} | {
            "timestep": sigma * generated[None],
            **dict.fromkeys(("audio_timestep", "sigma", "audio_sigma"), sigma),
            "video_coords": model.rope.prepare_video_coords(1, latents, rows, columns, here, fps=FPS),
            "audio_coords": model.audio_rope.prepare_audio_coords(1, clip.window_audio, here),
        }
        call = partial(model, use_cross_timestep=True, return_dict=False)
        both_prompts = {name: torch.cat([tensor, tensor]) for name, tensor in inputs.items() if stg_blocks}

        def step() -> Tensor:
            velocity: Tensor = call(**(both_prompts or inputs))[0][-1:]
            if stg_blocks:
                call(**inputs, spatio_temporal_guidance_blocks=list(stg_blocks))
                call(**inputs, isolate_modalities=True)
            return velocity

        with (
            self.working(),
            patch.dict(model._modules, {} if blocks else {"transformer_blocks": torch.nn.ModuleList()}),
        ):
            yield step

    def step(self, clip: Clip, blocks: bool = True, count: int = 1, stg_blocks: tuple[int, ...] = ()) -> Sample:
        with self.stepping(clip, blocks, stg_blocks) as step:
            return timed(step, self._device, count)

    def decode(self, clip: Clip, latents: Tensor, tiled: bool = True) -> Sample:
        """A timeline [latents, rows, columns, channels] to 8-bit frames on the host, each window by itself."""
        vae, stride = self.pipe.vae, (clip.window - clip.overlap) // 8
        raw = (latents * vae.latents_std + vae.latents_mean).permute(3, 0, 1, 2)[None].contiguous()
        windows = [raw[:, :, n * stride : n * stride + clip.window_latents] for n in range(clip.chunks)]

        def frames() -> Tensor:
            decoded = (self._pixels(window, tiled) for window in windows)
            return torch.cat([pixels[clip.overlap if n else 0 :] for n, pixels in enumerate(decoded)])

        with self.working():
            return timed(frames, self._device)

    def _gemma_states(self) -> tuple[Tensor, Tensor]:
        states, mask, *_ = self.pipe.encode_prompt(PROMPT, do_classifier_free_guidance=False, device=self._device.torch)
        return states, mask

    def _denoise(
        self,
        prompt: tuple[Tensor, Tensor],
        tail: list[LTX2VideoCondition],
        clip: Clip,
        frames: int,
        stages: int,
        steps: int | None,
    ) -> tuple[Tensor, Tensor]:
        def call(shrink: int, sigmas: list[float], **start: Tensor) -> tuple[Tensor, Tensor]:
            result = self.pipe(
                conditions=tail,
                prompt_embeds=prompt[0],
                prompt_attention_mask=prompt[1],
                width=clip.width // shrink,
                height=clip.height // shrink,
                num_frames=frames,
                frame_rate=FPS,
                sigmas=sigmas[:steps],
                generator=torch.Generator().manual_seed(0),
                output_type="latent",
                **_UNGUIDED,
                **start,
            )
            return result.frames, result.audio

        video, audio = call(stages, DISTILLED_SIGMA_VALUES)
        if stages == 1:
            return video, audio
        video = self._upsample(latents=video, output_type="latent").frames
        return call(1, STAGE_2_DISTILLED_SIGMA_VALUES, latents=video.float(), audio_latents=audio)

    def _pixels(self, raw: Tensor, tiled: bool) -> Tensor:
        """[frames, height, width, 3], rounded on the device, which is faster than the pipeline's own way."""
        self.pipe.vae.use_tiling = tiled
        pixels: Tensor = self.pipe.vae.decode(raw.to(self._device.torch, self._dtype)).sample[0]
        return pixels.add_(1).mul_(127.5).round_().clamp_(0, 255).byte().permute(1, 2, 3, 0).contiguous().cpu()


def _networks(checkpoint: Checkpoint, dtype: torch.dtype, pin: bool) -> dict[str, Network]:
    """Their weights are views of one copy of each file, so the peer is all pinned and still leaves RAM for ltxchain."""

    @cache
    def values(path: Path, data_start: int) -> Tensor:
        held = torch.empty((path.stat().st_size - data_start) // 2, dtype=torch.bfloat16, pin_memory=pin)
        with path.open("rb") as opened:
            opened.seek(data_start)
            opened.readinto(held.view(torch.uint8).numpy().data)
        return held.to(dtype)

    networks = {}
    for name in ("transformer", "connectors", "gemma", "vae", "upsampler", "audio_vae", "vocoder"):
        network = networks[name] = copy.deepcopy(checkpoint[name].skeleton).requires_grad_(False)
        weights = {
            key: values(one.file.path, one.file.data_start)[one.offset // 2 :][: one.nbytes // 2].view(one.shape)
            for key, one in checkpoint[name].tensors.items()
        }
        network.load_state_dict(weights, assign=True)
    return networks | {name: networks[name].float() for name in ("audio_vae", "vocoder")}
