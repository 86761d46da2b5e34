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
from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.kernels.precision import Precision
from ltxchain.model import sparsity
from ltxchain.model.audio_codec import DECODE_BLOCK_LATENTS
from ltxchain.model.window import Latents, WindowInputs
from ltxchain.recipe import DISTILLED, Recipe, Stage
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
    geometry: Geometry  # of the film at its own size
    precision: Precision  # the transformer's
    gemma_precision: Precision
    attention: str = "exact"  # Only stages after the first are sparse, so a draft is shared with exact attention.
    sources: Sources = field(default_factory=Sources)
    _stages: dict[tuple[int, Stage, Branches, bool], str] = field(default_factory=dict, init=False, compare=False)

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

    def enlarged(self, key: str) -> str:
        """The image or the footage of that key, read again for an upscale."""
        return content_hash("enlarged", key, self.recipe.upscale)

    def sheet(self, hashes: Sequence[str], is_ready: bool, size: tuple[int, int]) -> str:
        return content_hash("sheet", self.video_codec, list(hashes), is_ready, size)

    def voice(self, sha256: str, samples: range) -> str:
        return content_hash("voice", self.audio_codec, sha256, samples.start, samples.stop)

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
        steps: Stage | None = None,
        branches: Branches = (),
    ) -> str:
        """One stage of a window. `prompts` are digests of embeddings, and `pull` is the drift's target and amount.

        `steps` is the stage as this window has it, if not as the recipe does.
        """
        model = self._stage(stage, steps or self.recipe.stages[stage], branches, inputs.frozen_audio)
        noise = window.seed, window.take, window.index, window.retake, stage
        given = inputs.video, inputs.video_mask, inputs.audio, inputs.audio_mask, inputs.fps, inputs.frozen_audio
        guides = [
            part for guide in inputs.guides for part in (guide.latents, guide.strength, guide.spans, guide.factor)
        ]
        return content_hash(
            *("stage", model, *prompts, noise, *given),
            *("guides", *guides, "earlier", *(earlier or ()), "pull", *(pull or ())),
            *(() if inputs.voice is None else ("voice", inputs.voice)),
            *(("slots", inputs.slots) if inputs.slots else ()),
            *(("frozen video",) if inputs.frozen_video else ()),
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
        return content_hash(self.sources.encoder_key(self.checkpoint), self.precision.unquantised.name)

    @cached_property
    def audio_codec(self) -> str:
        return self._codec("audio_vae")

    # Format 1 stored a whole soundtrack as one record, and all stages of a window as another. Those are only read.

    def format_1_soundtrack(self, content: Content, silence: int, latents: int) -> str:
        return content_hash("soundtrack", self.audio_codec, content.sha256, (silence, latents), *content.corrections)

    @property
    def could_be_format_1(self) -> bool:
        return self.attention == "exact" and self.recipe.film_stages == DISTILLED.for_track(self.geometry.stages).stages

    def format_1_window(
        self, window: Window, prompt: str, given: Sequence[object], pull: tuple[str, float] | None
    ) -> str:
        """`pull` is the key of the shot's first window, and the amount of drift."""
        stages = self.geometry.stages
        models = [self._weights(name) for name in ("transformer", "upsampler")[:stages]]
        noise = window.seed, window.take, window.index, window.retake
        model = content_hash(models, self.precision.name)
        return content_hash("window", model, _FORMAT_1_SIGMAS[:stages], prompt, noise, pull, *given)

    def _stage(self, number: int, stage: Stage, branches: Branches, frozen_audio: bool) -> str:
        """A stage's weights and steps. Sound that is given needs no guidance.

        A later stage starts with the upsampler, which uses the VAE's statistics.
        """
        kind = number, stage, branches, frozen_audio
        if kind not in self._stages:
            checkpoint = self.checkpoint
            weights = [checkpoint.transformer_with(stage.loras).key(self.sources.name)]
            if stage.upsampler:
                weights += [self._weights(stage.upsampler), self.sources.encoder_key(checkpoint)]
            if branches:
                weights.append(checkpoint.branches.key(branches, self.sources.name))
            sparse = ("sparse", sparsity.THRESHOLDS) if number and self.attention == "sparse" else ()
            depth = checkpoint["transformer"].skeleton.config.num_layers
            steps = replace(stage, guidance=stage.guidance and stage.guidance_for(depth, frozen_audio)).identity
            self._stages[kind] = content_hash(weights, self.precision.name, self.attention == "int8", steps, *sparse)
        return self._stages[kind]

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
