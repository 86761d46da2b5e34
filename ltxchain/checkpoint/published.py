"""Lightricks' files as their configs describe them, so that a plan needs no network and no login."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from ltxchain.base.errors import LtxchainError
from ltxchain.checkpoint import configs
from ltxchain.checkpoint.families import FAMILIES, FP8_MODEL, LTX_2_3, LTX_2_5, Family
from ltxchain.checkpoint.modules import build_skeleton
from ltxchain.checkpoint.names import PROJECTION, official_name
from ltxchain.checkpoint.sources.hub import HubFile

GEMMA_3 = HubFile(str(LTX_2_3.text_encoder), "model.safetensors")  # stands for the repo's five shards
_GEMMA_3_VISION_VALUES = 421_290_864  # never loaded, but downloaded with the rest
_ITEM_BYTES = {"F32": 4, "BF16": 2, "F8_E4M3": 1, "U8": 1}
# The fp8 file's size shows that it has 43 of the 48 blocks in fp8. Which they are does not matter to a plan.
_FP8_BLOCKS = tuple(f"model.diffusion_model.transformer_blocks.{number}." for number in range(3, 46))

# With the ranks below, these layers account for the sizes of the LoRAs' files.
_PICTURE_LAYERS = r"blocks\.\d+\.(attn[12]|ff)\.(?!to_gate)"
_SOUND_LAYERS = r"blocks\.\d+\.\w*audio\w+\.(?!to_gate)"


class _Entry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


_Layout = dict[str, _Entry]


@dataclass(frozen=True)
class _DescribedFile(HubFile):
    def header(self) -> dict[str, Any]:
        family, layout = _FILES[HubFile(self.repo, self.name)]
        # With no config, a file is taken to have the published one.
        header: dict[str, Any] = {"__metadata__": {"model_version": f"{family.version}.0"}}
        end = 0
        for name, entry in layout().items():
            size = _ITEM_BYTES[entry.dtype] * math.prod(entry.shape)
            header[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": [end, end + size]}
            end += size
        return header

    def download(self, advance: Callable[[float], None] = lambda _: None) -> Any:
        raise LtxchainError(f"{self} was opened for a plan, and cannot be downloaded.")


def described(file: HubFile) -> HubFile:
    """The file with a header that is worked out here, if it is one of the published ones."""
    return _DescribedFile(file.repo, file.name) if file in _FILES else file


@cache
def _component(family: Family, name: str) -> _Layout:
    gemma = family.config["gemma"]["text_config"]
    if name == "gemma":
        config = gemma
    elif name == "connectors":
        config = configs.connectors(family.config, gemma["num_hidden_layers"] + 1)
    else:
        config = getattr(configs, name)(family.config["upsampler"] if name == "upsampler" else family.config)
    return {
        official_name(name, key): _Entry("F32" if "scale_shift_table" in key else "BF16", tuple(tensor.shape))
        for key, tensor in build_skeleton(name, config).state_dict().items()
    }


def _components(family: Family, names: str) -> _Layout:
    return {key: entry for name in names.split() for key, entry in _component(family, name).items()}


def _whole_model() -> _Layout:
    return _components(LTX_2_3, "transformer connectors vae audio_vae vocoder")


def _fp8_model() -> _Layout:
    layout = _whole_model()
    for name, entry in _linear_weights(LTX_2_3).items():
        if name.startswith(_FP8_BLOCKS):
            layout[name] = _Entry("F8_E4M3", entry.shape)
            layout[f"{name}_scale"] = _Entry("F32", ())
    return layout


def _transformer_alone() -> _Layout:
    layout = _components(LTX_2_5, "transformer connectors")
    return {name: entry for name, entry in layout.items() if not name.startswith(PROJECTION)}


def _gemma_3() -> _Layout:
    return _component(LTX_2_3, "gemma") | {"vision_tower": _Entry("BF16", (_GEMMA_3_VISION_VALUES,))}


def _gemma_with_projection() -> _Layout:
    projection = {name: entry for name, entry in _component(LTX_2_5, "connectors").items() if PROJECTION in name}
    return _component(LTX_2_5, "gemma") | projection | {"tokenizer_json": _Entry("U8", (32_169_626,))}


def _diffusion_vae() -> _Layout:
    encoder = {name: entry for name, entry in _component(LTX_2_5, "vae").items() if name.startswith("vae.encoder.")}
    return encoder | {
        name: _Entry("BF16", entry.shape) for name, entry in _component(LTX_2_5, "diffusion_decoder").items()
    }


def _lora(family: Family, largest_rank: int, layers: str = "") -> _Layout:
    """Of the layers whose names have that pattern."""
    layout = {}
    for name, entry in _linear_weights(family).items():
        if not re.search(layers, name):
            continue
        outputs, inputs = entry.shape
        rank = min(largest_rank, outputs, inputs)
        module = name.removeprefix("model.").removesuffix(".weight")
        layout[f"{module}.lora_A.weight"] = _Entry("BF16", (rank, inputs))
        layout[f"{module}.lora_B.weight"] = _Entry("BF16", (outputs, rank))
    return layout


def _linear_weights(family: Family) -> _Layout:
    layout = _component(family, "transformer")
    return {name: entry for name, entry in layout.items() if name.endswith(".weight") and len(entry.shape) == 2}


_FILES: dict[object, tuple[Family, Callable[[], _Layout]]] = {
    LTX_2_3.model: (LTX_2_3, _whole_model),
    LTX_2_3.dev_model: (LTX_2_3, _whole_model),
    FP8_MODEL: (LTX_2_3, _fp8_model),
    GEMMA_3: (LTX_2_3, _gemma_3),
    LTX_2_5.model: (LTX_2_5, _transformer_alone),
    LTX_2_5.dev_model: (LTX_2_5, _transformer_alone),
    LTX_2_5.text_encoder: (LTX_2_5, _gemma_with_projection),
    LTX_2_5.video_vae: (LTX_2_5, partial(_components, LTX_2_5, "vae")),
    LTX_2_5.audio_vae: (LTX_2_5, partial(_components, LTX_2_5, "audio_vae vocoder")),
    **{family.upsampler: (family, partial(_components, family, "upsampler")) for family in FAMILIES},
    **{family.distilled_lora: (family, partial(_lora, family, family.distilled_lora_rank)) for family in FAMILIES},
    **{family.sheet_lora: (family, partial(_lora, family, 128, _PICTURE_LAYERS)) for family in FAMILIES},
    LTX_2_3.voice_lora: (LTX_2_3, partial(_lora, LTX_2_3, 128, _SOUND_LAYERS)),
    LTX_2_5.detail_lora: (LTX_2_5, partial(_lora, LTX_2_5, 32, _PICTURE_LAYERS)),
    LTX_2_5.diffusion_vae: (LTX_2_5, _diffusion_vae),
}
