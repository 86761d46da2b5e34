"""The diffusers and transformers classes that hold each component's weights."""

import threading
from typing import Any

import diffusers
import torch
import transformers
from diffusers.pipelines.ltx2.vocoder import LTX2VocoderWithBWE, UpSample1d

from ltxchain.checkpoint.configs import Config

# Their attributes are looked up at run time, which a type checker cannot follow.
Network = Any

_GEMMA_CLASSES = {"gemma3_text": "Gemma3TextModel", "gemma4_unified_text": "Gemma4UnifiedTextModel"}
# Both libraries import a class when it is first named, and two threads that do so at once can deadlock.
_IMPORTING = threading.Lock()


def build(component: str, config: Config) -> Network:
    """A freshly initialised component, from a translated config or, for Gemma, its `text_config`."""
    constructor = _class_of(component, config)
    if component == "gemma":
        return constructor(constructor.config_class(**config, attn_implementation="sdpa")).eval()
    return constructor(**config).eval()


def build_skeleton(component: str, config: Config) -> Network:
    """The component with its weights on `meta`. The few buffers that are in no file are real.

    A device as a context holds for this thread alone, and on `meta` no random number is drawn.
    """
    with _IMPORTING:
        _class_of(component, config)  # so that nothing is imported with `meta` as the default device
    with torch.device("meta"):
        network = build(component, config)
    with torch.device("cpu"):
        if component == "gemma":
            network.rotary_emb = type(network.rotary_emb)(network.config)
            network.embed_tokens.embed_scale = torch.tensor(network.config.hidden_size**0.5)
        elif component == "vocoder":
            network.resampler = UpSample1d(network.resampler.ratio, window_type="hann", persistent=False)
    return network.eval()


def _class_of(component: str, config: Config) -> Any:
    if component == "gemma":
        return getattr(transformers, _GEMMA_CLASSES[config.get("model_type", "gemma3_text")])
    return {
        "transformer": diffusers.LTX2VideoTransformer3DModel,
        "connectors": diffusers.LTX2TextConnectors,
        "vae": diffusers.AutoencoderKLLTX2Video,
        "audio_vae": diffusers.AutoencoderKLLTX2Audio,
        "vocoder": LTX2VocoderWithBWE,
        "upsampler": diffusers.LTX2LatentUpsamplerModel,
    }[component]
