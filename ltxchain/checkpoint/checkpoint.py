"""A model's files, opened by their headers and matched strictly against modules built on `meta`.

Split and single files become one value here. No weight is read. The upsampler, Gemma, the diffusion decoder and the
published LoRAs are opened only when they are first asked for.
"""

import json
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from diffusers.pipelines.ltx2.utils import DEFAULT_NEGATIVE_PROMPT

from ltxchain.base.errors import InputError
from ltxchain.base.hashing import content_hash
from ltxchain.base.remedies import setting
from ltxchain.checkpoint import locations
from ltxchain.checkpoint.branches import BranchFiles
from ltxchain.checkpoint.component import Component, refuse_unused, take_component
from ltxchain.checkpoint.diffusion_vae import is_diffusion_vae
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.gemma import Gemma, GemmaFile, open_gemma
from ltxchain.checkpoint.lora import LoraFile
from ltxchain.checkpoint.part_finder import PREFIXES, PartFinder, holds, official_tensors
from ltxchain.checkpoint.script_weights import refuse_other_weights
from ltxchain.checkpoint.skeletons import PROJECTION_WEIGHT, assuming_config, skeleton_of
from ltxchain.checkpoint.stage_loras import StageLoras
from ltxchain.options import Options

DEFAULT_SIZE = 768, 512
_NEGATIVE_PREFIX = "has_subtitles, has_blurbox, transition from black, transition to black, speech_ending_short, "


