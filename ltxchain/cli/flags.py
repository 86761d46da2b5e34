"""Flags that several commands share. Values pass on as text, so that one place checks them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from ltxchain.track.keys import ONE_SHOT

Command = Callable[..., None]


def _text(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help, show_default=False)]


def _switch(declaration: str, help: str) -> Any:
    return Annotated[bool | None, Option(declaration, help=help, show_default=False)]


SHOT = {name: _text(key.metavar, key.description) for name, key in ONE_SHOT.items() if name != "prompt"}
OVERRIDES = {name: _text(ONE_SHOT[name].metavar, f"In place of the script's {name}.") for name in ("seed", "size")}
MODEL = {
    "model": _text("NAME", "ltx-2.3, ltx-2.5, either with -dev, demo, a file or a hub repo.  [default: ltx-2.3]"),
    "text_encoder": _text("PATH", "Gemma, as a folder, a file or a hub repo."),
    "upsampler": _text("FILE", "The latent upsampler."),
    "video_vae": _text("FILE", "For a model file that is a transformer alone.  [default: looked for near it]"),
    "audio_vae": _text("FILE", "Likewise, with the vocoder."),
    "text_projection": _text("FILE", "Likewise."),
    "lora": Annotated[list[str] | None, Option(metavar="FILE[:STRENGTH]", help="May be given several times.")],
    "recipe": _text("R", "distilled, or guided for a dev checkpoint.  [default: by the model's name]"),
    "distilled_lora": _text("FILE[:STRENGTH]", "For the guided recipe's second stage.  [default: the published one]"),
    "ic_lora": _text("FILE[:STRENGTH]", "The IC-LoRA through which a reference drives the picture."),
    "device": _text("D", "Such as cuda:1 or cpu.  [default: the GPU]"),
    "precision": _text("P", "auto, bf16, int8, fp8, nf4, nvfp4 or fp32.  [default: auto]"),
    "text_precision": _text("P", "Gemma's: bf16, int8 or nf4.  [default: bf16]"),
    "attention": _text("A", "exact; or int8 or sparse, which are faster and lossy.  [default: exact]"),
    "vram": _text("SIZE", "Device memory to keep within, such as 16GiB.  [default: what is free]"),
    "ram": _text("SIZE", "RAM to keep within, such as 32GiB.  [default: what is free]"),
    "residency": _text("R", "auto, resident, cycled or streamed.  [default: auto]"),
    "pin": _switch("--pin/--no-pin", "Page-lock the weights in RAM.  [default: pin]"),
    "compile": _switch("--compile/--no-compile", "Compile the transformer.  [default: where that saves time]"),
}

Script = Annotated[str, Argument(metavar="SCRIPT", help="A track script, in TOML or JSON.")]
Work = Annotated[
    str | None,
    Option(metavar="DIR", help="The work folder, which outputs, formats and drafts can share.  [default: OUT.work]"),
]
Draft = Annotated[bool, Option("--draft", help="Stop after stage 1, at half size. The full render reuses it all.")]
Shots = Annotated[str | None, Option(metavar="SHOTS", help="Only these, by number, range or name, as in 3-4,chorus.")]
PreviewFolder = Annotated[
    str | None, Option(metavar="DIR", help="Write each shot's draft there, as soon as it is rendered.")
]
Tags = Annotated[bool, Option("--tags/--no-tags", help="Keep the script and the model's name in the file.")]
Sheet = Annotated[
    str | None, Option(metavar="PNG", help="Also write a contact sheet, with the shots and joins marked.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress. Warnings still appear.")]


def taking(flags: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these flags, which arrive in its `**flags`."""

    def extend(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        more = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in flags.items()
        ]
        command.__signature__ = inspect.Signature([*own, *more])  # type: ignore[attr-defined]
        command.__annotations__ |= flags
        return command

    return extend
