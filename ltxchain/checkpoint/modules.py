"""The diffusers and transformers classes that hold each component's weights."""

from typing import Any

import diffusers
import transformers
from diffusers.pipelines.ltx2.vocoder import LTX2VocoderWithBWE

from ltxchain.checkpoint.configs import Config

# Their attributes are looked up at run time, which a type checker cannot follow.
Network = Any


def build(component: str, config: Config) -> Network:
    """A freshly initialised component, from a translated config or, for Gemma, its `text_config`."""
    if component == "gemma":
        gemma_config = transformers.Gemma3TextConfig(**config, attn_implementation="sdpa")
        return transformers.Gemma3TextModel(gemma_config).eval()
    constructor = {
        "transformer": diffusers.LTX2VideoTransformer3DModel,
        "connectors": diffusers.LTX2TextConnectors,
        "vae": diffusers.AutoencoderKLLTX2Video,
        "audio_vae": diffusers.AutoencoderKLLTX2Audio,
        "vocoder": LTX2VocoderWithBWE,
        "upsampler": diffusers.LTX2LatentUpsamplerModel,
    }[component]
    return constructor(**config).eval()
