"""Which weights of a safetensors file are quantised, and how, by the conventions of ComfyUI.

A layer's format is a JSON object: in a tensor of bytes beside its weight, or in the file's metadata. A layer with
neither is known by its dtype and its scales. Lightricks' own quantised files follow the same conventions.
"""

import json
import math
from typing import Any

import torch

from ltxchain.checkpoint.formats.forms import MXFP8_GROUP, Mxfp8, Nvfp4, Scaled
from ltxchain.checkpoint.formats.stored import Form, Stored, TensorSource
from ltxchain.checkpoint.formats.unsupported import OTHER_FORMS
from ltxchain.kernels.nvfp4 import GROUP as NVFP4_GROUP
from ltxchain.kernels.nvfp4 import tiled_shape

_FP8 = torch.float8_e4m3fn, torch.float8_e5m2
_FLOATS = torch.float32, torch.bfloat16, torch.float16, torch.float64
_VALUE_DTYPES = {
    "float8_e4m3fn": _FP8,
    "float8_e5m2": _FP8,
    "int8_tensorwise": (torch.int8,),
    "mxfp8": (torch.float8_e4m3fn,),
    "nvfp4": (torch.uint8,),
}
_SCALES = "weight_scale", "scale_weight"  # the second is the older name
# A file's fixed scale for activations gives way to one measured for each token.
_COMPANIONS = *_SCALES, "weight_scale_2", "comfy_quant", "input_scale", "scale_input"
_USUAL_ROTATION_GROUP = 256
_ROTATION_GROUPS = 4, 16, 64, 256, 1024, 4096
_LARGEST_MARKER = 65536


def find_forms(file: TensorSource) -> tuple[dict[str, Form], set[str]]:
    """The form of each quantised weight, and the names of the tensors that only serve those."""
    listed = _listed_layers(file)
    forms = {}
    companions = {name for name in file.stored if name.rpartition(".")[2] in ("scaled_fp8", "comfy_quant")}
    for name, values in file.stored.items():
        if not name.endswith(".weight"):
            continue
        path = name.removesuffix(".weight")
        if form := _Layer(values, listed.get(_without_prefix(path))).form():
            forms[name] = form
        if values.dtype.itemsize == 1:
            companions.update(f"{path}.{key}" for key in (_COMPANIONS if form else ("input_scale", "scale_input")))
    return forms, companions


