"""The diffusers and transformers classes that hold each component's weights."""

import json
import threading
from functools import lru_cache
from typing import Any

import diffusers
import torch
import transformers
from diffusers.pipelines.ltx2.vocoder import LTX2VocoderWithBWE
from torch.overrides import TorchFunctionMode

from ltxchain.checkpoint.configs import Config
from ltxchain.checkpoint.diffusion_vae import DiffusionDecoderNetwork

# Their attributes are looked up at run time, which a type checker cannot follow.
Network = Any

_GEMMA_CLASSES = {"gemma3_text": "Gemma3TextModel", "gemma4_unified_text": "Gemma4UnifiedTextModel"}
# Both libraries import a class when it is first named, and two threads that do so at once can deadlock.
_BUILDING = threading.Lock()


def build(component: str, config: Config) -> Network:
    """A freshly initialised component, from a translated config or, for Gemma, its `text_config`."""
    constructor = _class_of(component, config)
    if component == "gemma":
        return constructor(constructor.config_class(**config, attn_implementation="sdpa")).eval()
    network = constructor(**config).eval()
    if component == "video_encoder":  # diffusers' class always builds both halves
        network.decoder = None
    return network


def build_skeleton(component: str, config: Config) -> Network:
    """The component with its weights on `meta`. The few buffers that are in no file are real.

    Equal configs give the same object, so copy it before changing it. Building one patches nothing that another thread
    can see, and draws no random number.
    """
    with _BUILDING:
        return _skeleton(component, json.dumps(config))


@lru_cache(maxsize=32)
def _skeleton(component: str, config_text: str) -> Network:
    config = json.loads(config_text)
    _class_of(component, config)  # so that nothing is imported within the contexts below
    if component == "gemma":
        # Only on this device does transformers leave out its initialisation, during which it patches torch.
        with torch.device("meta"):
            network = build(component, config)
        with torch.device("cpu"):
            network.rotary_emb = type(network.rotary_emb)(network.config).eval()
            network.embed_tokens.embed_scale = torch.tensor(network.config.hidden_size**0.5)
        return network
    with _Uninitialised():
        network = build(component, config)
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if not parameter.is_meta:
                setattr(module, name, torch.nn.Parameter(torch.empty_like(parameter, device="meta")))
    return network


class _Uninitialised(TorchFunctionMode):
    """In this thread, layers' weights are made on `meta` and left as they are. Filters are still computed.

    With everything on `meta`, the vocoder's filters alone take a second.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty:
            return func(*args, **{**kwargs, "device": "meta"})
        if func in (torch.rand, torch.randn):
            return torch.zeros(*args, **kwargs)
        if getattr(func, "__module__", None) == "torch.nn.init":
            return None
        return func(*args, **kwargs)


def _class_of(component: str, config: Config) -> Any:
    if component == "gemma":
        return getattr(transformers, _GEMMA_CLASSES[config.get("model_type", "gemma3_text")])
    return {
        "transformer": diffusers.LTX2VideoTransformer3DModel,
        "connectors": diffusers.LTX2TextConnectors,
        "vae": diffusers.AutoencoderKLLTX2Video,
        "video_encoder": diffusers.AutoencoderKLLTX2Video,
        "diffusion_decoder": DiffusionDecoderNetwork,
        "audio_vae": diffusers.AutoencoderKLLTX2Audio,
        "vocoder": LTX2VocoderWithBWE,
        "upsampler": diffusers.LTX2LatentUpsamplerModel,
    }[component]
