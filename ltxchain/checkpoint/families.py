"""The versions of LTX that are supported, as rows of a table."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ltxchain.checkpoint.configs import Config
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.sources.hub import HubFile
from ltxchain.recipe import ANCESTRAL, DISTILLED, Recipe

_CONFIGS = Path(__file__).with_name("published_configs")


@dataclass(frozen=True)
class Family:
    version: str
    recipe: Recipe  # of the distilled model
    image_crf: int  # of the H.264 pass that a conditioning image goes through
    gemma_type: str  # as transformers calls it
    projection_is_with_gemma: bool  # the text projection is in the text encoder's file, not the model's

    # Lightricks' own files. A part that is None is inside another of them.
    model: HubFile
    dev_model: HubFile
    text_encoder: HubFile | str  # one file, or a repo
    upsampler: HubFile
    video_vae: HubFile | None
    audio_vae: HubFile | None
    distilled_lora: HubFile
    distilled_lora_rank: int
    # None where no such file is known.
    diffusion_vae: HubFile | None
    sheet_lora: HubFile
    voice_lora: HubFile | None  # ID-LoRA's, not Lightricks'
    detail_lora: HubFile | None

    @property
    def name(self) -> str:
        return f"ltx-{self.version}"

    @property
    def title(self) -> str:
        return self.name.upper()

    @cached_property
    def config(self) -> Config:
        """The sections of the published files' configs. Those that are not in its own file are as in 2.3."""
        base, own = (json.loads((_CONFIGS / f"{name}.json").read_bytes()) for name in (LTX_2_3.name, self.name))
        return {**base, **own}


LTX_2_3 = Family(
    version="2.3",
    recipe=DISTILLED,
    image_crf=33,
    gemma_type="gemma3_text",
    projection_is_with_gemma=False,
    model=HubFile("Lightricks/LTX-2.3", "ltx-2.3-22b-distilled-1.1.safetensors"),
    dev_model=HubFile("Lightricks/LTX-2.3", "ltx-2.3-22b-dev.safetensors"),
    text_encoder="Lightricks/gemma-3-12b-it-qat-q4_0-unquantized",
    upsampler=HubFile("Lightricks/LTX-2.3", "ltx-2.3-spatial-upscaler-x2-1.1.safetensors"),
    video_vae=None,
    audio_vae=None,
    distilled_lora=HubFile("Lightricks/LTX-2.3", "ltx-2.3-22b-distilled-lora-384-1.1.safetensors"),
    distilled_lora_rank=384,
    diffusion_vae=None,
    sheet_lora=HubFile("Lightricks/LTX-2.3-22b-IC-LoRA-Ingredients", "ltx-2.3-22b-ic-lora-ingredients-0.9.safetensors"),
    voice_lora=HubFile("AviadDahan/LTX-2.3-ID-LoRA-TalkVid-3K", "lora_weights.safetensors"),
    detail_lora=None,
)
_REPO = "Lightricks/LTX-2.5"
LTX_2_5 = replace(
    LTX_2_3,
    version="2.5",
    recipe=ANCESTRAL,
    image_crf=18,
    gemma_type="gemma4_unified_text",
    projection_is_with_gemma=True,
    model=HubFile(_REPO, "diffusion_models/ltx-2.5-22b-distilled-transformer-bf16.safetensors"),
    dev_model=HubFile(_REPO, "diffusion_models/ltx-2.5-22b-dev-transformer-bf16.safetensors"),
    text_encoder=HubFile(_REPO, "text_encoders/gemma4-12b-with-proj-ltx-2.5-bf16.safetensors"),
    upsampler=HubFile(_REPO, "latent_upscale_models/ltx-2.5-latent-spatial-upscaler-x2-bf16-1.0.safetensors"),
    video_vae=HubFile(_REPO, "vae/ltx-2.5-video-vae-conv-bf16.safetensors"),
    audio_vae=HubFile(_REPO, "vae/ltx-2.5-audio-vae-bf16.safetensors"),
    distilled_lora=HubFile(_REPO, "loras/ltx-2.5-22b-distilled-lora-450-bf16.safetensors"),
    distilled_lora_rank=450,
    diffusion_vae=HubFile(_REPO, "vae/ltx-2.5-video-vae-bf16.safetensors"),
    sheet_lora=HubFile(f"{_REPO}-22b-IC-LoRA-Ingredients", "ltx-2.5-22b-ic-lora-ingredients-0.9.safetensors"),
    voice_lora=None,
    detail_lora=HubFile(
        f"{_REPO}-22b-IC-LoRA-Pixel-Spatial-Upscaler", "ltx-2.5-22b-ic-lora-pixel-spatial-upscaler-x2-1.0.safetensors"
    ),
)
FAMILIES = LTX_2_3, LTX_2_5
FP8_MODEL = HubFile("Lightricks/LTX-2.3-fp8", "ltx-2.3-22b-distilled-fp8.safetensors")


def stated_version(file: TensorFile) -> str | None:
    """Such as "2.3", for "2.3.0" or "2.3-rc1". Converters often drop it."""
    version = file.metadata.get("model_version")
    if version is None:
        return None
    numbered = re.match(r"\s*v?(\d+\.\d+)", str(version), re.IGNORECASE)
    return numbered[1] if numbered else str(version)


def family_of(model: TensorFile) -> Family:
    version = stated_version(model) or _evident_version(model)
    for family in FAMILIES:
        if family.version == version:
            return family
    supported = " or ".join(repr(family.name) for family in FAMILIES)
    named = model.metadata.get("model_version", version)
    raise model.refusal(f"is LTX version {named!r:.20}, which is not supported. Use the model {supported}.")


def _evident_version(model: TensorFile) -> str:
    if any(name.endswith("keyframes_abs_pos_embedding") for name in model.tensors):
        return LTX_2_5.version
    config = str(model.metadata.get("config", ""))
    if "AVTransformer3DModel" in config:
        return LTX_2_3.version if "cross_attention_adaln" in config else "2.0"
    return "2.0" if any("audio_caption_projection." in name for name in model.tensors) else LTX_2_3.version
