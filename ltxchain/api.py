"""The public functions. Each checks what it can before it imports torch, which takes seconds."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from ltxchain.options import Options
from ltxchain.request import PathLike, Request, refuse_clashes, track_to_plan
from ltxchain.track.track import Track

if TYPE_CHECKING:
    from ltxchain.pipeline.batch import Outcome
    from ltxchain.pipeline.forecast import Plan
    from ltxchain.pipeline.pipeline import Pipeline
    from ltxchain.progress import Report
    from ltxchain.render.result import Video


def load(
    model: PathLike | None = None,
    *,
    text_encoder: PathLike | None = None,
    upsampler: PathLike | None = None,
    lora: object = None,
    device: object = None,
    precision: str | None = None,
    text_precision: str | None = None,
    vram: str | int | None = None,
    ram: str | int | None = None,
    residency: str | None = None,
    pin: bool | None = None,
    compile: bool | None = None,
) -> "Pipeline":
    """Open a model: "ltx-2.3" (the default), "demo", a file or a hub repo.

    This reads and checks headers only. With no options, each render chooses what fits the machine.
    """
    options = Options.parse(**locals())
    from ltxchain.pipeline.pipeline import Pipeline

    return Pipeline(options)


def txt2vid(
    prompt: str | None = None, output: PathLike | None = None, *, progress: "bool | Report" = True, **arguments: Any
) -> "Video":
    """Load a model, render one shot, and close it. Takes the arguments of `load` and of `Pipeline.txt2vid`."""
    options, fields = Options.split(arguments)
    request = Request.of_prompt(prompt, output, **fields)
    refuse_clashes([request])
    from ltxchain.pipeline.batch import render_one
    from ltxchain.pipeline.processes import Team
    from ltxchain.pipeline.studio import Studio

    with closing(Studio(options)) as studio:
        return render_one(studio, Team(), request, progress)


def plan(track: Track | PathLike | None = None, **arguments: Any) -> "Plan":
    """Forecast a render from the model's headers alone.

    Takes the arguments of `load`, and either a track or a script, or the keys of one shot, such as `seconds` and
    `size`. `vram` and `ram` are taken as given, so it can plan for another machine.
    """
    options, fields = Options.split(arguments)
    track = track_to_plan(track, fields)
    from ltxchain.memory.device import Device
    from ltxchain.pipeline.forecast import forecast
    from ltxchain.pipeline.studio import open_catalogue
    from ltxchain.placement.machine import Machine

    # The card that is planned for need not be here.
    device = Device(None if options.vram and str(options.device).startswith("cuda") else options.device)
    return forecast(track, open_catalogue(options), Machine.described(options, device), options, device)


def render_requests(requests: Sequence[Request], options: Options, progress: "bool | Report") -> "list[Outcome]":
    from ltxchain.pipeline.batch import render_all
    from ltxchain.pipeline.studio import Studio

    with closing(Studio(options)) as studio:
        return render_all(studio, studio.team, requests, progress)
