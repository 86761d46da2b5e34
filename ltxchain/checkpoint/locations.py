"""What the names and paths that users give for weights refer to."""

import re
from pathlib import Path

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from ltxchain.base.errors import InputError
from ltxchain.base.paths import expand_home
from ltxchain.checkpoint.families import FAMILIES, FP8_MODEL
from ltxchain.checkpoint.formats import unsupported
from ltxchain.checkpoint.sources import hub
from ltxchain.checkpoint.sources.hub import HubFile

Location = Path | HubFile

_DEMO_FOLDER = Path(__file__).parents[1] / "demo" / "weights"
DEMO_IC_LORA = _DEMO_FOLDER / "ic-lora.safetensors"
_DEMO_LORAS = {  # that the name "demo" stands for, by argument
    "ic_lora": DEMO_IC_LORA,
    "sheet_lora": _DEMO_FOLDER / "sheet-lora.safetensors",
    "voice_lora": _DEMO_FOLDER / "voice-lora.safetensors",
}
MODELS: dict[str, Location] = {
    "demo": _DEMO_FOLDER / "model.safetensors",
    **{family.name: family.model for family in FAMILIES},
    **{f"{family.name}-dev": family.dev_model for family in FAMILIES},
    **{family.model.repo: family.model for family in FAMILIES},
    FP8_MODEL.repo: FP8_MODEL,
}
SUFFIXES = ".safetensors", ".gguf"
_REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.(?:safetensors|gguf)))?", re.ASCII)


def find_model(given: str) -> Location:
    return MODELS.get(given) or find_file(given, "model")


def find_file(given: str, argument: str) -> Location:
    """A local file, OWNER/REPO/FILE, or an OWNER/REPO that holds one safetensors file."""
    if given == "demo" and argument in _DEMO_LORAS:
        return _DEMO_LORAS[argument]
    path = expand_home(given)
    if path.is_file():
        return path.absolute()
    if problem := unsupported.folder_problem(path):
        raise InputError(f"{str(path)!r} {problem}", argument)
    if match := _hub_name(given):
        return HubFile(match[1], match[2]) if match[2] else hub.only_checkpoint(match[1])
    names = "".join(f"{name!r}, " for name in MODELS if "/" not in name) if argument == "model" else ""
    raise InputError(
        f"{argument} {given!r:.200} is not a file. Give {names}a .safetensors or .gguf file, or a hub repo.", argument
    )


def find_text_encoder(given: str) -> Location | str:
    """A local file or folder, a file on the hub, or the name of a repo there."""
    path = expand_home(given)
    if path.exists():
        return path.absolute()
    if match := _hub_name(given):
        return HubFile(match[1], match[2]) if match[2] else given
    raise InputError(
        f"text_encoder {given!r:.200} is not a folder or a file. Give Gemma's folder, its one file, or a hub repo.",
        "text_encoder",
    )


def is_published(model: str) -> bool:
    """Whether it names one of Lightricks' 22B checkpoints on the hub."""
    if model in MODELS:
        return isinstance(MODELS[model], HubFile)
    return model.startswith(tuple(family.model.repo for family in FAMILIES)) and not Path(model).exists()


def _hub_name(given: str) -> re.Match[str] | None:
    """A name in a folder that exists is a mistyped path, unless it is one of Lightricks' repos."""
    match = _REPO.fullmatch(given)
    if not match or match[1].endswith(SUFFIXES):
        return None
    try:
        validate_repo_id(match[1])
    except HFValidationError:
        return None
    return match if given.startswith("Lightricks/") or not expand_home(given).parent.exists() else None
