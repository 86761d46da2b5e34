"""A checkpoint's components at each precision, built when first asked for."""

from dataclasses import dataclass

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.memory.precision import PRECISIONS
from ltxchain.placement.parts import PARTS
from ltxchain.placement.weights import Unit, Weights


@dataclass(frozen=True)
class Precisions:
    transformer: str
    text: str

    @property
    def plain(self) -> str:
        """Of all that is never quantised."""
        return "fp32" if self.transformer == "fp32" else "bf16"

    def of(self, component: str) -> str:
        if component == "gemma" and self.text != "bf16":
            return {"int8": "int8-weights"}.get(self.text, self.text)
        return self.transformer if component == "transformer" else self.plain


class Catalogue:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self._weights: dict[tuple[str, str], Weights] = {}
        self._units: dict[tuple[str, str], list[Unit]] = {}

    def weights(self, component: str, precisions: Precisions) -> Weights:
        key = component, precisions.of(component)
        if key not in self._weights:
            self._weights[key] = Weights(self.checkpoint[component], PRECISIONS[key[1]])
        return self._weights[key]

    def units(self, part: str, precisions: Precisions) -> list[Unit]:
        """What is outside the part's blocks, then each block."""
        component = PARTS[part].component
        key = part, precisions.of(component)
        if key not in self._units:
            self._units[key] = self.weights(component, precisions).units(PARTS[part])
        return self._units[key]
