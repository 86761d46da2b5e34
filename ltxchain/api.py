"""The public functions. Each checks what it can before it imports torch, which takes seconds.

A default of None means that the argument is not given. `**unknown` takes misspelt names, so that the error can say
which was meant. Its type makes a type checker refuse them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Never

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.options import (
    AttentionName,
    Lora,
    Loras,
    Options,
    PrecisionName,
    RecipeName,
    Residency,
    TextPrecisionName,
    Weights,
)
from ltxchain.paths import absolute
from ltxchain.render.film_record import read_film_record
from ltxchain.request import PathLike, Question, Request, ShotChoice, given_arguments, refuse_clashes, work_folder
from ltxchain.track import pinning
from ltxchain.track.arguments import File, ImageSource, Keyframes, Rate, Retakes, ScalesTable, Size, SoundSource, Time
from ltxchain.track.track import Track

if TYPE_CHECKING:
    import torch

    from ltxchain.model.embeds import ConnectorEmbeds
    from ltxchain.pipeline.forecast import Plan
    from ltxchain.pipeline.job import Outcome
    from ltxchain.pipeline.pipeline import Pipeline
    from ltxchain.progress import OnPreview, Report
    from ltxchain.render.result import Video


def load(
    model: Weights | None = None,
    *,
    text_encoder: Weights | None = None,
    upsampler: Weights | None = None,
    video_vae: Weights | None = None,
    audio_vae: Weights | None = None,
    text_projection: Weights | None = None,
    lora: Loras | None = None,
    distilled_lora: Lora | None = None,
    ic_lora: Lora | None = None,
    recipe: RecipeName | None = None,
    device: "str | torch.device | None" = None,
    precision: PrecisionName | None = None,
    text_precision: TextPrecisionName | None = None,
    attention: AttentionName | None = None,
    vram: str | int | None = None,
    ram: str | int | None = None,
    residency: Residency | None = None,
    pin: bool | None = None,
    compile: bool | None = None,
) -> "Pipeline":
    """Open a model: "ltx-2.3" (the default), "ltx-2.5", either with "-dev", "demo", a file or a hub repo.

    This reads and checks headers only. With no options, each render chooses what fits the machine.
    """
    options = Options.parse(**locals())
    from ltxchain.pipeline.pipeline import Pipeline

    return Pipeline(options)


def txt2vid(
    prompt: str | None = None,
    output: PathLike | None = None,
    *,
    seconds: Time | None = None,
    frames: int | None = None,
    size: Size | None = None,
    fps: Rate | None = None,
    seed: int | None = None,
    image: ImageSource | None = None,
    audio: SoundSource | None = None,
    mix: SoundSource | None = None,
    video: File | None = None,
    reference: File | None = None,
    reference_strength: float | None = None,
    keyframes: Keyframes | None = None,
    retakes: Retakes | None = None,
    window: int | None = None,
    overlap: int | None = None,
    stages: Literal[1, 2] | None = None,
    drift: float | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    negative_prompt: str | None = None,
    scales: ScalesTable | None = None,
    connector_embeds: "ConnectorEmbeds | PathLike | None" = None,
    model: Weights | None = None,
    text_encoder: Weights | None = None,
    upsampler: Weights | None = None,
    video_vae: Weights | None = None,
    audio_vae: Weights | None = None,
    text_projection: Weights | None = None,
    lora: Loras | None = None,
    distilled_lora: Lora | None = None,
    ic_lora: Lora | None = None,
    recipe: RecipeName | None = None,
    device: "str | torch.device | None" = None,
    precision: PrecisionName | None = None,
    text_precision: TextPrecisionName | None = None,
    attention: AttentionName | None = None,
    vram: str | int | None = None,
    ram: str | int | None = None,
    residency: Residency | None = None,
    pin: bool | None = None,
    compile: bool | None = None,
    keep_work: bool = False,
    work: PathLike | None = None,
    draft: bool = False,
    preview: PathLike | None = None,
    on_preview: "OnPreview | None" = None,
    tags: bool = True,
    progress: "bool | Report" = True,
    **unknown: Never,
) -> "Video":
    """Load a model, render one shot, and close it. The arguments are those of `load` and of `Pipeline.txt2vid`."""
    options, arguments = Options.split(given_arguments(locals(), "progress", "on_preview"))
    request = Request.of_prompt(**arguments)
    refuse_clashes([request])
    from ltxchain.pipeline.pipeline import Pipeline, only_video

    with Pipeline(options, once=not request.preview) as pipeline:
        return only_video(pipeline._render([request], progress, on_preview, alone=True))


def plan(
    track: Track | PathLike | None = None,
    *,
    output: PathLike | None = None,
    work: PathLike | None = None,
    draft: bool = False,
    shots: ShotChoice | None = None,
    prompt: str | None = None,
    seconds: Time | None = None,
    frames: int | None = None,
    size: Size | None = None,
    fps: Rate | None = None,
    seed: int | None = None,
    image: ImageSource | None = None,
    audio: SoundSource | None = None,
    mix: SoundSource | None = None,
    video: File | None = None,
    reference: File | None = None,
    reference_strength: float | None = None,
    keyframes: Keyframes | None = None,
    retakes: Retakes | None = None,
    window: int | None = None,
    overlap: int | None = None,
    stages: Literal[1, 2] | None = None,
    drift: float | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    negative_prompt: str | None = None,
    scales: ScalesTable | None = None,
    model: Weights | None = None,
    text_encoder: Weights | None = None,
    upsampler: Weights | None = None,
    video_vae: Weights | None = None,
    audio_vae: Weights | None = None,
    text_projection: Weights | None = None,
    lora: Loras | None = None,
    distilled_lora: Lora | None = None,
    ic_lora: Lora | None = None,
    recipe: RecipeName | None = None,
    device: "str | torch.device | None" = None,
    precision: PrecisionName | None = None,
    text_precision: TextPrecisionName | None = None,
    attention: AttentionName | None = None,
    vram: str | int | None = None,
    ram: str | int | None = None,
    residency: Residency | None = None,
    pin: bool | None = None,
    compile: bool | None = None,
    **unknown: Never,
) -> "Plan":
    """Forecast a render from the model's headers alone. The arguments are those of `load` and of `Pipeline.plan`.

    `vram` and `ram` are taken as given, so it can plan for another machine.
    """
    options, arguments = Options.split(given_arguments(locals()))
    question = Question.of(**arguments)
    from ltxchain.pipeline.pipeline import Pipeline

    return Pipeline(options, planning=True)._plan(question)


def pin(script: PathLike, *, output: PathLike | None = None, work: PathLike | None = None) -> dict[int, int]:
    """Write each shot's seed into the script, so that the shot keeps its take wherever it is moved.

    The seeds are those of the last film that was finished in `work`, or in the work folder of `output`. With neither,
    they are the shots' positions. Gives the seeds that were written, by the shot's number from 1.
    """
    record = None
    if output is not None or work is not None:
        folder = work_folder(work, None if output is None else absolute(output))
        if (record := read_film_record(folder, Path(script))) is None:
            raise InputError(
                f"No finished film is recorded in {quote(folder)}. Name the folder that the film was rendered with; or "
                "put the script back as it was then, and pin it with no work folder.",
                "work",
            )
    return {shot + 1: seed for shot, seed in pinning.pin(script, record)}


def render_requests(requests: Sequence[Request], options: Options, progress: "bool | Report") -> "list[Outcome]":
    from ltxchain.pipeline.pipeline import Pipeline

    with Pipeline(options, once=len(requests) == 1 and not requests[0].preview) as pipeline:
        return pipeline._render(requests, progress)
