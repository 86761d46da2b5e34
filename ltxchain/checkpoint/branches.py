"""The LoRAs that only some windows have. They run beside the transformer's weights, and are never added to them."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ltxchain.base.errors import InputError
from ltxchain.base.hashing import content_hash
from ltxchain.base.remedies import setting
from ltxchain.checkpoint import locations
from ltxchain.checkpoint.adapters import LowRank
from ltxchain.checkpoint.component import Component
from ltxchain.checkpoint.families import LTX_2_3
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.locations import Location
from ltxchain.checkpoint.lora import LoraFile
from ltxchain.checkpoint.part_finder import PartFinder
from ltxchain.options import OPTIONS, Options
from ltxchain.recipe import Branch

Choice = tuple[str, float]  # a file and its strength

SHEET_STAGES = "sheet_stages"  # a key of a LoRA's metadata

_NEEDED_BY = {"sheet_lora": "A sheet", "voice_lora": "A voice", "detail_lora": "The detailed recipe"}
# How many times smaller than the picture the reference is that each is given.
_REFERENCE_FACTORS = {"sheet_lora": 1, "detail_lora": 2}
_REMEMBERED_COMBINATIONS = 256


@dataclass(frozen=True, eq=False)
class BranchLora:
    file: TensorFile
    strength: float
    adapters: dict[str, list[LowRank]]  # by the layer's path in the transformer

    @property
    def serves_every_stage(self) -> bool:
        """Of a sheet's LoRA, by its own metadata. The published one is for the first stage alone."""
        return self.file.metadata.get(SHEET_STAGES) == "all"


Branches = tuple[BranchLora, ...]  # of one stage of a window


class BranchLayer(NamedTuple):
    """What some LoRAs add to one Linear layer. Side by side, their factors are those of one LoRA."""

    adapters: tuple[LowRank, ...]

    @property
    def sides(self) -> tuple[int, int]:
        """The layer's outputs and inputs."""
        up, down = self.adapters[0].factors
        return up.shape[0], down.shape[1]

    @property
    def rank(self) -> int:
        return sum(adapter.rank for adapter in self.adapters)


class BranchFiles:
    """Each is opened, by its header, when it is first asked for. Whatever is wrong with it is refused then."""

    def __init__(self, finder: PartFinder, transformer: Component, options: Options) -> None:
        self._finder = finder
        self._transformer = transformer
        self._opening = threading.RLock()
        self._opened: dict[tuple[str, Choice | None], BranchLora] = {}
        self._given = {argument: choice for argument in _NEEDED_BY if (choice := getattr(options, argument))}
        for argument, choice in self._given.items():  # so that a wrong file is refused at once
            self._open(argument, choice)

    def chosen(self, branches: Iterable[Branch], script_options: Mapping[str, Any]) -> Branches:
        """For a stage's branches. An option of `load` wins over the script's, and that over the published file."""
        named = {**script_options, **self._given}
        return tuple(
            self._open(f"{branch}_lora", named.get(f"{branch}_lora"))
            if isinstance(branch, str)
            else self._open("lora", branch)
            for branch in branches
        )

    @staticmethod
    def key(branches: Branches, name_of: Callable[[TensorFile], str]) -> str:
        """A hash of their files, under those names, and of their strengths."""
        return content_hash("branches", [(name_of(lora.file), lora.strength) for lora in branches])

    @staticmethod
    @lru_cache(_REMEMBERED_COMBINATIONS)
    def layers(branches: Branches) -> dict[str, BranchLayer]:
        """By the layer's path in the transformer."""
        found: dict[str, list[LowRank]] = {}
        for lora in branches:
            for path, adapters in lora.adapters.items():
                found.setdefault(path, []).extend(adapters)
        return {path: BranchLayer(tuple(adapters)) for path, adapters in found.items()}

    def _open(self, argument: str, choice: Choice | None) -> BranchLora:
        """A pipeline outlives its scripts, whose LoRAs may be trained anew under the same name."""
        with self._opening:
            known = self._opened.get((argument, choice))
            if known is None or (isinstance(known.file.location, Path) and known.file.digest.has_changed):
                location = locations.find_file(choice[0], argument) if choice else self._default(argument)
                strength = choice[1] if choice else OPTIONS[argument].strength
                lora = LoraFile(self._finder.readable(location), strength, for_one_stage=True, argument=argument)
                _refuse_other_factor(lora, argument)
                known = self._opened[argument, choice] = BranchLora(lora.file, strength, self._claim(lora))
            return known

    def _default(self, argument: str) -> Location:
        finder = self._finder
        if finder.location == locations.MODELS["demo"] and argument != "detail_lora":
            return locations.find_file("demo", argument)
        published: Location | None = getattr(finder.family, argument)
        needs = f"{_NEEDED_BY[argument]} needs a LoRA"
        if published is None:
            other = ", or use " + setting("model", LTX_2_3.name) if getattr(LTX_2_3, argument) else ""
            raise InputError(
                f"{needs}, and no {argument.replace('_lora', ' LoRA')} is known for {finder.family.title}. "
                "Give one with " + setting(argument) + other + ".",
                argument,
            )
        if not finder.has_published_shape:
            raise InputError(
                f"{needs}, and the published one does not fit {finder.model.name!r}. Give one with "
                + setting(argument)
                + ".",
                argument,
            )
        return published

    def _claim(self, lora: LoraFile) -> dict[str, list[LowRank]]:
        found = {}
        for name, adapters in self._transformer.claims([lora]).items():
            low_rank = [adapter for adapter in adapters if isinstance(adapter, LowRank)]
            if len(low_rank) < len(adapters) or not name.endswith(".weight"):
                raise lora.file.refusal(
                    f"changes {name} by a LoKr or a whole difference, and only a plain LoRA can be for some shots "
                    "alone. Give it as " + setting("lora") + ", for the whole film."
                )
            found[name.removesuffix(".weight")] = low_rank
        lora.refuse_unmatched()
        return found


def _refuse_other_factor(lora: LoraFile, argument: str) -> None:
    wanted = _REFERENCE_FACTORS.get(argument)
    if wanted and lora.states_reference and (stated := lora.reference_downscale_factor) != wanted:
        raise lora.file.refusal(
            f"has a reference_downscale_factor of {stated}, where {argument} needs {wanted}. It is another kind of "
            "IC-LoRA: give it as " + setting("ic_lora") + "."
        )
