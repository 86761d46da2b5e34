"""Flags that several commands share. Values pass on as text, so that one place checks them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

Command = Callable[..., None]


def _text(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help, show_default=False)]


def _switch(declaration: str, help: str) -> Any:
    return Annotated[bool | None, Option(declaration, help=help, show_default=False)]


SHOT = {
    "seconds": _text("S", "Length, as 12.5 or 1:30.  [default: 5, or the soundtrack's]"),
    "frames": _text("N", "Length in frames, in place of --seconds."),
    "size": _text("WxH", "Width and height, both even.  [default: the model's, or 768x512]"),
    "fps": _text("RATE", "Such as 24, 29.97 or 30000/1001.  [default: 24]"),
    "seed": _text("N", "[default: 0]"),
    "image": _text("FILE", "The first frame."),
    "audio": _text("FILE", "A soundtrack, which drives the picture."),
    "video": _text("FILE", "Footage to continue."),
    "window": _text("N", "Frames generated together, 8k+1.  [default: 121]"),
    "overlap": _text("N", "Frames carried to the next window, 8k+1.  [default: 25]"),
    "stages": _text("1|2", "2 starts at half size; 1 is at full size throughout.  [default: 2]"),
    "drift": _text("0..1", "How far to pull each window towards the look of its shot's first.  [default: 0]"),
}
MODEL = {
    "model": _text("NAME", "ltx-2.3, demo, a file or a hub repo.  [default: ltx-2.3]"),
    "text_encoder": _text("DIR", "A Gemma3 folder or hub repo."),
    "upsampler": _text("FILE", "The latent upsampler."),
    "lora": Annotated[list[str] | None, Option(metavar="FILE[:STRENGTH]", help="May be given several times.")],
    "device": _text("D", "Such as cuda:1 or cpu.  [default: the GPU]"),
    "precision": _text("P", "auto, bf16, int8, fp8, nf4 or fp32.  [default: auto]"),
    "text_precision": _text("P", "Gemma's: bf16, int8 or nf4.  [default: bf16]"),
    "vram": _text("SIZE", "Device memory to keep within, such as 16GiB.  [default: what is free]"),
    "ram": _text("SIZE", "RAM to keep within, such as 32GiB.  [default: what is free]"),
    "residency": _text("R", "auto, resident, cycled or streamed.  [default: auto]"),
    "pin": _switch("--pin/--no-pin", "Page-lock the weights in RAM.  [default: pin]"),
    "compile": _switch("--compile/--no-compile", "Compile the transformer.  [default: for long tracks on CUDA]"),
}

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
