"""Which file holds each part of a model: the one that was named, the model's own, a neighbour, or Lightricks'."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ltxchain.base.errors import InputError, warn
from ltxchain.base.remedies import setting
from ltxchain.checkpoint import locations, published
from ltxchain.checkpoint.diffusion_vae import is_diffusion_vae
from ltxchain.checkpoint.families import LTX_2_3, LTX_2_5, Family, family_of, stated_version
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.gemma import Gemma, GemmaFile, GemmaFolder, check_kind, check_width, is_gemma
from ltxchain.checkpoint.locations import Location
from ltxchain.checkpoint.names import PROJECTION, official_prefix
from ltxchain.checkpoint.skeletons import skeleton_of
from ltxchain.checkpoint.sources import neighbours
from ltxchain.checkpoint.sources.hub import HubFile

T = TypeVar("T")

TRANSFORMER = "model.diffusion_model."
# The official names of each part's tensors start with these.
PREFIXES = {"video_vae": ("vae.",), "audio_vae": ("audio_vae.", "vocoder."), "text_projection": (PROJECTION,)}
# LTX-2.0's x2 upscaler has this and states no version. It would load, but was trained on another VAE's latents.
_IN_RATIONAL_UPSAMPLER = "upsampler.conv.weight"
# Lightricks replaced LTX-2.5's text encoder under the same name on 2026-08-17, with one that matches the transformer.
# The first is known by the SHA-256 of this small tensor, in its quantised copies too.
_TOKENIZER_CONFIG = "hf_asset__tokenizer_config.json"
SUPERSEDED_TOKENIZER_CONFIG = "794a39f8330ce05020774c70c091225bc5f031b9cacf41fc20e52eb54b4b52d8"
_LAST_PUBLISHED_BLOCK = f"{TRANSFORMER}transformer_blocks.47.attn1.to_q.weight"
_TITLES = {
    "video_vae": "video VAE",
    "diffusion_vae": "diffusion VAE",
    "audio_vae": "audio VAE",
    "text_projection": "text projection",
    "text_encoder": "text encoder",
    "upsampler": "upsampler",
}


def official_tensors(file: TensorFile) -> dict[str, Stored]:
    prefix = official_prefix(file.tensors)
    return {prefix + name: tensor for name, tensor in file.tensors.items()}


def holds(file: TensorFile, argument: str) -> bool:
    if argument == "upsampler":
        return "initial_conv.weight" in file.stored
    if argument == "diffusion_vae":
        return is_diffusion_vae(file)
    prefixes = PREFIXES.get(argument, TRANSFORMER)
    prefix = official_prefix(file.stored)
    return any((prefix + name).startswith(prefixes) for name in file.stored)


class PartFinder:
    """`named` has what the user gave for each part, by its argument."""

    def __init__(self, model: str, named: dict[str, str | None], planning: bool) -> None:
        self._named = named
        self._planning = planning
        self.location = locations.find_model(model)
        self.model = TensorFile(self.readable(self.location), "model")
        self.family: Family = family_of(self.model)
        self.notices: list[str] = []
        self._refuse_other_parts()
        self._is_whole = holds(self.model, "video_vae")

    @property
    def has_published_shape(self) -> bool:
        """Whether the published LoRAs can fit its transformer."""
        return _LAST_PUBLISHED_BLOCK in official_tensors(self.model)

    def readable(self, location: Location) -> Location:
        return published.described(location) if self._planning and isinstance(location, HubFile) else location

    def part(self, argument: str, opened: Callable[[TensorFile], T]) -> T:
        """`opened` of the part's file. It refuses a file that does not fit, and so tells the neighbours apart."""
        if given := self._given(argument):
            file = TensorFile(self.readable(locations.find_file(given, argument)), argument)
            if argument != "upsampler" and not holds(file, argument):
                raise file.refusal(f"holds no {_TITLES[argument]} of {self.family.title}. " + self._remedy(argument))
            return opened(file)
        if holds(self.model, argument):
            return opened(self.model)
        default: HubFile | None = getattr(self.family, argument, None)
        if self._should_look(default is not None and default.cached() is not None):
            candidates = {file.path: file for file in self._files_near(argument) if self._may_be(file, argument)}
            own_version = {p: f for p, f in candidates.items() if stated_version(f) == self.family.version}
            no_version = {p: f for p, f in candidates.items() if stated_version(f) is None}
            if found := self._choose(argument, [own_version, no_version, candidates], opened):
                return found[0]
        if default is None:
            raise self._not_found(argument)
        return opened(TensorFile(self.readable(default), argument))

    def video_vae(self, opened: Callable[[TensorFile], T], decoder: str | None) -> T:
        """As `part`. The diffusion VAE has the same encoder, so it serves where no convolutional one is at hand."""
        if decoder == "conv" or self._given("video_vae") or self._is_whole:
            return self.part("video_vae", opened)
        is_wanted = decoder == "diffusion" or self.names("diffusion_vae")
        if isinstance(self.location, HubFile):
            published = self.family.video_vae
            is_spared = is_wanted and published is not None and published.cached() is None
            return self.diffusion_vae(opened) if is_spared else self.part("video_vae", opened)
        has_diffusion = self.family.diffusion_vae and (is_wanted or self._has_near("diffusion_vae", opened))
        if has_diffusion and not self._has_near("video_vae", opened):
            return self.diffusion_vae(opened)
        return self.part("video_vae", opened)

    def diffusion_vae(self, opened: Callable[[TensorFile], T]) -> T:
        """As `part`, but Lightricks' file is fetched for a model of any origin, since few keep both VAEs."""
        argument = "diffusion_vae"
        if self._given(argument) or holds(self.model, argument):
            return self.part(argument, opened)
        if self.family.diffusion_vae is None:
            raise InputError(
                f"The diffusion decoder is {LTX_2_5.title}'s, and {self.model.name!r} is {self.family.title}. Use "
                + setting("model", LTX_2_5.name)
                + ", or leave the decoder out.",
                "decoder",
            )
        if isinstance(self.location, Path) and self._has_near(argument, opened):
            return self.part(argument, opened)
        return opened(TensorFile(self.readable(self.family.diffusion_vae), argument))

    def text_encoder(self) -> Gemma:
        gemma = self._find_text_encoder()
        current = self.family.text_encoder
        if isinstance(gemma, GemmaFile) and isinstance(current, HubFile) and _is_superseded(gemma.files[0]):
            then = "" if gemma.place == current.cached() else ", and then give " + setting("text_encoder", str(current))
            warn(
                f"{str(gemma.place)!r} is the first text encoder of {self.family.title}, which Lightricks has replaced "
                f"with one that matches the model. Run `{current.download_command}`" + then + "."
            )
        return gemma

    def names(self, argument: str) -> bool:
        return bool(self._named[argument])

    def _find_text_encoder(self) -> Gemma:
        def checked(gemma: Gemma) -> Gemma:
            check_kind(gemma, self.family, self._gemma_version())
            return gemma

        def fitting(gemma: Gemma) -> Gemma:
            transformer = skeleton_of("transformer", [self.model], self.family)
            check_width(checked(gemma), transformer.config.caption_channels)
            return gemma

        if given := self._given("text_encoder"):
            return checked(self._gemma_at(locations.find_text_encoder(given)))
        default = self.family.text_encoder
        is_downloaded = GemmaFolder(default).is_downloaded() if isinstance(default, str) else bool(default.cached())
        looking = self._should_look(is_downloaded)
        found = self._choose("text_encoder", [dict(self._gemmas_near())], fitting) if looking else []
        return found[0] if found else checked(self._gemma_at(default))

    def _given(self, argument: str) -> str | None:
        """A local model's metadata may name the files beside it that go with it."""
        companion = self.model.metadata.get(argument)
        if self._named[argument] or not companion or not isinstance(self.location, Path):
            return self._named[argument]
        path = self.location.parent / companion
        return str(path) if self._is_whole or path.exists() else None

    def _should_look(self, default_is_downloaded: bool) -> bool:
        """A whole checkpoint goes with Lightricks' other files, but a copy nearby saves their download."""
        return isinstance(self.location, Path) and not (self._is_whole and default_is_downloaded)

    def _choose(self, argument: str, groups: list[dict[Path, Any]], opened: Callable[[Any], T]) -> list[T]:
        """The one that fits, from the first group that has any. A whole checkpoint may end with none."""
        refusals: dict[Path, InputError] = {}
        fitting: dict[Path, T] = {}
        for group in groups:
            for path in sorted(group.keys() - refusals.keys()):
                try:
                    fitting[path] = opened(group[path])
                except InputError as refusal:
                    refusals[path] = refusal
            if fitting:
                break
        if len(fitting) == 1:
            self.notices.append(f"Took the {_TITLES[argument]} from {str(next(iter(fitting)))!r}.")
            return list(fitting.values())
        if self._is_whole:
            return []
        if fitting:
            listed = ", ".join(repr(str(path)) for path in fitting)
            raise InputError(
                f"Several files near the model could be its {_TITLES[argument]}: {listed}. "
                f"Name one with " + setting(argument) + ".",
                argument,
            )
        raise self._not_found(argument, *refusals.values())

    def _not_found(self, argument: str, *refusals: InputError) -> InputError:
        problem = f"The model {str(self.location)!r} holds no {_TITLES[argument]}"
        if isinstance(self.location, Path):
            problem += f", and none that fits is beside it or in {neighbours.FOLDERS[argument][0]}/"
        passed_over = "".join(f" Passed over: {refusal}" for refusal in refusals[:2])
        return InputError(f"{problem}. " + self._remedy(argument) + f"{passed_over}", argument)

    def _remedy(self, argument: str) -> str:
        # Lightricks' file for a part is the part's own, or else the one that holds it.
        holder = self.family.text_encoder if argument == "text_projection" else None
        holder = getattr(self.family, argument, holder)
        example = holder if holder and (isinstance(holder, HubFile) or argument == "text_encoder") else None
        if example is None:
            return "Name its file with " + setting(argument) + f"; a whole {LTX_2_3.title} checkpoint serves too."
        return "Name its file with " + setting(argument) + f", or give {str(example)!r} there to download Lightricks'."

    def _files_near(self, argument: str) -> Iterator[TensorFile]:
        assert isinstance(self.location, Path)
        suffixes = locations.SUFFIXES if argument == "text_encoder" else (".safetensors",)
        for path in neighbours.near(self.location, argument):
            if path.suffix in suffixes and path.is_file():
                with suppress(InputError):  # the folders hold other models' files, in any form
                    yield TensorFile(path, argument)

    def _has_near(self, argument: str, opened: Callable[[TensorFile], object]) -> bool:
        """Whether any neighbour fits as that part."""
        for file in self._files_near(argument):
            with suppress(InputError):
                if self._may_be(file, argument):
                    opened(file)
                    return True
        return False

    def _may_be(self, file: TensorFile, argument: str) -> bool:
        """A part inside another model or a text encoder belongs to that one."""
        if _IN_RATIONAL_UPSAMPLER in file.stored or (argument == "video_vae" and is_diffusion_vae(file)):
            return False
        return holds(file, argument) and not holds(file, "model") and not is_gemma(file)

    def _gemmas_near(self) -> Iterator[tuple[Path, Gemma]]:
        assert isinstance(self.location, Path)
        folders = [path for path in neighbours.near(self.location, "text_encoder") if _is_saved_model(path)]
        for folder in folders:
            yield folder, GemmaFolder(folder)
        for file in self._files_near("text_encoder"):
            if file.path.parent not in folders and is_gemma(file):
                yield file.path, GemmaFile(file)

    def _gemma_at(self, place: Location | str) -> Gemma:
        if isinstance(place, str) or (isinstance(place, Path) and place.is_dir()):
            return GemmaFolder(place, self._planning)
        return GemmaFile(TensorFile(self.readable(place), "text_encoder"))

    def _gemma_version(self) -> str | None:
        try:
            source: dict[str, str] = json.loads(self.model.metadata.get("gemma_source_checkpoint", "{}"))
            return source.get("gemma_version")
        except (ValueError, AttributeError) as error:
            raise self.model.refusal("has an unreadable gemma_source_checkpoint. Download it again.") from error

    def _refuse_other_parts(self) -> None:
        if self.model.tensors and holds(self.model, "model"):  # reading the tensors refuses a form by its name
            return
        if is_gemma(self.model):
            raise self.model.refusal("is a text encoder, not a model. Give it as " + setting("text_encoder") + ".")
        for argument in (*PREFIXES, "upsampler"):
            if holds(self.model, argument):
                raise self.model.refusal(
                    f"is the {_TITLES[argument]}, not a model. Give it as " + setting(argument) + "."
                )
        if any(mark in name for mark in ("lora_", "lora.", "lokr_") for name in self.model.stored):
            raise self.model.refusal("is a LoRA, not a model. Give it as " + setting("lora") + ".")
        raise self.model.refusal(
            "is not an LTX-2.3 checkpoint or an LTX-2.5 one: it has no transformer under Lightricks' names. "
            "Give the model 'ltx-2.3' or 'ltx-2.5'."
        )


def _is_superseded(text_encoder: TensorFile) -> bool:
    config = text_encoder.stored.get(_TOKENIZER_CONFIG)
    if config is None or not text_encoder.is_local:
        return False
    return hashlib.sha256(config.read_bytes(config.nbytes)).hexdigest() == SUPERSEDED_TOKENIZER_CONFIG


def _is_saved_model(folder: Path) -> bool:
    return any(folder.glob("config.json")) and any(folder.glob("model*.safetensors"))