class Checkpoint:
    """With `planning`, Lightricks' files that are not downloaded are described offline, and cannot be rendered with."""

    def __init__(self, options: Options, planning: bool = False) -> None:
        self._finder = PartFinder(options.model, options.parts, planning)
        self._options = options
        self._opening = threading.RLock()
        self._gemma: Gemma | None = None
        self.file = self._finder.model
        self.family = self._finder.family
        self.notices = self._finder.notices  # which files were taken; it grows as more are opened
        # It is known from the header, so it is the same before and after a download.
        self.identity = sorted(self.file.metadata.items()), self.file.nbytes

        self._loras = [
            LoraFile(self._finder.readable(locations.find_file(path, "lora")), strength)
            for path, strength in options.lora
        ]
        self._stage_loras = StageLoras(
            self._finder, self._loras, options.recipe, options.distilled_lora, options.ic_lora
        )
        self.guided = self._stage_loras.guided
        self.reference_factor = self._stage_loras.reference_factor
        self.is_detailed(options.recipe)  # so that a recipe which cannot be served is refused at once

        self._components = self._open_transformer_and_connectors()
        self._components |= self._finder.video_vae(self._open_video_vae, options.decoder)
        self._components |= self._finder.part("audio_vae", self._open_audio_vae)
        self._transformers: dict[tuple[str, ...], Component] = {(): self._components["transformer"]}
        for role in self._stage_loras.named_roles:  # so that a wrong file is refused at once
            self.transformer_with((role,))
        self.branches = BranchFiles(self._finder, self["transformer"], options)
        self.decoder_for(options.decoder)
        if options.diffusion_vae:  # It wins over the decoder in a file that is given as the video VAE.
            self._components["diffusion_decoder"] = self._find_diffusion_decoder()

    def __getitem__(self, name: str) -> Component:
        with self._opening:
            if name not in self._components:
                if name == "gemma":
                    self._components[name] = open_gemma(self._text_encoder(), self["connectors"].skeleton)
                elif name == "diffusion_decoder":
                    self._components[name] = self._find_diffusion_decoder()
                else:
                    self._components[name] = self._finder.part(name, self._open_upsampler)
            return self._components[name]

    def refuse_other(self, script_options: Mapping[str, Any]) -> None:
        """Raises if a script names a model or LoRAs that these are not, unless they were loaded in place of those."""
        refuse_other_weights(self._options, script_options)

    def is_detailed(self, recipe: str | None) -> bool:
        """Whether a render has the detailed recipe. None asks for the one that the model was loaded with."""
        return self._stage_loras.is_detailed(recipe or self._options.recipe)

    def decoder_for(self, decoder: str | None, draft: bool = False) -> str:
        """Which decodes a render's picture, "conv" or "diffusion". None asks for the one that it was loaded with."""
        decoder = decoder or self._options.decoder
        file = self["vae"].files[0]
        if not is_diffusion_vae(file):
            if decoder == "diffusion":
                self["diffusion_decoder"]  # so that a draft refuses what its film would
            return "diffusion" if decoder == "diffusion" and not draft else "conv"
        if decoder == "conv":
            raise InputError(
                f"The video VAE {str(file.location)!r} has only the diffusion decoder. Load the model with "
                + setting("video_vae", str(LTX_2_5.video_vae))
                + ", or leave the decoder out.",
                "decoder",
            )
        return "diffusion"

    def transformer_with(self, roles: tuple[str, ...]) -> Component:
        """The transformer with the user's LoRAs, and those of the roles "distilled" and "reference"."""
        with self._opening:
            if roles not in self._transformers:
                loras = self._role_loras(roles)
                transformer = self["transformer"].with_loras(loras)
                for lora in loras:
                    lora.refuse_unmatched()
                self._transformers[roles] = transformer
            return self._transformers[roles]

    def files_for(self, components: Iterable[str], roles: Iterable[str] = ()) -> list[TensorFile]:
        """Every file that those components and LoRAs are read from, once each."""
        files = [file for name in sorted(components) for file in self[name].files]
        with self._opening:
            role_files = [lora.file for lora in self._role_loras(roles)]
        return list(dict.fromkeys([*files, *self.lora_files, *role_files]))

    @property
    def embeddings_source(self) -> Component:
        """The model's own file and LoRAs, so that saved embeddings are checked without the text encoder's file."""
        return replace(self["connectors"], files=[self.file])

    @property
    def embeddings_fingerprint(self) -> str:
        return self.embeddings_source.fingerprint

    @property
    def text_digest(self) -> str:
        """Of Gemma's config and tokenizer. Fetches the tokenizer, if it is not on this machine."""
        gemma = self._text_encoder()
        return content_hash(json.dumps(gemma.config, sort_keys=True), gemma.tokenizer.digest)

    @property
    def default_size(self) -> tuple[int, int]:
        named = re.fullmatch(r"(\d{1,4})x(\d{1,4})", self.file.metadata.get("default_size", ""))
        return (int(named[1]), int(named[2])) if named else DEFAULT_SIZE

    @property
    def default_negative_prompt(self) -> str:
        return f"{_NEGATIVE_PREFIX}{DEFAULT_NEGATIVE_PROMPT}"

    @property
    def lora_files(self) -> list[TensorFile]:
        return [lora.file for lora in self._loras]

    @property
    def can_tokenize_offline(self) -> bool:
        return self._text_encoder().has_tokenizer_here

    def tokenize(self, prompt: str) -> list[int]:
        """Fetches the tokenizer alone, if it is not on this machine."""
        return self._text_encoder().tokenizer.tokenize(prompt)

    def _text_encoder(self) -> Gemma:
        with self._opening:
            self._gemma = self._gemma or self._finder.text_encoder()
            return self._gemma

    def _role_loras(self, roles: Iterable[str]) -> list[LoraFile]:
        return [lora for role in roles if (lora := self._stage_loras.of(role))]

    def _open_transformer_and_connectors(self) -> dict[str, Component]:
        elsewhere = tuple(prefix for prefixes in PREFIXES.values() for prefix in prefixes)
        unused = {
            name: tensor for name, tensor in official_tensors(self.file).items() if not name.startswith(elsewhere)
        }
        if not any("embeddings_connector." in name for name in unused):
            raise self.file.refusal(
                "has no text connectors, which Wan2GP keeps in a file of their own. Give a transformer that holds "
                f"them, as ComfyUI's do, or the model {self.family.name!r}."
            )
        transformer = self._take("transformer", [self.file], unused)
        projection = self._projection_file()
        unused |= _tensors_of(projection, "text_projection")
        connectors = self._take("connectors", list(dict.fromkeys([self.file, projection])), unused)
        refuse_unused(unused)
        for lora in self._loras:
            lora.refuse_unmatched()
        return {"transformer": transformer, "connectors": connectors}

    def _projection_file(self) -> TensorFile:
        """2.5 keeps the projection in its text encoder's file."""
        argument = "text_projection"
        if self.family.projection_is_with_gemma and not self._finder.names(argument) and not holds(self.file, argument):
            gemma = self._text_encoder()
            if isinstance(gemma, GemmaFile) and holds(gemma.files[0], argument):
                return gemma.files[0]
        return self._finder.part(argument, self._checked_projection)

    def _checked_projection(self, file: TensorFile) -> TensorFile:
        if PROJECTION_WEIGHT not in file.tensors:  # as LTX-2.0's does
            raise file.refusal(f"lacks the tensor {PROJECTION_WEIGHT}. Give a whole, unconverted copy.")
        return file

    def _open_audio_vae(self, file: TensorFile) -> dict[str, Component]:
        unused = _tensors_of(file, "audio_vae")
        components = {name: self._take(name, [file], unused) for name in ("audio_vae", "vocoder")}
        refuse_unused(unused)
        return components

    def _open_video_vae(self, file: TensorFile) -> dict[str, Component]:
        """The diffusion VAE's "vae" is its encoder alone."""
        unused = _tensors_of(file, "video_vae")
        components = {}
        if is_diffusion_vae(file):
            statistics = {name: tensor for name, tensor in unused.items() if "per_channel_statistics" in name}
            components["diffusion_decoder"] = self._take("diffusion_decoder", [file], unused)
            unused |= statistics  # Both halves hold them.
        components["vae"] = self._take("vae", [file], unused)
        refuse_unused(unused)
        channels = self["transformer"].skeleton.config.in_channels
        if (has := components["vae"].skeleton.config.latent_channels) != channels:
            raise file.refusal(f"has {has} latent channels, and the model has {channels}. Give the model's video VAE.")
        return components

    def _find_diffusion_decoder(self) -> Component:
        return self._finder.diffusion_vae(self._open_video_vae)["diffusion_decoder"]

    def _open_upsampler(self, file: TensorFile) -> Component:
        unused = dict(file.tensors)
        component = self._take("upsampler", [file], unused)
        refuse_unused(unused)
        config, channels = component.skeleton.config, self["vae"].skeleton.config.latent_channels
        if (config.in_channels, config.rational_spatial_scale, config.temporal_upsample) != (channels, 2, False):
            raise file.refusal(f"does not go with the model. Give its x2 spatial upscaler, for {channels} channels.")
        return component

    def _take(self, name: str, files: list[TensorFile], unused: dict[str, Stored]) -> Component:
        # A part's file may lack a section of the config that the model's has.
        skeleton = skeleton_of(name, files if self.file in files else [*files, self.file], self.family)
        with assuming_config(name, files[0], self.family):
            return take_component(name, skeleton, files, unused, self._loras)


def _tensors_of(file: TensorFile, argument: str) -> dict[str, Stored]:
    return {name: tensor for name, tensor in official_tensors(file).items() if name.startswith(PREFIXES[argument])}
