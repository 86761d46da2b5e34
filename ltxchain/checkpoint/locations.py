"""What the names and paths that users give for weights refer to."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ltxchain.checkpoint import hub
from ltxchain.checkpoint.hub import HubFile
from ltxchain.errors import InputError
from ltxchain.paths import expand_home

DEFAULT_MODEL = HubFile("Lightricks/LTX-2.3", "ltx-2.3-22b-distilled-1.1.safetensors")
DEFAULT_UPSAMPLER = "Lightricks/LTX-2.3/ltx-2.3-spatial-upscaler-x2-1.1.safetensors"
DEFAULT_TEXT_ENCODER = "Lightricks/gemma-3-12b-it-qat-q4_0-unquantized"

MODELS: dict[str, Path | HubFile] = {
    "ltx-2.3": DEFAULT_MODEL,
    "demo": Path(__file__).parents[1] / "demo" / "weights" / "model.safetensors",
    DEFAULT_MODEL.repo: DEFAULT_MODEL,
    "Lightricks/LTX-2.3-fp8": HubFile("Lightricks/LTX-2.3-fp8", "ltx-2.3-22b-distilled-fp8.safetensors"),
}
_REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.safetensors))?", re.ASCII)


def find_file(given: str, argument: str) -> Path | HubFile:
    """A local file, OWNER/REPO/FILE.safetensors, or an OWNER/REPO that holds one such file."""
    path = expand_home(given)
    if path.is_file():
        return path.absolute()
    match = _REPO.fullmatch(given)
    if match and not path.parent.exists() and not match[1].endswith(".safetensors"):
        return HubFile(match[1], match[2]) if match[2] else hub.only_checkpoint(match[1])
    names = "'ltx-2.3', 'demo', " if argument == "model" else ""
    raise InputError(
        f"{argument} {given!r:.200} is not a file. Give {names}a .safetensors file or a hub repo.", argument
    )


@dataclass(frozen=True)
class TextEncoderFolder:
    """A Gemma3 folder, here or on the hub."""

    place: Path | str

    @classmethod
    def find(cls, given: str) -> "TextEncoderFolder":
        path = expand_home(given)
        if path.is_dir():
            return cls(path.absolute())
        if (match := _REPO.fullmatch(given)) and not match[2] and not path.parent.exists():
            return cls(given)
        raise InputError(f"text_encoder {given!r:.200} is not a folder. Give a Gemma3 folder or repo.", "text_encoder")

    def small_file(self, name: str) -> Path:
        file = self._file(name)
        return file.download() if isinstance(file, HubFile) else file

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.small_file(name).read_bytes())
        except (OSError, ValueError) as error:
            raise self.refusal(f"has no readable {name}") from error

    def shards(self) -> list[Path | HubFile]:
        index, whole = "model.safetensors.index.json", self._file("model.safetensors")
        if (isinstance(whole, HubFile) and whole.cached()) or not self._file(index).exists():
            return [whole]
        try:
            return [self._file(name) for name in sorted(set(self.read_json(index)["weight_map"].values()))]
        except (KeyError, TypeError, AttributeError) as error:
            raise self.refusal(f"has no readable {index}") from error

    def refusal(self, problem: str) -> InputError:
        return InputError(
            f"text_encoder {str(self.place)!r} {problem}. Give a whole copy of the Gemma3 that goes with the model.",
            "text_encoder",
        )

    def _file(self, name: str) -> Path | HubFile:
        return self.place / name if isinstance(self.place, Path) else HubFile(self.place, name)


def is_published(model: str) -> bool:
    """Whether it names one of Lightricks' 22B checkpoints on the hub."""
    return model == "ltx-2.3" or (model.startswith(DEFAULT_MODEL.repo) and not Path(model).exists())