def _listed_layers(file: TensorSource) -> dict[str, Any]:
    try:
        layers = json.loads(file.metadata.get("_quantization_metadata", '{"layers": {}}'))["layers"]
        return {_without_prefix(path): settings for path, settings in layers.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise file.refusal("has unreadable _quantization_metadata. Download it again.") from error


def _without_prefix(path: str) -> str:
    """The metadata may name a layer with or without it."""
    return path.removeprefix("model.").removeprefix("diffusion_model.")


class _Layer:
    def __init__(self, values: Stored, listed: Any) -> None:
        self._values = values
        self._file = values.file
        self._path = values.name.removesuffix(".weight")
        self._scale = self._beside(_SCALES[0]) or self._beside(_SCALES[1])
        self._settings = self._read_settings(listed)

    def form(self) -> Form | None:
        values = self._values
        name = self._settings.get("format") or self._evident_format()
        if name is None:
            return None
        if not isinstance(name, str) or name not in _VALUE_DTYPES:
            raise self._file.refusal(f"is quantised as {name!r:.60}, which is not supported. {OTHER_FORMS}")
        if values.dtype in _FLOATS and self._scale is None:  # decoded by a tool that left the mark
            return None
        if values.dtype not in _VALUE_DTYPES[name] or len(values.shape) < 2:
            raise self._file.refusal(
                f"marks {self._path!r:.200} as {name}, but has it as {values.dtype} {values.shape}. {OTHER_FORMS}"
            )
        if name == "mxfp8":
            return Mxfp8(values, self._tiled_scales(MXFP8_GROUP, torch.float8_e8m0fnu))
        if name == "nvfp4":
            scale = self._checked(self._beside("weight_scale_2"), "weight_scale_2", _FLOATS, [(), (1,)])
            return Nvfp4(values, self._tiled_scales(NVFP4_GROUP // 2, torch.float8_e4m3fn), scale)
        shapes = [(), (1,), (1, 1), (values.shape[0], 1)]
        return Scaled(values, self._checked(self._scale, "weight_scale", _FLOATS, shapes), self._rotation_group())

    def _beside(self, key: str) -> Stored | None:
        return self._file.stored.get(f"{self._path}.{key}")

    def _read_settings(self, listed: Any) -> dict[str, Any]:
        marker = self._beside("comfy_quant")
        try:
            if marker and self._file.is_local:
                listed = json.loads(marker.read_bytes(_LARGEST_MARKER))
            elif marker and listed is None and self._values.dtype == torch.int8:
                # Until the file is downloaded and its markers can be read, the usual kind stands in for a plan.
                rotated = math.prod(self._values.shape[1:]) % _USUAL_ROTATION_GROUP == 0
                listed = {"format": "int8_tensorwise", "convrot": rotated}
            settings = {**(listed or {})}
            return {**(settings.get("params") or {}), **settings}
        except (ValueError, TypeError, RecursionError) as error:
            raise self._file.refusal(
                f"has an unreadable quantisation marker for {self._path!r:.200}. Download it again."
            ) from error

    def _evident_format(self) -> str | None:
        dtype = self._values.dtype
        if self._scale is None:
            return None
        if dtype == torch.uint8 and self._beside("weight_scale_2"):
            return "nvfp4"
        if dtype in _FP8:
            return "mxfp8" if self._scale.dtype in (torch.uint8, torch.float8_e8m0fnu) else "float8_e4m3fn"
        if dtype in _FLOATS:
            return None
        if dtype == torch.int8 and "convrot" in self._settings:  # some converters state only whether they rotated
            return "int8_tensorwise"
        # Rotated and plain int8 look alike, and a wrong guess would give noise.
        raise self._file.refusal(
            f"has {self._path!r:.200} as {dtype} with a scale, and no marker that says how it was quantised. "
            f"{OTHER_FORMS}"
        )

    def _rotation_group(self) -> int:
        if not self._settings.get("convrot"):
            return 0
        group = self._settings.get("convrot_groupsize", _USUAL_ROTATION_GROUP)
        inputs = self._values.shape[-1]
        if group not in _ROTATION_GROUPS or inputs % group:
            raise self._file.refusal(
                f"rotates the {inputs} inputs of {self._path!r:.200} in groups of {group!r:.20}, and a group must be "
                f"a power of 4 that divides them. {OTHER_FORMS}"
            )
        return int(group)

    def _tiled_scales(self, group_bytes: int, dtype: torch.dtype) -> Stored:
        shape = self._values.shape
        if len(shape) != 2 or shape[1] % group_bytes:
            raise self._file.refusal(
                f"has {self._values.name!r:.200} as {shape}, which is not rows of whole groups of {group_bytes} "
                f"bytes. {OTHER_FORMS}"
            )
        tiled = tiled_shape(shape[0], shape[1] // group_bytes)
        return self._checked(self._scale, "weight_scale", (dtype, torch.uint8), [tiled, (math.prod(tiled),)])

    def _checked(self, scale: Stored | None, key: str, dtypes: tuple[torch.dtype, ...], shapes: list[Any]) -> Stored:
        if scale is None:
            raise self._file.refusal(f"lacks the {key} of {self._path!r:.200}. Give a whole copy.")
        if scale.dtype not in dtypes or scale.shape not in shapes:
            raise self._file.refusal(
                f"has the scale {scale.name!r:.200} as {scale.dtype} {scale.shape}, where its format calls for "
                f"{dtypes[0]} {shapes[0]} or {shapes[-1]}. {OTHER_FORMS}"
            )
        return scale
