"""The text encoder's files: a folder or a repo as transformers saves one, or a single file."""

import copy
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.hashing import as_bytes
from ltxchain.base.remedies import setting
from ltxchain.checkpoint import published
from ltxchain.checkpoint.component import Component, refuse_unused, take_component
from ltxchain.checkpoint.configs import Config
from ltxchain.checkpoint.families import LTX_2_3, LTX_2_5, Family
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.locations import Location
from ltxchain.checkpoint.modules import Network, build_skeleton
from ltxchain.checkpoint.names import PROJECTION, official_name
from ltxchain.checkpoint.sources.hub import HubFile
from ltxchain.checkpoint.tokenizer import Tokenizer

# transformers has saved the language model under each of these.
_PREFIX = re.compile(r"^(language_model\.model|model\.language_model|model)\.")
_EMBEDDED_TOKENIZERS = {"tokenizer_json": Tokenizer.from_json, "spiece_model": Tokenizer.from_sentencepiece}
_OTHER_NETWORKS = "vision_tower", "vision_model", "multi_modal_projector", "audio_projector", "lm_head", PROJECTION
_NOT_THE_LANGUAGE_MODEL = re.compile("|".join([*_OTHER_NETWORKS, *_EMBEDDED_TOKENIZERS, "hf_asset__"]))
_INDEX = "model.safetensors.index.json"
_FIRST_NORM = "layers.0.pre_feedforward_layernorm.weight"
_TITLES = {"gemma3_text": "Gemma 3", "gemma4_unified_text": "Gemma 4"}


def is_gemma(file: TensorFile) -> bool:
    return any(name.endswith(_FIRST_NORM) for name in file.stored)


class GemmaFolder:
    """A folder here, or a repo on the hub."""

    def __init__(self, place: Path | str, planning: bool = False) -> None:
        self.place = place
        # The published repo's config and tensors are known, so a plan need not ask the hub for them.
        self._described = planning and place == LTX_2_3.text_encoder and not self.is_downloaded()

    @cached_property
    def config(self) -> Config:
        return dict(LTX_2_3.config["gemma"] if self._described else self._read_json("config.json"))

    @cached_property
    def files(self) -> list[TensorFile]:
        shards = [published.described(published.GEMMA_3)] if self._described else self._shards()
        return [TensorFile(shard, "text_encoder") for shard in shards]

    @property
    def has_tokenizer_here(self) -> bool:
        return _is_here(self._file("tokenizer.json"))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        try:
            return Tokenizer.from_json(self._read("tokenizer.json"))
        except InputError:
            raise
        except ValueError as error:
            raise _refusal(self.place, str(error)) from error

    def is_downloaded(self) -> bool:
        listed = any(_is_here(self._file(name)) for name in (_INDEX, "model.safetensors"))
        return listed and all(map(_is_here, [self._file("config.json"), *self._shards()]))

    def _shards(self) -> list[Location]:
        whole = self._file("model.safetensors")
        if (isinstance(whole, HubFile) and whole.cached()) or not self._file(_INDEX).exists():
            return [whole]
        try:
            return [self._file(name) for name in sorted(set(self._read_json(_INDEX)["weight_map"].values()))]
        except (KeyError, TypeError, AttributeError) as error:
            raise _refusal(self.place, f"has no readable {_INDEX}") from error

    def _read(self, name: str) -> bytes:
        file = self._file(name)
        try:
            return (file.download() if isinstance(file, HubFile) else file).read_bytes()
        except OSError as error:
            raise _refusal(self.place, f"has no readable {name}") from error

    def _read_json(self, name: str) -> Any:
        content = self._read(name)
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError) as error:
            raise _refusal(self.place, f"has no readable {name}") from error

    def _file(self, name: str) -> Location:
        return self.place / name if isinstance(self.place, Path) else HubFile(self.place, name)


