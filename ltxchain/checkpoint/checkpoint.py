"""A model's files, opened by their headers and matched strictly against modules built on `meta`.

No weight is read here. The upsampler and Gemma are opened only when they are first asked for.
"""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from accelerate import init_empty_weights
from tokenizers import Tokenizer
from torch import random

from ltxchain.checkpoint import configs, locations
from ltxchain.checkpoint.component import Component, refuse_unused, take_component
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.lora import LoraFile
from ltxchain.checkpoint.modules import Network, build
from ltxchain.checkpoint.names import official_name
from ltxchain.checkpoint.tensor_file import TensorFile
from ltxchain.errors import InputError

DEFAULT_SIZE = 768, 512
_IN_MODEL_FILE = "transformer", "connectors", "vae", "audio_vae", "vocoder"
_PROJECTION = "text_embedding_projection.video_aggregate_embed.weight"
# transformers has saved the language model under each of these, and the rest is not needed for text.
_GEMMA_PREFIX = re.compile(r"^(language_model\.model|model\.language_model|model)\.")
_GEMMA_UNUSED = re.compile(r"vision_tower|multi_modal_projector|lm_head")
_LONGEST_PROMPT = 1_000_000  # characters; past this, counting the tokens would itself take long


class Checkpoint:
    def __init__(
        self,
        model: str,
        text_encoder: str | None = None,
        upsampler: str | None = None,
        loras: Sequence[tuple[str, float]] = (),
    ) -> None:
        self._location = locations.MODELS.get(model) or locations.find_file(model, "model")
        self.file = TensorFile(self._location, "model")
        self._text_encoder = text_encoder or self._companion("text_encoder", locations.DEFAULT_TEXT_ENCODER)
        self._upsampler = upsampler or self._companion("upsampler", locations.DEFAULT_UPSAMPLER)
        self._loras = [LoraFile(locations.find_file(path, "lora"), strength) for path, strength in loras]
        self._refuse_other_models()

        unused = dict(self.file.tensors)
        self._components = {
            name: take_component(name, _skeleton(name, self.file), [self.file], unused, self._loras)
            for name in _IN_MODEL_FILE
        }
        refuse_unused(unused)
        for lora in self._loras:
            lora.refuse_unmatched()

    def __getitem__(self, name: str) -> Component:
        if name not in self._components:
            self._components[name] = self._open_gemma() if name == "gemma" else self._open_upsampler()
        return self._components[name]

    @property
    def default_size(self) -> tuple[int, int]:
        named = re.fullmatch(r"(\d{1,4})x(\d{1,4})", self.file.metadata.get("default_size", ""))
        return (int(named[1]), int(named[2])) if named else DEFAULT_SIZE

    @property
    def lora_files(self) -> list[TensorFile]:
        return [lora.file for lora in self._loras]

    def tokenize(self, prompt: str) -> list[int]:
        """BOS and the stripped text, with no chat template."""
        if len(prompt) > _LONGEST_PROMPT:
            length = f"{len(prompt):,} characters"
        else:
            tokenizer, bos = self._tokenizer
            tokens = [bos, *tokenizer.encode(prompt.strip(), add_special_tokens=False).ids]
            if len(tokens) <= TEXT_POSITIONS:
                return tokens
            length = f"{len(tokens):,} tokens"
        raise InputError(
            f"The prompt {prompt[:40]!r}... has {length}, and the model takes {TEXT_POSITIONS:,} tokens. Shorten it.",
            "prompt",
        )

    def _companion(self, key: str, default: str) -> str:
        """A local checkpoint's metadata may name the files beside it that go with it."""
        named, here = self.file.metadata.get(key), self._location
        return str(here.parent / named) if named and isinstance(here, Path) else default

    def _refuse_other_models(self) -> None:
        remedy = "Use the distilled LTX-2.3 checkpoint, which is the model 'ltx-2.3'."
        version, config = self.file.metadata.get("model_version"), self.file.metadata.get("config", "")
        if version is None and "AVTransformer3DModel" in config and "cross_attention_adaln" not in config:
            version = "2.0"
        if version is not None and version.split(".")[:2] != ["2", "3"]:
            raise self.file.refusal(f"is LTX version {version!r:.20}, which is not supported. {remedy}")
        distilled = any("distil" in file.name.lower() for file in (self.file, *self.lora_files))
        if re.search(r"ltx.*[-_]dev[-_.]", self.file.name.lower()) and not distilled:
            raise self.file.refusal(f"is a dev checkpoint, which needs guidance and many more steps. {remedy}")

    def _open_upsampler(self) -> Component:
        file = TensorFile(locations.find_file(self._upsampler, "upsampler"), "upsampler")
        unused = dict(file.tensors)
        component = take_component("upsampler", _skeleton("upsampler", file), [file], unused)
        refuse_unused(unused)
        config, channels = component.skeleton.config, self["vae"].skeleton.config.latent_channels
        if (config.in_channels, config.rational_spatial_scale, config.temporal_upsample) != (channels, 2, False):
            raise file.refusal(f"does not go with the model. Give its x2 spatial upscaler, for {channels} channels.")
        return component

    def _open_gemma(self) -> Component:
        folder, connectors = self._gemma_folder, self["connectors"].skeleton.config
        config = folder.read_json("config.json")
        config = config.get("text_config", config)
        if config.get("model_type") != "gemma3_text":
            raise folder.refusal(f"is a {config.get('model_type')!r:.40} model")
        skeleton = _build_on_meta("gemma", config)
        has = skeleton.config.num_hidden_layers, skeleton.config.hidden_size
        needs = connectors.text_proj_in_factor - 1, connectors.caption_channels
        if has != needs:
            raise folder.refusal(f"has {has[0]} layers of width {has[1]}; the model needs {needs[0]} of {needs[1]}")
        files = [TensorFile(shard, "text_encoder") for shard in folder.shards()]
        unused = {
            _GEMMA_PREFIX.sub(official_name("gemma", ""), name): tensor
            for file in files
            for name, tensor in file.tensors.items()
            if not _GEMMA_UNUSED.search(name)
        }
        component = take_component("gemma", skeleton, files, unused)
        refuse_unused(unused)
        return component

    @cached_property
    def _gemma_folder(self) -> locations.TextEncoderFolder:
        return locations.TextEncoderFolder.find(self._text_encoder)

    @cached_property
    def _tokenizer(self) -> tuple[Tokenizer, int]:
        """With the id of BOS."""
        path = self._gemma_folder.small_file("tokenizer.json")
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise self._gemma_folder.refusal("has no readable tokenizer.json") from error
        if (bos := tokenizer.token_to_id("<bos>")) is None:
            raise self._gemma_folder.refusal("has a tokenizer with no <bos> token")
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer, bos


def translate(name: str, file: TensorFile) -> configs.Config:
    """The component's arguments, from the config in the file's header."""
    official = json.loads(file.metadata["config"])
    if name == "connectors":
        if _PROJECTION not in file.tensors:
            raise file.refusal(f"lacks the tensor {_PROJECTION}. Give a whole, unconverted copy.")
        states = file.tensors[_PROJECTION].shape[-1] // official["transformer"]["caption_channels"]
        return configs.connectors(official, states)
    return getattr(configs, name)(official)  # type: ignore[no-any-return]


def _skeleton(name: str, file: TensorFile) -> Network:
    try:
        config = translate(name, file)
        if config.get("rope_type", "split") != "split" or config.get("decoder_causal"):
            raise ValueError("another version's config")
        return _build_on_meta(name, config)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        kind = "upsampler" if name == "upsampler" else "checkpoint"
        raise file.refusal(
            f"is not an LTX-2.3 {kind}: its header has no config for the {name} of one. Give Lightricks' single file."
        ) from error


def _build_on_meta(name: str, config: configs.Config) -> Network:
    # Buffers stay real, since some are in no file. Constructors draw random numbers, which are the caller's.
    with init_empty_weights(include_buffers=False), random.fork_rng(devices=[]):
        return build(name, config)
