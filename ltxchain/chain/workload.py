"""A track's windows under a model's recipe: which of them a render needs, and the arithmetic in them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ltxchain.chain.pieces import Piece, Reach, clip_pieces, plan_pieces
from ltxchain.chain.recipe_choice import recipe_for
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.model import costs
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry, Span, Window, plan_runs


class WindowId(NamedTuple):
    run: int
    number: int  # in its run


class Workload:
    """`shots` are those to deliver, counted from 0; None is all of them. A draft has only the first stage."""

    def __init__(
        self,
        track: Track,
        checkpoint: Checkpoint,
        draft: bool = False,
        shots: Sequence[int] | None = None,
        clips: bool = False,
        transitions: bool = True,
    ) -> None:
        self.track = track
        self.recipe = recipe_for(track, checkpoint)
        self.geometry = Geometry(
            track.size or checkpoint.default_size, self.recipe.shrinks, checkpoint.reference_factor or 1
        )
        self.runs = plan_runs(track)
        self.stages = range(1 if draft else len(self.recipe.stages))
        self.pieces = plan_pieces(track, shots, transitions)
        self.clip_pieces = clip_pieces(track, self.pieces) if clips else []
        self.decoder = VideoDecoder.of(checkpoint)
        self.reach = Reach.of(self.decoder, checkpoint["audio_vae"].skeleton, checkpoint["vocoder"].skeleton)
        self.preview_reach = self.reach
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
    def frames_to_decode(self) -> int:
        """In an empty work folder, with their context."""
        return self.reach.frames_decoded(self.runs, (layer for piece in self.all_pieces for layer in piece.layers))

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

    def negative_prompt(self, window: Window, stage: int) -> str | None:
        """None if no pass reads one. An empty one is a prompt like any other."""
        guidance = self.recipe.stages[stage].guidance_for(self._transformer.config.num_layers, window.driven)
        if "negative" not in guidance.passes:
            return None
        return self._checkpoint.default_negative_prompt if window.negative_prompt is None else window.negative_prompt

    def prompts(self, runs: Iterable[int] | None = None) -> dict[str, int]:
        """Each distinct one, negative ones too, with the first shot that has it."""
        found: dict[str, int] = {}
        for _, window in self.wanted_windows(runs):
            for prompt in (window.prompt, self.negative_prompt(window, 0)):
                if prompt is not None:
                    found.setdefault(prompt, window.shot)
        return found

    def video_tokens(self, window: Window, stage: int) -> int:
        """With its keyframes and its reference."""
        per_frame = math.prod(self.geometry.grids[stage])
        tokens = (len(window.video.seen) + len(window.keyframes)) * per_frame
        if self.recipe.stages[stage].references and self.track.shots[window.shot].reference:
            tokens += len(window.video.generated) * per_frame // (self._checkpoint.reference_factor or 1) ** 2
        return tokens

    def step_arithmetic(self, window: Window, stage: int) -> costs.Arithmetic:
        tokens = self.video_tokens(window, stage), len(window.audio.seen)
        return costs.stage_arithmetic(self._transformer, self.recipe.stages[stage], *tokens, window.driven)

    def operations(self, window: Window, stage: int) -> int:
        return sum(self.step_arithmetic(window, stage)) * self.recipe.stages[stage].steps

    @cached_property
    def film_operations(self) -> int:
        """To denoise all of the track in every stage, whatever is wanted of it."""
        windows = (window for run in self.runs for window in run.windows)
        return sum(self.operations(window, stage) for window in windows for stage in range(self.geometry.stages))

    def decode_operations(self, frames: int) -> int:
        return self.decoder.operations(frames, self.geometry.grids[self.stages[-1]])


def _reached(span: Span, retake: bool) -> range:
    """A retake is given what follows it. Any other window that sees past its own latents only looks ahead."""
    return span.seen if retake else range(span.seen.start, span.generated.stop)


def _meet(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


def _spanning(first: range, second: range) -> range:
    return range(min(first.start, second.start), max(first.stop, second.stop))