class GemmaFile:
    """One file. A config.json and a tokenizer.json beside it win over what it holds."""

    def __init__(self, file: TensorFile) -> None:
        self.place = file.location
        self.files = [file]
        self._file = file
        if not is_gemma(file):
            raise _refusal(self.place, "holds no Gemma")

    @cached_property
    def config(self) -> Config:
        config = self._config_beside or self._own_config
        return {**self._own_config, **config, "text_config": config.get("text_config", config)}

    @property
    def config_is_assumed(self) -> bool:
        return not self._config_beside and "gemma_config" not in self._file.metadata

    @property
    def has_tokenizer_here(self) -> bool:
        if self._tokenizer_folder:
            return self._tokenizer_folder.has_tokenizer_here
        return _is_here(self._file.location)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self._tokenizer_folder:
            return self._tokenizer_folder.tokenizer
        name = next((name for name in _EMBEDDED_TOKENIZERS if name in self._file.stored), None)
        try:
            if name is None:
                return Tokenizer.from_gguf(self._file.path)
            if isinstance(self._file.location, HubFile):
                return _EMBEDDED_TOKENIZERS[name](self._file.location.tensor_bytes(name))
            return _EMBEDDED_TOKENIZERS[name](bytes(as_bytes(self._file.stored[name].read())))
        except InputError:
            raise
        except ValueError as error:
            raise _refusal(self.place, str(error)) from error

    @cached_property
    def _own_config(self) -> Config:
        if "gemma_config" not in self._file.metadata:
            family = LTX_2_5 if any(name.endswith("layer_scalar") for name in self._file.stored) else LTX_2_3
            # Of the Gemma 4 files, only Lightricks' fine-tune holds the projection.
            is_fine_tune = any(name.startswith(PROJECTION) for name in self._file.stored)
            config: Config = family.config["gemma"]
            return config if is_fine_tune else {"text_config": config["text_config"]}
        try:
            return dict(json.loads(self._file.metadata["gemma_config"]))
        except (ValueError, TypeError) as error:
            raise _refusal(self.place, "has no readable gemma_config") from error

    @cached_property
    def _config_beside(self) -> Config | None:
        """A folder of text encoders may hold some other model's."""
        if not self._is_beside("config.json"):
            return None
        config = GemmaFolder(self._file.path.parent).config
        return config if _model_type(config) == _model_type(self._own_config) else None

    @cached_property
    def _tokenizer_folder(self) -> GemmaFolder | None:
        """None if the tokenizer inside the file is to be used."""
        if self._is_beside("tokenizer.json") and (self._config_beside or not self._is_beside("config.json")):
            return GemmaFolder(self._file.path.parent)
        has_gguf_vocabulary = self._file.metadata.get("tokenizer.ggml.model") == "llama"  # its name for SentencePiece
        if has_gguf_vocabulary or any(name in self._file.stored for name in _EMBEDDED_TOKENIZERS):
            return None
        if _model_type(self._own_config) != LTX_2_3.gemma_type:
            raise _refusal(self.place, "holds no tokenizer, and has no tokenizer.json beside it")
        return GemmaFolder(str(LTX_2_3.text_encoder))

    def _is_beside(self, name: str) -> bool:
        return isinstance(self._file.location, Path) and self._file.location.with_name(name).is_file()


Gemma = GemmaFolder | GemmaFile


def open_gemma(gemma: Gemma, connectors: Network) -> Component:
    try:
        # transformers fills in the tables that it is given, and the config is hashed as it was read.
        skeleton = build_skeleton("gemma", copy.deepcopy(dict(gemma.config.get("text_config", gemma.config))))
    except Exception as error:  # transformers' checks of a config raise errors of many kinds
        raise _refusal(gemma.place, "has a config that is not Gemma's") from error
    has = skeleton.config.num_hidden_layers, skeleton.config.hidden_size
    needs = connectors.config.text_proj_in_factor - 1, connectors.config.caption_channels
    if has != needs:
        problem = f"has {has[0]} layers of width {has[1]}; the model needs {needs[0]} of {needs[1]}"
        if isinstance(gemma, GemmaFile) and gemma.config_is_assumed:
            problem = f"has no config.json beside it, so it is taken for the 12B Gemma, which {problem}"
        raise _refusal(gemma.place, problem)
    unused = _official_tensors(gemma.files)
    component = take_component("gemma", skeleton, gemma.files, unused)
    refuse_unused(unused)
    return component


def check_kind(gemma: Gemma, family: Family, version: str | None) -> None:
    """Gemma 3 and 4 have the same width and depth, so the wrong one would give noise and no error.

    `version` is that of the fine-tune that the model was trained with, if it names one.
    """
    kind = _model_type(gemma.config)
    remedy = "Give " + setting("text_encoder", str(family.text_encoder))
    if kind != family.gemma_type:
        has, needs = _TITLES.get(kind, f"{kind!r:.40}"), _TITLES[family.gemma_type]
        raise _refusal(gemma.place, f"is a {has} model, and {family.title} needs {needs}", remedy)
    if version and gemma.config.get("gemma_version") != version:
        raise _refusal(gemma.place, f"is not the fine-tune {version!r:.40} that the model was trained with", remedy)


def check_width(gemma: Gemma, needed: int) -> None:
    """Other models' text encoders are smaller Gemmas, which a file with no config shows only by its tensors."""
    if isinstance(gemma, GemmaFile):
        widths = [norm.shape for name, norm in gemma.files[0].stored.items() if name.endswith(_FIRST_NORM)]
    else:
        widths = [(gemma.config.get("text_config", gemma.config).get("hidden_size"),)]
    if (needed,) not in widths:
        raise _refusal(gemma.place, f"is a Gemma of another size: the model needs a width of {needed}")


def _model_type(config: Config) -> str:
    text_config = config.get("text_config", config)
    return str(text_config.get("model_type")) if isinstance(text_config, dict) else "None"


def _official_tensors(files: list[TensorFile]) -> dict[str, Stored]:
    return {
        _PREFIX.sub(official_name("gemma", ""), name): tensor
        for file in files
        for name, tensor in file.tensors.items()
        if not _NOT_THE_LANGUAGE_MODEL.search(name)
    }


def _is_here(file: Location) -> bool:
    return isinstance(file, Path) or file.cached() is not None


def _refusal(
    place: object, problem: str, remedy: str = "Give a whole copy of the Gemma that goes with the model"
) -> InputError:
    return InputError(f"text_encoder {str(place)!r} {problem}. " + remedy + ".", "text_encoder")
