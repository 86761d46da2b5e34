"""Which recipe a model's files call for, and the LoRAs that only one stage has."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePosixPath

from ltxchain.base.errors import InputError, warn
from ltxchain.base.remedies import setting
from ltxchain.checkpoint import locations
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.lora import LoraFile
from ltxchain.checkpoint.part_finder import PartFinder
from ltxchain.checkpoint.sources.hub import HubFile
from ltxchain.options import OPTIONS

LoraChoice = str | tuple[str, float]  # a file, or a file and its strength

# "dev" as a word of a name in lower case. It may touch the size before it, or the form after it: "22bdev", "devfp8".
_DEV = re.compile(r"((?<![a-z])|(?<=\db))dev((?![a-z])|(?=(nv|mx)?fp\d|bf16|int\d|q\d|gguf))")
_UNDISTILLED = re.compile(r"(?<![a-z])(un|non|de)[-_ ]?distil")


class StageLoras:
    def __init__(
        self,
        finder: PartFinder,
        user_loras: Sequence[LoraFile],
        recipe: str | None,
        distilled_lora: LoraChoice | None,
        ic_lora: LoraChoice | None,
    ) -> None:
        self._finder = finder
        self.guided = _is_guided(finder, [lora.file for lora in user_loras], recipe, distilled_lora is not None)
        for lora in user_loras:
            if lora.states_reference:
                warn(
                    f"{lora.file.name!r} is an IC-LoRA, but is given as a plain LoRA, which both stages have. To make "
                    "the picture follow a reference video, give it as " + setting("ic_lora") + "."
                )
        choices = {"distilled": ("distilled_lora", distilled_lora), "reference": ("ic_lora", ic_lora)}
        self._named = {role: self._open(choice, argument) for role, (argument, choice) in choices.items() if choice}
        self.named_roles = tuple(self._named)
        self.reference_factor = self._named["reference"].reference_downscale_factor if ic_lora else None

    def of(self, role: str) -> LoraFile | None:
        if role in self._named:
            return self._named[role]
        if role == "reference":
            raise InputError("A reference video needs an IC-LoRA. Give one with " + setting("ic_lora") + ".", "ic_lora")
        return self._default_distilled

    def is_detailed(self, recipe: str | None) -> bool:
        """For a render that asks for this recipe. Refuses one that these files cannot serve."""
        family, own = self._finder.family, "guided" if self.guided else "distilled"
        if recipe in (None, own):
            return False
        if recipe == "detailed" and family.detail_lora is None:
            raise InputError(
                f"The detailed recipe is for {LTX_2_5.title}, and {self._finder.model.name!r} is {family.title}. Use "
                + setting("model", LTX_2_5.name)
                + ", or leave the recipe out.",
                "recipe",
            )
        if self.guided or recipe == "guided":
            model = family.name if self.guided else f"{family.name}-dev"
            raise InputError(
                f"The {recipe} recipe needs another transformer than {self._finder.model.name!r}, which was loaded "
                f"as {own}. Use " + setting("model", model) + ", or leave the recipe out.",
                "recipe",
            )
        if self.reference_factor:
            raise InputError(
                "The detailed recipe cannot go with an IC-LoRA and its reference videos. Leave out "
                + setting("ic_lora")
                + " or the recipe.",
                "recipe",
            )
        return True

    @cached_property
    def _default_distilled(self) -> LoraFile | None:
        """The demo model has none, and needs none: it was trained for few steps."""
        finder = self._finder
        if finder.location == locations.MODELS["demo"]:
            return None
        if not finder.has_published_shape:
            raise InputError(
                "Stage 2 of the guided recipe needs the model's distilled LoRA, and Lightricks' does not fit "
                f"{finder.model.name!r}. Give one with " + setting("distilled_lora") + ", or render in one stage.",
                "distilled_lora",
            )
        return LoraFile(finder.readable(finder.family.distilled_lora), 1.0, for_one_stage=True)

    def _open(self, choice: LoraChoice, argument: str) -> LoraFile:
        given, strength = (choice, 1.0) if isinstance(choice, str) else choice
        return LoraFile(self._finder.readable(locations.find_file(given, argument)), strength, for_one_stage=True)


def _is_guided(finder: PartFinder, loras: Sequence[TensorFile], recipe: str | None, has_distilled_lora: bool) -> bool:
    """A dev and a distilled file have the same header, so only their names tell them apart."""
    model = finder.model
    is_dev = _is_named_dev(model)
    is_distilled = any("distil" in _UNDISTILLED.sub("", file.name.lower()) for file in (model, *loras))
    is_published = isinstance(finder.location, HubFile) and finder.location.repo.startswith("Lightricks/")
    if recipe not in (None, *OPTIONS["recipe"].choices):
        raise InputError(f"recipe must be 'distilled', 'guided' or 'detailed', not {recipe!r:.40}.", "recipe")
    if recipe == "guided" and is_published and not is_dev:
        raise InputError(
            f"{model.name!r} is a distilled model, which guidance spoils. Use the model '{finder.family.name}-dev'.",
            "recipe",
        )
    needs_guidance = is_dev and not is_distilled
    if recipe == "detailed" and needs_guidance:
        raise model.refusal(
            "is a dev checkpoint, and the detailed recipe is for a distilled one. Use "
            + setting("model", LTX_2_5.name)
            + "."
        )
    guided = recipe == "guided" if recipe else needs_guidance and (is_published or has_distilled_lora)
    if needs_guidance and not guided and (recipe is None or is_published):
        if_misnamed = (
            ""
            if is_published
            else " If it is distilled in spite of its name, give " + setting("recipe", "distilled") + "."
        )
        raise model.refusal(
            "is a dev checkpoint, which needs guidance and many more steps. Give "
            + setting("recipe", "guided")
            + ", or its distilled "
            "LoRA as " + setting("lora") + f", or use the model {finder.family.name!r}." + if_misnamed
        )
    if has_distilled_lora and not guided:
        raise InputError(
            "distilled_lora is for stage 2 of the guided recipe. Give "
            + setting("recipe", "guided")
            + " with a dev model, or give "
            "the file as " + setting("lora") + " to use it in both stages.",
            "distilled_lora",
        )
    return guided


def _is_named_dev(model: TensorFile) -> bool:
    name = PurePosixPath(model.name).name
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # a capital starts a word, as in "myModelDev"
    return any(pattern.search(text.lower()) for pattern in (_DEV, _UNDISTILLED) for text in (name, words))
