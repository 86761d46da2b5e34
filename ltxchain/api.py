"""The public functions. Each checks what it can before it imports torch, which takes seconds."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ltxchain.base.signatures import spelt_out
from ltxchain.destinations import located, ready_to_render
from ltxchain.options import LoadArguments, Options, WeightsName
from ltxchain.pipeline.recorded import pin_script, seeds_among
from ltxchain.request import PathLike, PlanArguments, ShotArguments, as_track, plan_request, shot_request
from ltxchain.script.arguments import Size
from ltxchain.track.track import Track

if TYPE_CHECKING:
    from ltxchain.base.display import OnPreview, Watcher
    from ltxchain.client.remote import RemotePipeline
    from ltxchain.output.result import Video
    from ltxchain.pipeline.pipeline import Pipeline
    from ltxchain.pipeline.plan import Plan


class _LoadAndShot(ShotArguments, LoadArguments, total=False):
    model: WeightsName | None


class _LoadAndPlan(PlanArguments, LoadArguments, total=False):
    model: WeightsName | None


@spelt_out
def load(model: WeightsName | None = None, **arguments: Unpack[LoadArguments]) -> "Pipeline":
    """Open a model: "ltx-2.3" (the default), "ltx-2.5", either with "-dev", "demo", a file or a hub repo.

    This reads and checks headers only. With no options, each render chooses what fits the machine.
    """
    options = Options.parse(model=model, **arguments)
    from ltxchain.pipeline.pipeline import Pipeline

    return Pipeline(options)


def connect(url: str | None = None, *, token: str | None = None) -> "RemotePipeline":
    """Reach a model that `ltxchain serve` keeps loaded. It has a `Pipeline`'s methods and results, and needs no torch.

    `url` is by default LTXCHAIN_SERVER, or else http://127.0.0.1:8760. `token` is by default LTXCHAIN_TOKEN, or else
    the one that a server on this machine keeps.
    """
    from ltxchain.client.remote import RemotePipeline

    return RemotePipeline(url, token)


@spelt_out
def txt2vid(
    prompt: str | None = None,
    output: PathLike | None = None,
    *,
    on_preview: "OnPreview | None" = None,
    progress: "Watcher" = True,
    **arguments: Unpack[_LoadAndShot],
) -> "Video":
    """Load a model, render one shot, and close it. The arguments are those of `load` and of `Pipeline.txt2vid`."""
    options, rest = Options.split(arguments)
    request, embeds = shot_request(prompt, output, rest)
    requests = ready_to_render([request])
    from ltxchain.pipeline.methods import only_video
    from ltxchain.pipeline.pipeline import Pipeline

    with Pipeline(options, once=not request.preview) as pipeline:
        return only_video(pipeline.run(requests, progress, on_preview, embeds, alone=True))


@spelt_out
def plan(track: Track | PathLike | None = None, **arguments: Unpack[_LoadAndPlan]) -> "Plan":
    """Forecast a render from the model's headers alone. The arguments are those of `load` and of `Pipeline.plan`.

    `vram` and `ram` are taken as given, so it can plan for another machine.
    """
    options, rest = Options.split(arguments)
    request = located(plan_request(track, rest))
    from ltxchain.pipeline.pipeline import Pipeline

    return Pipeline(options.for_scripts([request.track.options]), planning=True, once=True).price(request)


def cast_sheet(
    track: Track | PathLike,
    output: PathLike,
    *,
    shot: str | int,
    size: Size | None = None,
    model: WeightsName | None = None,
) -> Path:
    """Write the picture of its cast that a shot is given, as the model will see it. No weight is loaded."""
    checked = as_track(track, size=size)
    options = Options.parse(model=model).for_scripts([checked.options])
    from ltxchain.pipeline.pipeline import Pipeline

    return Pipeline(options, planning=True).cast_sheet(checked, output, shot=shot)


def pin(script: PathLike, *, output: PathLike | None = None, work: PathLike | None = None) -> dict[int, int]:
    """Write each shot's seed and extent into the script, so that it keeps its take when it is moved or trimmed.

    The seeds are those of the script's last finished film in `work`, or in the work folder of `output`. With neither,
    they are the shots' positions. Gives the seeds that were written, by the shot's number from 1.
    """
    return seeds_among(pin_script(script, output, work))
