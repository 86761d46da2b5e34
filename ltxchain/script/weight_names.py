"""How a script names a model or a LoRA: as a file, or by a name that only the loader can look up."""

import re
from decimal import Decimal

_SUFFIXES = ".safetensors", ".gguf"
_ON_THE_HUB = re.compile(r"\w[\w.-]*/(\w[\w.-]*)(/\w[^/]*)*", re.ASCII)


def could_be_on_the_hub(name: str) -> bool:
    """OWNER/REPO, or OWNER/REPO/FILE."""
    found = _ON_THE_HUB.fullmatch(name)
    return found is not None and not found[1].endswith(_SUFFIXES)


def is_surely_a_file(name: str) -> bool:
    return not could_be_on_the_hub(name) and ("/" in name or name.endswith(_SUFFIXES))


def lora_text(file: str, strength: float) -> str:
    return file if strength == 1 and ":" not in file else f"{file}:{Decimal(repr(strength)):f}"
