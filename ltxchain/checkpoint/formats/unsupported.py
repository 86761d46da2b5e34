"""Weights that ltxchain cannot use, each known by its own name so that a refusal can say what to get in its place."""

import re
from collections.abc import Collection
from pathlib import Path

OTHER_FORMS = "Get the bf16, fp8, int8, MXFP8, NVFP4 or GGUF file of the same model."
_SINGLE_FILE = (
    "Get Lightricks' own file, such as ltx-2.3-22b-distilled-1.1.safetensors, which the model 'ltx-2.3' downloads."
)

# By how the file starts.
_CONTAINERS = {
    rb"PK\x03\x04|\x80[\x02-\x05]": (
        "is a PyTorch pickle or a zip archive. A pickle can run code when it is opened, so ltxchain reads none. "
        "Get the .safetensors file of the same weights."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the weights. Run `git lfs pull`, or download the file.",
    rb"\s*<(?i:!doctype|html)": "is a web page, not the weights. Log in to the site and download the file again.",
}
# By the end of a tensor's name.
_SCHEMES = {
    "quanto, as Wan2GP's files are": ("weight._data",),
    "a pre_quant_scale (AWQ or SmoothQuant)": ("pre_quant_scale",),
    "bitsandbytes": ("bitsandbytes__nf4", "bitsandbytes__fp4", ".SCB"),
    "GPTQ, AWQ or Nunchaku (qweight)": (".qweight",),
    "compressed-tensors (weight_packed)": (".weight_packed",),
}
_IN_DIFFUSERS_TRANSFORMER = "av_cross_attn_video_scale_shift.linear.weight"


def container_problem(start: bytes) -> str:
    """Of a file that starts so, and is neither safetensors nor GGUF."""
    for pattern, problem in _CONTAINERS.items():
        if re.match(pattern, start):
            return problem
    return "is not a safetensors file or a GGUF file. Check the path, or download it again."


def tensors_problem(names: Collection[str]) -> str | None:
    for scheme, endings in _SCHEMES.items():
        if any(name.endswith(endings) for name in names):
            return f"is quantised with {scheme}, which is not supported. {OTHER_FORMS}"
    if _IN_DIFFUSERS_TRANSFORMER in names:
        return f"is a transformer in diffusers' layout, which is not supported. {_SINGLE_FILE}"
    return None


def folder_problem(path: Path) -> str | None:
    if path.is_dir() and ((path / "model_index.json").exists() or any(path.glob("diffusion_pytorch_model*"))):
        return f"is a diffusers folder, which is not supported. {_SINGLE_FILE}"
    return None
