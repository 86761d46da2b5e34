"""A model that stays loaded between renders."""

import gc
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Self

from ltxchain.errors import InputError, LtxchainError
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.options import Options
from ltxchain.pipeline.batch import render_all, render_one
from ltxchain.pipeline.forecast import Plan, forecast
from ltxchain.pipeline.processes import Team
from ltxchain.pipeline.studio import Studio
from ltxchain.progress import Report, showing
from ltxchain.render.result import Video
from ltxchain.request import PathLike, Request, track_to_plan
from ltxchain.track.track import Track, one_shot


class Pipeline:
    """Made by `ltxchain.load`. Weights are loaded when first needed, and stay on the host until `close`.

    Wherever there is a `progress`, True draws on stderr, False is silent, and a function is called with
    a label, the work done and the total. For a notice, the total is 0.
    """

    def __init__(self, options: Options) -> None:
        self._model = options.model
        self._open: Studio | None = Studio(options)

    def encode(self, prompt: str, *, progress: bool | Report = True) -> ConnectorEmbeds:
        """Run Gemma and the connectors once, for any number of renders."""
        with showing(progress) as shown:
            return self._studio.encode(one_shot(prompt).shots[0].prompt, shown)

    def txt2vid(
        self,
        prompt: str | None = None,
        output: PathLike | None = None,
        *,
        connector_embeds: ConnectorEmbeds | PathLike | None = None,
        seconds: float | str | None = None,
        frames: int | None = None,
        size: str | tuple[int, int] | None = None,
        fps: float | str | Fraction | None = None,
        seed: int | None = None,
        image: PathLike | None = None,
        audio: PathLike | None = None,
        video: PathLike | None = None,
        keep_work: bool = False,
        progress: bool | Report = True,
        **fields: object,
    ) -> Video:
        """Render one shot, to a temporary folder unless `output` names an .mp4 or .mkv file.

        `fields` are a track's other keys: `window`, `overlap`, `stages`, `drift`, `keyframes` and `retakes`.
        """
        fields |= {"seconds": seconds, "frames": frames, "size": size, "fps": fps, "seed": seed}
        fields |= {"image": image, "audio": audio, "video": video}
        request = Request.of_prompt(prompt, output, connector_embeds, keep_work, **fields)
        return render_one(self._studio, Team(), request, progress)

    def render(
        self,
        track: Track | PathLike,
        output: PathLike | None = None,
        *,
        keep_work: bool = True,
        progress: bool | Report = True,
    ) -> Video:
        """Render a track or a script, reusing whatever `OUTPUT.work` holds of it."""
        return render_one(self._studio, self._studio.team, Request.of_track(track, output, keep_work), progress)

    def render_all(
        self, tracks: Mapping[PathLike, Track | PathLike], *, keep_work: bool = True, progress: bool | Report = True
    ) -> Sequence[Video | LtxchainError]:
        """Render `{output: track}`. All are checked first; one that fails later warns, and its result is its error."""
        if not isinstance(tracks, Mapping):
            raise InputError("tracks must map each output to its track, as in {'a.mp4': 'a.toml'}", "tracks")
        requests = [Request.of_track(track, output, keep_work) for output, track in tracks.items()]
        return render_all(self._studio, self._studio.team, requests, progress)

    def plan(self, track: Track | PathLike | None = None, **fields: object) -> Plan:
        """What a track, a script, or one shot with these keys would take with this pipeline."""
        studio = self._studio
        return forecast(track_to_plan(track, fields), studio.catalogue, studio.machine, studio.options, studio.device)

    def close(self) -> None:
        """Free the weights' device, pinned and pageable memory."""
        if self._open is not None:
            self._open.close()
            device, self._open = self._open.device, None
            gc.collect()
            device.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Pipeline {self._model!r}, {f'on {self._open.device.torch}' if self._open else 'closed'}>"

    @property
    def _studio(self) -> Studio:
        if self._open is None:
            raise InputError("This pipeline is closed. Load it again.", "pipeline")
        return self._open
