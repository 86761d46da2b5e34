"""The name under which each piece of work is stored: a hash of all that can change it.

Work folders outlive releases. Changing what goes into a key discards users' finished chunks, so something new may
add to a key only where it applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from torch import Tensor

from ltxchain.base.hashing import content_hash
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.kernels.precision import Precision
from ltxchain.model import sparsity
from ltxchain.model.audio_codec import DECODE_BLOCK_LATENTS
from ltxchain.model.window import Latents, WindowInputs
from ltxchain.recipe import DISTILLED, Recipe
from ltxchain.track.windows import Geometry, Window
from ltxchain.work.sources import Sources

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
    attention: str = "exact"  # Only stages after the first are sparse, so a draft is shared with exact attention.
    sources: Sources = field(default_factory=Sources)

    def prompt(self, prompt: str) -> str:
        return content_hash("prompt", self._text_models, prompt)

    def image(self, content: Content) -> str:
        crf = self.checkpoint.family.image_crf
        more = *self._other_canvas, *([] if crf == _FORMAT_1_CRF else [crf]), *content.corrections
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

    def reference(self, size: tuple[int, int], margins: object, holding: tuple[int, int], frames: bytes) -> str:
        """A window's slice of a reference. `frames` are their digests."""
        return content_hash("reference", self.video_codec, size, margins, holding, frames.hex())

    def piece(self, decoder: str, codec: str, framing: object, frames: object, fed: object, latents: Tensor) -> str:
        """A piece of the output. `decoder` is its component, and positions count from the piece's own stream."""
        return content_hash("piece", self._codec(decoder), codec, framing, frames, fed, latents)

    def ready_made_piece(self, codec: str, framing: object, source: object) -> str:
        """Of a title, a still or footage. No model has a part in it."""
        return content_hash("ready-made piece", codec, framing, source)

    def blended_piece(self, codec: str, layers: Sequence[tuple[str, ...]]) -> str:
        """Of a dissolve or a fade. A layer is the key of its own frames, and its gains."""
        return content_hash("blended piece", codec, *layers)

    def decoded_sound(self, start: int, latents: Tensor) -> str:
        """The block that has this `start` among the latents that reach it."""
        return content_hash("decoded sound", self._sound_decoder, start, DECODE_BLOCK_LATENTS, latents)

    @cached_property
    def video_codec(self) -> str:
        return self._codec("vae")

    @cached_property
    def audio_codec(self) -> str:
        return self._codec("audio_vae")

    # Format 1 stored a whole soundtrack as one record, and all stages of a window as another. Those are only read.

    def format_1_soundtrack(self, content: Content, silence: int, latents: int) -> str:
        return content_hash("soundtrack", self.audio_codec, content.sha256, (silence, latents), *content.corrections)

    @property
    def could_be_format_1(self) -> bool:
        return self.attention == "exact" and self.recipe == DISTILLED.for_track(self.geometry.stages)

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
            components += [self.checkpoint[name] for name in (stage.upsampler, "vae") if stage.upsampler and name]
            weights = [component.key(self.sources.name) for component in components]
            sparse = ("sparse", sparsity.THRESHOLDS) if number and self.attention == "sparse" else ()
            for frozen_audio in (False, True):
                steps = replace(stage, guidance=stage.guidance and stage.guidance_for(depth, frozen_audio)).identity
                arithmetic = self.precision.name, self.attention == "int8"
                found[number, frozen_audio] = content_hash(weights, *arithmetic, steps, *sparse)
        return found

    @cached_property
    def _text_models(self) -> str:
        gemma = self._weights("gemma"), self.gemma_precision.name
        connectors = self._weights("connectors"), self.precision.unquantised.name
        return content_hash(gemma, connectors, *self.sources.text_salt(self.checkpoint))

    @cached_property
    def _sound_decoder(self) -> str:
        return content_hash(self.audio_codec, self._weights("vocoder"))

    def _codec(self, component: str) -> str:
        return content_hash(self._weights(component), self.precision.unquantised.name)

    def _weights(self, component: str) -> str:
        return self.checkpoint[component].key(self.sources.name)

    @property
    def _spelt_geometry(self) -> "_Spelt":
        width, height = self.geometry.size
        return _Spelt(f"Geometry(size=({width}, {height}), stages={self.geometry.stages})")

    @property
    def _other_canvas(self) -> tuple[tuple[int, int], ...]:
        """Only where a reference makes it larger than the size calls for."""
        usual = Geometry(self.geometry.size, self.geometry.shrinks).canvas
        return () if self.geometry.canvas == usual else (self.geometry.canvas,)


def subject_of(checkpoint: Checkpoint, geometry: Geometry) -> str:
    """What a work folder's choices are made for. It is known from the headers, before any download."""
    return content_hash(*checkpoint.identity, geometry.canvas, geometry.stages)


class _Spelt(str):
    """Text that goes into a hash as it stands, with no quotes."""

    def __repr__(self) -> str:
        return str(self)
