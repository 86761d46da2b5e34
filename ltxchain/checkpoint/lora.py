"""LoRA files, however their trainer names things, as changes to a checkpoint's weights."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from ltxchain.checkpoint.hub import HubFile
from ltxchain.checkpoint.tensor_file import Stored, TensorFile

_ROLES = {"lora_A": "down", "lora_down": "down", "lora_B": "up", "lora_up": "up", "alpha": "alpha"}
_NAME = re.compile(rf"(.+)\.({'|'.join(_ROLES)})(?:\.default(?:_0)?)?(?:\.weight)?")
_PREFIX = re.compile(
    r"^((base_model|model|diffusion_model|transformer|connectors)\.|lora_(unet|transformer)_(model_)?)+"
)


@dataclass(frozen=True)
class Adapter:
    down: Stored  # [rank, in]
    up: Stored  # [out, rank]
    alpha: Stored | float | None  # its own tensor, the file's one value, or none
    strength: float

    def add_to(self, weight: Tensor) -> None:
        """In place, to float32."""
        alpha = float(self.alpha.read()) if isinstance(self.alpha, Stored) else self.alpha
        scale = self.strength * (1 if alpha is None else alpha / self.down.shape[0])
        weight.addmm_(self.up.read().float(), self.down.read().float(), alpha=scale)


class LoraFile:
    def __init__(self, location: Path | HubFile, strength: float) -> None:
        self.file, self._strength = TensorFile(location, "lora"), strength
        self._unmatched: dict[str, dict[str, Stored]] = {}
        self._alpha = self._alpha_in_header()
        if not self.file.tensors:
            raise self.file.refusal("has no tensors. Give a LoRA for LTX-2.3.")
        for name, tensor in self.file.tensors.items():
            match = _NAME.fullmatch(name)
            if (
                not match
                or self._unmatched.setdefault(_canonical(match[1]), {}).setdefault(_ROLES[match[2]], tensor) != tensor
            ):
                raise self.file.refusal(f"has {name!r:.200}, which is no part of a plain LoRA. Give one for LTX-2.3.")

    def claim(self, weight_names: Iterable[str], shape: tuple[int, ...]) -> Adapter | None:
        """The adapter, if there is one, for the weight that goes by these names."""
        for name in weight_names:
            if found := self._unmatched.pop(_canonical(name.removesuffix(".weight")), None):
                down, up = (found[role].shape if role in found else () for role in ("down", "up"))
                if len(down) != 2 or len(up) != 2 or up[1] != down[0] or (up[0], down[1]) != shape:
                    raise self.file.refusal(
                        f"has factors {up} and {down} for {name}, which is {shape}. It is for another model."
                    )
                return Adapter(found["down"], found["up"], found.get("alpha", self._alpha), self._strength)
        return None

    def refuse_unmatched(self) -> None:
        if names := [tensor.name for found in self._unmatched.values() for tensor in found.values()]:
            raise self.file.refusal(
                f"has {len(names)} tensor(s) that match no layer, such as {names[0]!r:.200}. It is for another model."
            )

    def _alpha_in_header(self) -> float | None:
        """diffusers saves PEFT's settings there, with each key behind its component's name."""
        try:
            saved = json.loads(self.file.metadata.get("lora_adapter_metadata", "{}"))
            settings = {key.removeprefix("transformer."): value for key, value in saved.items()}
            alpha = float(settings["lora_alpha"]) if "lora_alpha" in settings else None
        except (ValueError, TypeError, AttributeError) as error:
            raise self.file.refusal("has unreadable lora_adapter_metadata. Export it again.") from error
        for key in ("alpha_pattern", "use_rslora", "use_dora"):
            if settings.get(key):
                raise self.file.refusal(f"was trained with {key}, which is not supported. Merge it into the model.")
        return alpha


def _canonical(module: str) -> str:
    """Some trainers write underscores for dots."""
    return _PREFIX.sub("", module).replace(".", "_")
