"""A track's windows under a model's recipe: which of them a render needs, and the arithmetic in them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ltxchain.chain.pieces import Piece, Reach, Stream, clip_pieces, plan_pieces
from ltxchain.chain.recipe_choice import as_asked, recipe_for, refuse_too_large
from ltxchain.chain.setups import Setup, Setups
from ltxchain.chain.slots import Slots, slots_of
from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.model import costs
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.recipe import Stage
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry, Span, Window, plan_runs


class WindowId(NamedTuple):
    run: int
    number: int  # in its run


class Workload:
    """`shots` are those to deliver, counted from 0; None is all of them. A draft has only the first stage.

    `recipe` and `decoder` are names, and None leaves one as the model was loaded.
    """

    def __init__(
        self,
        track: Track,
        checkpoint: Checkpoint,
        draft: bool = False,
        shots: Sequence[int] | None = None,
        *,
        clips: bool = False,
        transitions: bool = True,
        upscale: int = 1,
        recipe: str | None = None,
        decoder: str | None = None,
    ) -> None:
        self.track = track
        self.recipe = as_asked(recipe_for(track, checkpoint), track, checkpoint.is_detailed(recipe), upscale)
        width, height = track.size or checkpoint.default_size
        refuse_too_large((width, height), upscale)
        factor = checkpoint.reference_factor or 1
        self.film_geometry = Geometry((width, height), self.recipe.film_shrinks, factor)
        self.geometry = Geometry((width * upscale, height * upscale), self.recipe.shrinks, factor)
        self.runs = plan_runs(track)
        self.stages = range(1 if draft else len(self.recipe.stages))
        self.film_stages = range(len(self.recipe.film_stages))  # all but an upscale
        self.pieces = plan_pieces(track, shots, transitions)
        self.clip_pieces = clip_pieces(track, self.pieces) if clips else []
        self.preview_decoder = VideoDecoder.for_drafts(checkpoint, decoder)
        self.film_decoder = VideoDecoder.of(checkpoint, decoder)
        self.decoder = self.preview_decoder if draft else self.film_decoder
        sound = checkpoint["audio_vae"].skeleton, checkpoint["vocoder"].skeleton
        self.reach = Reach.of(self.decoder, *sound)
        self.preview_reach = Reach.of(self.preview_decoder, *sound)
        self._setups = Setups(track, self.recipe, checkpoint)
        self._arithmetic = cache(self._count_step)  # A LoRA's share takes a walk over all of its layers.
        self._checkpoint = checkpoint
        self._transformer = checkpoint["transformer"].skeleton
        self.channels = self._transformer.config.in_channels, self._transformer.config.audio_in_channels
        # By run, the windows to render.
        self.wanted = {run: {place for place, _ in self.windows_of(run)} for run in range(len(self.runs))}
        if shots is not None:
            self.wanted = self.windows_behind(self.all_pieces)

    @property
    def size(self) -> tuple[int, int]:
        """Of the picture that is delivered."""
        return self.geometry.framing(self.stages[-1])[0]

    @property
    def loras(self) -> list[tuple[str, ...]]:
        """The roles of those that each stage adds."""
        return [stage.loras for stage in self.recipe.stages]

    @property
    def is_draft(self) -> bool:
        return len(self.stages) < len(self.recipe.stages)

    @property
    def frames(self) -> int:
        """That are delivered."""
        return sum(len(piece.frames) for piece in self.pieces)

    @property
    def all_pieces(self) -> list[Piece]:
        """Of the film and of its clips."""
        return self.pieces + self.clip_pieces

    @cached_property
    def preview_pieces(self) -> list[Piece]:
        """Each generated shot by itself, so that its preview waits for no other run."""
        generated = {piece.shot for piece in self.pieces if self.track.takes[piece.shot]}
        return plan_pieces(self.track, generated, transitions=False)

    @property
    def streams(self) -> list[Stream]:
        """Of the video decoder, in an empty work folder."""
        return list(self.reach.streams(self.runs, (layer for piece in self.all_pieces for layer in piece.layers)))

    def window(self, place: WindowId) -> Window:
        return self.runs[place.run].windows[place.number]

    def windows_of(self, run: int) -> Iterator[tuple[WindowId, Window]]:
        return ((WindowId(run, number), window) for number, window in enumerate(self.runs[run].windows))

    def wanted_windows(self, runs: Iterable[int] | None = None) -> list[tuple[WindowId, Window]]:
        """In order."""
        runs = self.wanted if runs is None else runs
        return [(place, window) for run in runs for place, window in self.windows_of(run) if place in self.wanted[run]]

    def windows_behind(self, pieces: Sequence[Piece]) -> dict[int, set[WindowId]]:
        """By run, those that these pieces depend on: through the decoder, and then through the chain."""
        needed = self.reach.needed(self.runs, pieces, self.track.fps)
        return {run: self._behind(run, *latents) for run, latents in needed.items()}

    def _behind(self, run: int, video: range, audio: range) -> set[WindowId]:
        found = set()
        for place, window in reversed(list(self.windows_of(run))):
            if place.number == 0 or _meet(window.video.generated, video) or _meet(window.audio.generated, audio):
                found.add(place)
                video = _spanning(video, _reached(window.video, window.retake))
                audio = _spanning(audio, _reached(window.audio, window.retake))
        return found

    def anchor(self, place: WindowId) -> WindowId | None:
        """The window whose look this one is pulled towards, if it is pulled: its shot's first."""
        window = self.window(place)
        is_pulled = self.track.drift and not window.retake and window.index
        return WindowId(place.run, place.number - window.index) if is_pulled else None

    def setup(self, window: Window, stage: int) -> Setup:
        return self._setups.of(window, stage)

    def slots(self, window: Window, stage: int) -> Slots:
        return self._slots[window] if self.setup(window, stage).stage.slots else Slots()

    @cached_property
    def windows(self) -> list[Window]:
        """All of the track's, whatever is wanted of it."""
        return [window for run in self.runs for window in run.windows]

    @cached_property
    def cast_files(self) -> set[Path]:
        """The images and the voices that any window is given."""
        setups = [self.setup(window, 0) for window in self.windows]
        images = {image for setup in setups if setup.sheet for image in setup.sheet.images}
        return images | {setup.voice.path for setup in setups if setup.voice}

    def prompts(self, runs: Iterable[int] | None = None) -> dict[str, int]:
        """Each distinct one as the model reads it, negative ones too, with the first shot that has it."""
        found: dict[str, int] = {}
        for _, window in self.wanted_windows(runs):
            for prompt in self.setup(window, 0).prompts:
                found.setdefault(prompt, window.shot)
        return found

    def video_tokens(self, window: Window, stage: int) -> int:
        """With its keyframes, its slots, and whichever of a sheet, a reference and the stage before it sees."""
        setup = self.setup(window, stage)
        per_frame = math.prod(self.geometry.grids[stage])
        seen = len(window.video.seen) * per_frame
        tokens = seen + (len(window.keyframes) + sum(map(len, self.slots(window, stage)))) * per_frame
        if setup.sheet:
            tokens += seen
        if setup.stage.sees_earlier:
            tokens += len(window.video.seen) * math.prod(self.geometry.grids[stage - 1])
        if setup.stage.references and self.track.shots[window.shot].reference:
            tokens += len(window.video.generated) * per_frame // (self._checkpoint.reference_factor or 1) ** 2
        return tokens

    def audio_tokens(self, window: Window, stage: int) -> int:
        voice = self.setup(window, stage).voice
        return len(window.audio.seen) + (voice.latents if voice else 0)

    def step_arithmetic(self, window: Window, stage: int) -> costs.Arithmetic:
        setup = self.setup(window, stage)
        tokens = self.video_tokens(window, stage), self.audio_tokens(window, stage)
        return self._arithmetic(setup.stage, setup.branches, setup.frozen_audio, *tokens)

    def operations(self, window: Window, stage: int) -> int:
        return sum(self.step_arithmetic(window, stage)) * self.setup(window, stage).stage.steps

    @cached_property
    def film_operations(self) -> int:
        """To denoise all of the track at its own size, whatever is wanted of it."""
        return sum(self.operations(window, stage) for window in self.windows for stage in self.film_stages)

    def decode_operations(self, frames: int) -> int:
        return self.decoder.operations(frames, self.geometry.grids[self.stages[-1]])

    def stream_operations(self, streams: Iterable[Stream]) -> int:
        grid = self.geometry.grids[self.stages[-1]]
        return sum(self.decoder.stream_operations(one.coverage, self.runs[one.run].latents, grid) for one in streams)

    def _count_step(
        self, stage: Stage, branches: Branches, frozen_audio: bool, video_tokens: int, audio_tokens: int
    ) -> costs.Arithmetic:
        layers = self._checkpoint.branches.layers(branches)
        return costs.stage_arithmetic(self._transformer, stage, video_tokens, audio_tokens, frozen_audio, layers)

    @cached_property
    def _slots(self) -> dict[Window, Slots]:
        return {window: slots for run in self.runs for window, slots in slots_of(run)}


def _reached(span: Span, retake: bool) -> range:
    """A retake is given what follows it. Any other window that sees past its own latents only looks ahead."""
    return span.seen if retake else range(span.seen.start, span.generated.stop)


def _meet(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


def _spanning(first: range, second: range) -> range:
    return range(min(first.start, second.start), max(first.stop, second.stop))
