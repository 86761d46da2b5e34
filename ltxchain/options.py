"""Which model to load and how. Checked without importing torch, so that a mistake is reported at once.

Each option is declared once, in `Options`. Its flag, its help, its checks and its place in a file's tags follow from
that. `LoadArguments` only tells a type checker what may be given for it.
"""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, get_args

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import TRUE_OR_FALSE
from ltxchain.memory.budget import parse_bytes

if TYPE_CHECKING:
    import torch

PrecisionName: TypeAlias = Literal["auto", "bf16", "int8", "fp8", "nf4", "nvfp4", "fp32"]
TextPrecisionName: TypeAlias = Literal["bf16", "int8", "nf4"]
Residency: TypeAlias = Literal["auto", "resident", "cycled", "streamed"]
AttentionName: TypeAlias = Literal["exact", "int8", "sparse"]
RecipeName: TypeAlias = Literal["distilled", "guided", "detailed"]
DecoderName: TypeAlias = Literal["conv", "diffusion"]
WeightsName: TypeAlias = str | os.PathLike[str]  # a file, or a hub repo
Lora: TypeAlias = WeightsName | tuple[WeightsName, float]  # or "FILE:STRENGTH"
Loras: TypeAlias = Lora | Sequence[Lora] | Mapping[Any, float]

# A "part" is a further file of the model's.
Kind: TypeAlias = Literal["model", "part", "lora", "loras", "choice", "bytes", "switch", "device"]

DETAIL_STRENGTH = 0.5  # Lightricks' own, for the LoRA of the detailed recipe

_WITH_STRENGTH = re.compile(r"(.+):\s*([-+]?(?:\d+\.?\d*|\.\d+))")


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    default: object = None
    shown_default: str | None = None  # in words, where the default depends on something else
    choices: tuple[str, ...] = ()
    is_tagged: bool = False  # among the other options that change the picture
    strength: float = 1.0  # of a LoRA that is given without one

    @property
    def description(self) -> str:
        default = self.shown_default or self.default
        return f"{self.help}  [default: {default}]" if default else self.help


def _option(kind: Kind, help: str, default: object = None, shown: str | None = None, **more: Any) -> Any:
    more.setdefault("is_tagged", kind in ("part", "lora"))
    return field(default=default, metadata={"option": Option(kind, help, default, shown, **more)})


def _choice(names: Any, help: str, default: str | None, shown: str | None = None, is_tagged: bool = False) -> Any:
    return _option("choice", help, default, shown, choices=get_args(names), is_tagged=is_tagged)


class LoadArguments(TypedDict, total=False):
    text_encoder: WeightsName | None
    upsampler: WeightsName | None
    video_vae: WeightsName | None
    diffusion_vae: WeightsName | None
    audio_vae: WeightsName | None
    text_projection: WeightsName | None
    lora: Loras | None
    distilled_lora: Lora | None
    ic_lora: Lora | None
    sheet_lora: Lora | None
    voice_lora: Lora | None
    detail_lora: Lora | None
    recipe: RecipeName | None
    decoder: DecoderName | None
    device: "str | torch.device | None"
    precision: PrecisionName | None
    text_precision: TextPrecisionName | None
    attention: AttentionName | None
    vram: str | int | None
    ram: str | int | None
    residency: Residency | None
    pin: bool | None
    compile: bool | None


