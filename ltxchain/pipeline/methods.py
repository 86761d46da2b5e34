"""The methods of a pipeline, whether its model is in this process or on a server. This imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from ltxchain.base.display import OnPreview, Watcher
from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.signatures import spelt_out
from ltxchain.destinations import FormatName, made_folder, suffix_of
from ltxchain.options import RecipeName
from ltxchain.output.result import Video
from ltxchain.pipeline.recorded import Recorded, pin_script, seeds_among
from ltxchain.pipeline.takes import Takes, TakesRequest, checked_count, shots_to_take
from ltxchain.request import (
    JobPlanArguments,
    JobShotArguments,
    PathLike,
    Request,
    ShotChoice,
    Upscale,
    as_track,
    plan_request,
    shot_request,
)
from ltxchain.script.arguments import Size
from ltxchain.track.names import file_stems
from ltxchain.track.track import Track

if TYPE_CHECKING:
    from ltxchain.model.embeds import ConnectorEmbeds
    from ltxchain.pipeline.plan import Plan


class BasePipeline(ABC):
    """Turns callers' arguments into requests. A subclass renders and prices those."""

    @abstractmethod
    def encode(self, prompt: str, *, progress: Watcher = True) -> "ConnectorEmbeds":
        """Run Gemma and the connectors once, for any number of renders."""

    @abstractmethod
    def cast_sheet(
        self, track: Track | PathLike, output: PathLike, *, shot: str | int, size: Size | None = None
    ) -> Path:
        """Write the picture of its cast that a shot is given, as the model will see it. No weight is loaded."""

    @spelt_out
    def txt2vid(
        self,
        prompt: str | None = None,
        output: PathLike | None = None,
        *,
        on_preview: OnPreview | None = None,
        progress: Watcher = True,
        **arguments: Unpack[JobShotArguments],
    ) -> Video:
        """Render one shot, to a temporary folder unless `output` names a file.

        It takes a script's keys, and the arguments of `render`. The work folder goes afterwards, unless `keep_work`.
        """
        request, embeds = shot_request(prompt, output, arguments)
        return only_video(self.run([request], progress, on_preview, embeds, alone=True))

    def render(
        self,
        track: Track | PathLike,
        output: PathLike | None = None,
        *,
        keep_work: bool = True,
        work: PathLike | None = None,
        draft: bool = False,
        shots: ShotChoice | None = None,
        seed: int | None = None,
        size: Size | None = None,
        preview: PathLike | None = None,
        on_preview: OnPreview | None = None,
        clips: PathLike | None = None,
        tags: bool | None = None,
        prune: bool = False,
        upscale: Upscale = 1,
        decoder: str | None = None,
        recipe: RecipeName | None = None,
        progress: Watcher = True,
    ) -> Video:
        """Render a track or a script, reusing whatever its work folder holds: `work`, or else `OUTPUT.work`.

        `draft` stops after the first stage, at half size. `shots` delivers only those, such as "3-4" or "chorus".
        `preview` is a folder for each shot's draft, written as the film renders, and `on_preview` is told of each.
        `clips` is a folder for an editor's timeline. `tags=True` puts the script into the file, and `tags=False` keeps
        it nowhere. `prune` drops this film's work that it no longer uses. `upscale=2` doubles the finished film's size.
        `decoder` and `recipe` take the place of the pipeline's, for this film.
        """
        request = Request.of(
            as_track(track, seed=seed, size=size),
            output,
            keep_work=keep_work,
            work=work,
            draft=draft,
            shots=shots,
            preview=preview,
            clips=clips,
            tags=tags,
            prune=prune,
            upscale=upscale,
            decoder=decoder,
            recipe=recipe,
        )
        return only_video(self.run([request], progress, on_preview))

    def render_all(
        self,
        tracks: Mapping[PathLike, Track | PathLike],
        *,
        keep_work: bool = True,
        work: PathLike | None = None,
        draft: bool = False,
        tags: bool | None = None,
        upscale: Upscale = 1,
        decoder: str | None = None,
        recipe: RecipeName | None = None,
        progress: Watcher = True,
    ) -> Sequence[Video | LtxchainError]:
        """Render `{output: track}`. All are checked first; one that fails later warns, and its result is its error."""
        if not isinstance(tracks, Mapping):
            raise InputError("tracks must map each output to its track, as in {'a.mp4': 'a.toml'}", "tracks")
        finish = {"upscale": upscale, "decoder": decoder, "recipe": recipe}
        requests = [
            Request.of(as_track(track), output, keep_work=keep_work, work=work, draft=draft, tags=tags, **finish)
            for output, track in tracks.items()
        ]
        return self.run(requests, progress)

    def takes(
        self,
        track: Track | PathLike,
        output: PathLike,
        *,
        shot: ShotChoice,
        n: int = 3,
        work: PathLike | None = None,
        draft: bool = False,
        tags: bool | None = None,
        format: FormatName = "mp4",
        progress: Watcher = True,
    ) -> Takes:
        """Render shots with `n` unused seeds each into the folder `output`, with a sheet that compares each one's.

        `shot` is a name or a number, several such as "2,5-7", or "all". With the film's `work` folder, the sheet's row
        of the take in the film costs no chunk, and nor does giving a shot one of the new seeds.
        """
        asked = self.takes_request(track, output, shot=shot, n=n, work=work, draft=draft, tags=tags, format=format)
        outcomes = self.run(asked.requests, progress)
        return self._once(lambda: asked.compared(outcomes))

    def pin(self, script: PathLike, *, output: PathLike | None = None, work: PathLike | None = None) -> dict[int, int]:
        """As `ltxchain.pin`, with this pipeline's work folders."""
        return seeds_among(pin_script(script, output, work, self.recorded))

    @spelt_out
    def plan(self, track: Track | PathLike | None = None, **arguments: Unpack[JobPlanArguments]) -> "Plan":
        """What a track, a script, or one shot with these keys would take with this pipeline.

        With `output` or `work`, it counts only the work that is not done yet.
        """
        return self.price(plan_request(track, arguments))

    def takes_request(
        self,
        track: Track | PathLike,
        output: PathLike,
        *,
        shot: object,
        n: object = 3,
        format: object = "mp4",
        **asked: object,
    ) -> TakesRequest:
        """For ltxchain's own front ends: what `takes` would render."""
        checked = as_track(track)
        shots, each, suffix = shots_to_take(checked, shot), checked_count(n), suffix_of(format)
        shared = Request.of(checked, **asked)
        folder = made_folder(output, "output")
        if shared.work is None:
            stem = file_stems(checked)[shots[0]] if len(shots) == 1 else "takes"
            shared = replace(shared, work=self._work_in_place_of(folder / f"{stem}.work"))
        return TakesRequest.of(shared, shots, each, folder, suffix, self.recorded(shared).record)

    @abstractmethod
    def run(
        self,
        requests: Sequence[Request],
        progress: Watcher,
        on_preview: OnPreview | None = None,
        embeds: "ConnectorEmbeds | None" = None,
        alone: bool = False,
    ) -> list[Video | LtxchainError]:
        """Likewise. Under a launcher all processes share the requests, unless it works `alone`."""

    @abstractmethod
    def price(self, request: Request) -> "Plan":
        """Likewise."""

    @abstractmethod
    def recorded(self, request: Request) -> Recorded:
        """Likewise: what the request's work folder remembers of its film."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work_in_place_of(self, usual: Path) -> Path:
        """The work folder of a caller who names none."""
        return usual

    def _once(self, finish: Callable[[], Takes]) -> Takes:
        """However many processes share the render."""
        return finish()


def only_video(outcomes: Sequence[Video | LtxchainError]) -> Video:
    (outcome,) = outcomes
    if isinstance(outcome, LtxchainError):
        raise outcome
    return outcome
