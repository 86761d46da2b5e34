"""The name under which each piece of work is stored: a hash of all that can change it.

Work folders outlive releases. Changing what goes into a key discards users' finished chunks, so something new may
add to a key only where it applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from torch import Tensor

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.memory.precision import Precision
from ltxchain.model import sparsity
from ltxchain.model.window import Latents, WindowInputs
from ltxchain.recipe import DISTILLED, Recipe
from ltxchain.render.sources import Sources
from ltxchain.track.windows import Geometry, Window

_FORMAT_1_CRF = 33
_FORMAT_1_SIGMAS = (
    (1.0, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0.0),
    (0.909375, 0.725, 0.421875, 0.0),
)


@dataclass(frozen=True)
class Content:
    """Of a media file."""

    sha256: str
    corrections: tuple[str, ...]  # by which it is now read otherwise than format 1 read it


@dataclass(frozen=True)
class Keys:
    checkpoint: Checkpoint
    recipe: Recipe
    geometry: Geometry
    precision: Precision  # the transformer's
    gemma_precision: Precision
    int8_attention: bool = False
    sparse_attention: bool = False  # in the stages after the first, so a draft is shared with exact attention
    sources: Sources = field(default_factory=Sources, kw_only=True)

    def prompt(self, prompt: str) -> str:
        return content_hash("prompt", self._text_models, prompt)

    def image(self, content: Content) -> str:
        crf = self.checkpoint.family.image_crf
        more = *self._other_canvas, *[crf] * (crf != _FORMAT_1_CRF), *content.corrections
        return content_hash("image", self.video_codec, content.sha256, self._spelt_geometry, *more)

    def footage(self, content: Content, overlap: int, fps: Fraction) -> str:
        timing = _Spelt(f"({overlap}, Fraction({fps.numerator}, {fps.denominator}))")
        more = *self._other_canvas, *({self.audio_codec} - {self.video_codec}), *content.corrections
        return content_hash("footage", self.video_codec, content.sha256, self._spelt_geometry, timing, *more)

    def sound(self, content: Content, silence: int, piece: int) -> str:
        """One of the encoder's pieces of a file that has `silence` latents before it."""
        return content_hash("sound", self.audio_codec, content.sha256, silence, piece, *content.corrections)

    def window(
        self,
        window: Window,
        stage: int,
        prompts: Sequence[str],
        inputs: WindowInputs,
        earlier: Latents | None,
        pull: tuple[Tensor, float] | None,
    ) -> str:
        """One stage of a window. `prompts` are digests of embeddings, and `pull` is the drift's target and amount."""
        noise = window.seed, window.take, window.index, window.retake, stage
        given = inputs.video, inputs.video_mask, inputs.audio, inputs.audio_mask, inputs.fps, inputs.frozen_audio
        guides = [
            part for guide in inputs.guides for part in (guide.latents, guide.strength, guide.spans, guide.factor)
        ]
        return content_hash(
            *("stage", self._stages[stage, inputs.frozen_audio], *prompts, noise, *given),
            *("guides", *guides, "earlier", *(earlier or ()), "pull", *(pull or ())),
        )

    @cached_property
    def video_codec(self) -> str:
        return content_hash(self._weights("vae"), self.precision.unquantised.name)

    @cached_property
    def audio_codec(self) -> str:
        return content_hash(self._weights("audio_vae"), self.precision.unquantised.name)

    @cached_property
    def sound_decoder(self) -> str:
        return content_hash(self.audio_codec, self._weights("vocoder"))

    # Format 1 stored a whole soundtrack as one record, and all stages of a window as another. Those are only read.

    def format_1_soundtrack(self, content: Content, silence: int, latents: int) -> str:
        return content_hash("soundtrack", self.audio_codec, content.sha256, (silence, latents), *content.corrections)

    @property
    def could_be_format_1(self) -> bool:
        is_exact = not (self.int8_attention or self.sparse_attention)
        return is_exact and self.recipe == DISTILLED.for_track(self.geometry.stages)

    def format_1_window(
        self, window: Window, prompt: str, given: Sequence[object], pull: tuple[str, float] | None
    ) -> str:
        """`pull` is the key of the shot's first window, and the amount of drift."""
        stages = self.geometry.stages
        models = [self._weights(name) for name in ("transformer", "upsampler")[:stages]]
        noise = window.seed, window.take, window.index, window.retake
        model = content_hash(models, self.precision.name)
        return content_hash("window", model, _FORMAT_1_SIGMAS[:stages], prompt, noise, pull, *given)

    @cached_property
    def _stages(self) -> dict[tuple[int, bool], str]:
        """Each stage's weights and steps, by its number and whether the sound is given, which needs no guidance.

        A later stage starts with the upsampler, which uses the VAE's statistics.
        """
        depth = self.checkpoint["transformer"].skeleton.config.num_layers
        found = {}
        for number, stage in enumerate(self.recipe.stages):
            components = [self.checkpoint.transformer_with(stage.loras)]
            components += [self.checkpoint[name] for name in ("upsampler", "vae") if number]
            weights = [component.key(self.sources.name) for component in components]
            sparse = ("sparse", sparsity.THRESHOLDS) if number and self.sparse_attention else ()
            for frozen_audio in (False, True):
                steps = replace(stage, guidance=stage.guidance and stage.guidance_for(depth, frozen_audio)).identity
                arithmetic = self.precision.name, self.int8_attention
                found[number, frozen_audio] = content_hash(weights, *arithmetic, steps, *sparse)
        return found

    @cached_property
    def _text_models(self) -> str:
        gemma = self._weights("gemma"), self.gemma_precision.name
        connectors = self._weights("connectors"), self.precision.unquantised.name
        return content_hash(gemma, connectors, *self.sources.text_salt(self.checkpoint))

    def _weights(self, component: str) -> str:
        return self.checkpoint[component].key(self.sources.name)

    @property
    def _spelt_geometry(self) -> "_Spelt":
        width, height = self.geometry.size
        return _Spelt(f"Geometry(size=({width}, {height}), stages={self.geometry.stages})")

    @property
    def _other_canvas(self) -> tuple[tuple[int, int], ...]:
        """Only where a reference makes it larger than the size calls for."""
        usual = Geometry(self.geometry.size, self.geometry.stages).canvas
        return () if self.geometry.canvas == usual else (self.geometry.canvas,)


class _Spelt(str):
    """Text that goes into a hash as it stands, with no quotes."""

    def __repr__(self) -> str:
        return str(self)