@dataclass(frozen=True)
class Options:
    model: str = _option("model", "ltx-2.3, ltx-2.5, either with -dev, demo, a file or a hub repo.", "ltx-2.3")
    text_encoder: str | None = _option("part", "Gemma, as a folder, a file or a hub repo.")
    upsampler: str | None = _option("part", "The latent upsampler.")
    video_vae: str | None = _option("part", "For a model file that is a transformer alone.", shown="looked for near it")
    audio_vae: str | None = _option("part", "Likewise, with the vocoder.")
    text_projection: str | None = _option("part", "Likewise.")
    diffusion_vae: str | None = _option("part", "The VAE that has the diffusion decoder.", shown="LTX-2.5's")
    lora: tuple[tuple[str, float], ...] = _option("loras", "May be given several times.", ())
    distilled_lora: tuple[str, float] | None = _option(
        "lora", "For the guided recipe's second stage.", shown="the published one"
    )
    ic_lora: tuple[str, float] | None = _option("lora", "The IC-LoRA through which a reference drives the picture.")
    sheet_lora: tuple[str, float] | None = _option("lora", "For shots with a sheet.", shown="the published one")
    voice_lora: tuple[str, float] | None = _option("lora", "For shots with a voice.", shown="the published one")
    detail_lora: tuple[str, float] | None = _option(
        "lora", "For the detailed recipe's second stage.", shown="the published one", strength=DETAIL_STRENGTH
    )
    recipe: str | None = _choice(
        RecipeName, "A dev checkpoint is guided. detailed is for LTX-2.5.", None, "by the model's name", is_tagged=True
    )
    decoder: str | None = _choice(
        DecoderName, "diffusion is LTX-2.5's slower one.", None, "conv, if the VAE has it", is_tagged=True
    )
    device: str | None = _option("device", "Such as cuda:1 or cpu.", shown="the GPU")
    precision: str = _choice(PrecisionName, "The transformer's.", "auto")
    text_precision: str = _choice(TextPrecisionName, "Gemma's.", "bf16", is_tagged=True)
    attention: str = _choice(AttentionName, "int8 and sparse are faster and lossy.", "exact", is_tagged=True)
    vram: int | None = _option("bytes", "Device memory to keep within, such as 16GiB.", shown="what is free")
    ram: int | None = _option("bytes", "RAM to keep within, such as 32GiB.", shown="what is free")
    residency: str = _choice(Residency, "How long weights stay on the device.", "auto")
    pin: bool = _option("switch", "Page-lock the weights in RAM.", True, "pin")
    compile: bool | None = _option("switch", "Compile the transformer.", shown="where that saves time")

    # Not options, but the names of those that were given, and of those that win over what a script names.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    overriding: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @property
    def parts(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name, option in OPTIONS.items() if option.kind == "part"}

    @property
    def files(self) -> list[str]:
        """Every file, folder or repo that is named."""
        singles = [getattr(self, name) for name, option in OPTIONS.items() if option.kind == "lora"]
        loras = (file for file, _ in filter(None, [*self.lora, *singles]))
        return [self.model, *filter(None, self.parts.values()), *loras]

    @classmethod
    def parse(cls, **given: object) -> "Options":
        """None means that an option was not given."""
        parsed = {name: parse_option(name, value) for name, value in given.items() if value is not None}
        return cls(**parsed, given=frozenset(parsed))

    def for_scripts(self, scripts: Sequence[Mapping[str, Any]]) -> "Options":
        """To load a model for scripts that name these options. What was given wins, and then the earlier script."""
        named = {name: value for script in reversed(scripts) for name, value in script.items()}
        # Shots bring their own sheet's and voice's LoRAs along, so scripts may differ in those.
        taken = {name: value for name, value in named.items() if name in FIXED_AT_LOAD and name not in self.given}
        return replace(self, **taken, overriding=self.given)

    @classmethod
    def names(cls) -> set[str]:
        return set(OPTIONS)

    @classmethod
    def split(cls, arguments: Mapping[str, Any]) -> tuple["Options", dict[str, Any]]:
        """The options among `arguments`, and the rest."""
        names = cls.names()
        for name in (name for name, value in arguments.items() if name not in names and value is not None):
            for meant in get_close_matches(name, names, n=1, cutoff=0.8):
                raise InputError(f"unknown argument {quote(name)}; did you mean {meant!r}?", name, suggestion=meant)
        options = cls.parse(**{name: value for name, value in arguments.items() if name in names})
        return options, {name: value for name, value in arguments.items() if name not in names}


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Options) if each.metadata}
FIXED_AT_LOAD = "model", "lora", "ic_lora", "distilled_lora"  # of those that a script may name
PLACEMENT = "device", "vram", "ram", "residency", "pin", "compile"  # where the weights lie, and how fast they run
IN_SCRIPTS = *FIXED_AT_LOAD, "sheet_lora", "voice_lora"


def parse_option(name: str, value: object) -> Any:
    """The value as `Options` holds it."""
    if name not in OPTIONS:
        raise TypeError(f"load() got an unexpected keyword argument {name!r}")
    option = OPTIONS[name]
    match option.kind:
        case "choice" if value not in option.choices:
            raise InputError(f"{name} must be one of {', '.join(option.choices)}, not " + quote(value), name)
        case "switch" if not isinstance(value, bool):
            raise InputError(f"{name} must be " + TRUE_OR_FALSE + ", not " + quote(value), name)
        case "choice" | "switch":
            return value
        case "bytes":
            return parse_bytes(value, name)
        case "device":
            return str(value)
    try:
        return read_names(name, value)
    except InputError as error:
        raise InputError(f"{name} " + str(error), name) from None


def read_names(name: str, value: object) -> Any:
    """The value of an option that names a model, LoRAs or a file. An error's message follows the option's name."""
    option = OPTIONS[name]
    if option.kind == "loras":
        return _loras(value)
    if option.kind == "lora":
        if len(loras := _loras(value, option.strength)) != 1:
            raise InputError(f"must be one file, not {len(loras)}")
        return loras[0]
    return _text(value)


def _text(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
        raise InputError("must be a name or a path, not " + quote(value))
    return str(os.fspath(value))


def _loras(value: object, usual_strength: float = 1.0) -> tuple[tuple[str, float], ...]:
    """One or several of: a file, "FILE:STRENGTH", or (file, strength). Also {file: strength}."""
    if isinstance(value, Mapping):
        value = list(value.items())
    if not isinstance(value, list | tuple) or (len(value) == 2 and isinstance(value[1], int | float)):
        value = [value]
    loras = []
    for entry in value:
        if isinstance(entry, str) and (match := _WITH_STRENGTH.fullmatch(entry)):
            entry = match[1], float(match[2])
        file, strength = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (entry, usual_strength)
        if not isinstance(strength, int | float) or not abs(strength) <= sys.float_info.max:
            raise InputError(f"{quote(file)} needs a number as its strength, not {quote(strength)}")
        loras.append((_text(file), float(strength)))
    return tuple(loras)
