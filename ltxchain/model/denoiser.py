"""One stage of one window: from what it is given, on the host, to its latents, on the host."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ltxchain import recipe
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.kernel_set import PLAIN, Kernels
from ltxchain.memory.device import Device
from ltxchain.model import embeds, sampler, sparsity, transformer
from ltxchain.model.block import BlockFunction, run_block
from ltxchain.model.tokens import StageNoise, Tokens
from ltxchain.model.window import Guide, Latents, WindowInputs


@dataclass(frozen=True)
class Denoiser:
    transformer: Network
    blocks: Iterable[Network]
    upsample: Callable[[str, Tensor], Tensor]  # with the upsampler of that name
    device: Device
    run_block: BlockFunction = run_block
    portion_tokens: int | None = None
    kernels: Kernels = PLAIN

    def denoise(
        self,
        stage: recipe.Stage,
        inputs: WindowInputs,
        prompt: embeds.ConnectorEmbeds,
        negative: embeds.ConnectorEmbeds | None,
        earlier: Latents | None,
        noise: StageNoise,
        stepped: Callable[[], None] = lambda: None,
    ) -> Latents:
        """The window's latents, with those that were given, and its slots. `earlier` is its previous stage."""
        if earlier is not None:
            inputs = _with_earlier(inputs, stage, earlier)
        tokens = Tokens(inputs, self.device.torch)
        guidance = stage.guidance_for(self.transformer.config.num_layers, inputs.frozen_audio)
        video, audio = tokens.given()
        start = tokens.padded(earlier and self._enlarged(earlier, stage, inputs))
        drawn = tokens.noise(noise)
        state = Latents(
            video.mix(start.video, drawn.video, stage.sigmas[0]), audio.mix(start.audio, drawn.audio, stage.sigmas[0])
        )
        is_sparse = self.kernels.attention == "sparse" and earlier is not None
        del start, drawn
        thresholds = sparsity.thresholds(stage.sigmas) if is_sparse else None
        velocities = self.velocities(tokens, guidance, prompt, negative, thresholds)
        steps = sampler.steps(velocities, state, video, audio, stage, guidance, partial(tokens.noise, noise))
        for state in steps:  # noqa: B007
            stepped()  # The step is only queued, which keeps the host from waiting on the device.
        result = tokens.unpacked(state)
        return Latents(result.video, earlier.audio) if earlier and stage.drops_audio else result

    def velocities(
        self,
        tokens: Tokens,
        guidance: recipe.Guidance,
        prompt: embeds.ConnectorEmbeds,
        negative: embeds.ConnectorEmbeds | None = None,
        thresholds: Mapping[float, float] | None = None,
    ) -> sampler.Velocities:
        """The transformer as the sampler sees it. What no step changes is computed here, once.

        With `thresholds`, one for each step's sigma, the picture's attention to itself is sparse.
        """
        model, here, inputs = self.transformer, self.device.torch, tokens.inputs
        dtype = model.proj_in.weight.dtype
        layouts = tokens.layouts(model, Latents(*embeds.contexts(prompt, dtype, here)))
        passes = {name: transformer.Pass(isolated=name == "isolated") for name in guidance.passes}
        if "negative" in passes:
            if negative is None:
                raise ValueError("This guidance needs a negative prompt.")
            video, audio = embeds.contexts(negative, dtype, here)
            passes["negative"] = transformer.Pass(
                None if inputs.frozen_video else video, None if inputs.frozen_audio else audio
            )
        if "voiceless" in passes:
            passes["voiceless"] = transformer.Pass(audio_latents=len(inputs.audio))
        if "perturbed" in passes:
            passes["perturbed"] = transformer.Pass(
                perturbed_video=guidance.stg_blocks if guidance.video.stg else (),
                perturbed_audio=guidance.stg_blocks if guidance.audio.stg else (),
            )
        portion_groups = self.portion_tokens and max(1, self.portion_tokens // tokens.group)

        def evaluate(state: Latents, sigma: float) -> dict[str, Latents]:
            video_sigma = torch.full((1,), 0.0 if inputs.frozen_video else sigma, device=here)
            audio_sigma = torch.full((1,), 0.0 if inputs.frozen_audio else sigma, device=here)
            kernels = replace(self.kernels, sparse_threshold=thresholds[sigma]) if thresholds else self.kernels
            with kernels.exact_attention():
                results = transformer.velocity(
                    model,
                    state,
                    (video_sigma, audio_sigma),
                    layouts,
                    self.blocks,
                    self.run_block,
                    portion_groups,
                    [*passes.values()],
                    kernels,
                )
            return dict(zip(passes, results, strict=True))

        return evaluate

    def _enlarged(self, earlier: Latents, stage: recipe.Stage, inputs: WindowInputs) -> Latents:
        """The previous stage's result at this one's size. Its slots are upsampled together, as a clip of their own."""
        if inputs.frozen_video:
            return Latents(inputs.video, earlier.audio)
        if not stage.upsampler:
            return earlier
        clips = earlier.video.tensor_split([len(inputs.video)])
        return Latents(torch.cat([self.upsample(stage.upsampler, clip) for clip in clips if len(clip)]), earlier.audio)


def _with_earlier(inputs: WindowInputs, stage: recipe.Stage, earlier: Latents) -> WindowInputs:
    """With what the stage takes from the window's previous one as given."""
    if not stage.refines_audio:
        inputs = replace(inputs, audio=earlier.audio, audio_mask=torch.zeros(len(inputs.audio)), frozen_audio=True)
    if stage.sees_earlier:
        video = earlier.video[: len(inputs.video)]
        reference = Guide.reference(video, 0, inputs.video.shape[1] // video.shape[1], 1.0)
        inputs = replace(inputs, guides=(*inputs.guides, reference))
    return inputs
