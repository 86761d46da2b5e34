"""Weights in the forms that others publish, quantised and decoded by those others' own libraries."""

import json
import re
import shutil

import gguf
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.support.checkpoints import DEMO, edited_demo

FORMS = ["cast", "cast-e5m2", "fp8", "fp8-e5m2", "old-fp8", "int8", "int8-rows", "convrot", "mxfp8", "nvfp4"]
PREFIX = "model.diffusion_model."


def encode(form, weight):
    """The layer's tensors by their last name, its marker, and the weight that they stand for."""
    kitchen = pytest.importorskip("comfy_kitchen.backends.eager.quantization")
    weight = weight.float()
    fp8 = torch.float8_e5m2 if form.endswith("e5m2") else torch.float8_e4m3fn
    if form.startswith("cast"):
        return {"weight": weight.to(fp8)}, None, weight.to(fp8).float()
    if "fp8" in form.split("-"):
        scale = weight.abs().max().clamp(min=1e-9) / 448
        values = kitchen.quantize_per_tensor_fp8(weight, scale, fp8)
        true = kitchen.dequantize_per_tensor_fp8(values, scale, torch.float32)
        if form == "old-fp8":
            return {"weight": values, "scale_weight": scale, "scale_input": torch.ones(())}, None, true
        marker = {"format": str(fp8).removeprefix("torch."), "full_precision_matrix_mult": True}
        return {"weight": values, "weight_scale": scale, "input_scale": torch.ones(())}, marker, true
    if form == "convrot":
        group = next(size for size in (256, 64, 16) if weight.shape[1] % size == 0)
        values, scale = kitchen.quantize_int8_convrot_weight(weight, group)
        rotation = {"convrot": True} if group == 256 else {"params": {"convrot": True, "convrot_groupsize": group}}
        true = kitchen.dequantize_int8_convrot_weight(values, scale, group)
        return {"weight": values, "weight_scale": scale}, {"format": "int8_tensorwise", **rotation}, true
    if form.startswith("int8"):
        values, scale = (kitchen.quantize_int8_tensorwise if form == "int8" else kitchen.quantize_int8_rowwise)(weight)
        true = kitchen.dequantize_int8_simple(values, scale)
        return {"weight": values, "weight_scale": scale}, {"format": "int8_tensorwise"}, true
    if form == "mxfp8":
        values, scale = kitchen.quantize_mxfp8(weight)
        true = kitchen.dequantize_mxfp8(values, scale, torch.float32)
        return {"weight": values, "weight_scale": scale.view(torch.uint8)}, {"format": form}, true
    overall = weight.abs().max().clamp(min=1e-9) / (448 * 6)
    values, scale = kitchen.quantize_nvfp4(weight, overall)
    true = kitchen.dequantize_nvfp4(values, overall, scale, torch.float32)
    return {"weight": values, "weight_scale": scale, "weight_scale_2": overall}, {"format": form}, true


def is_block_weight(name, tensor):
    in_a_block = re.search(r"(transformer(_1d)?_blocks|layers)\.\d+\..*\.weight$", name)
    return bool(in_a_block) and tensor.dim() == 2 and tensor.shape[1] % 32 == 0


def quantise(tensors, metadata, form, marking="tensor", chosen=is_block_weight):
    """In place. Returns the true weights."""
    true, listed = {}, {}
    for name in [name for name, tensor in tensors.items() if chosen(name, tensor)]:
        path = name.removesuffix(".weight")
        parts, marker, true[name] = encode(form, tensors[name])
        tensors |= {f"{path}.{key}": tensor.contiguous() for key, tensor in parts.items()}
        if marker and marking == "tensor":
            tensors[f"{path}.comfy_quant"] = marker_tensor(marker)
        elif marker and marking == "metadata":
            listed[path.removeprefix(PREFIX)] = marker
    if listed:
        metadata["_quantization_metadata"] = json.dumps({"format_version": "1.0", "layers": listed})
    if form == "old-fp8":
        tensors[f"{PREFIX}scaled_fp8"] = torch.zeros(0, dtype=torch.float8_e4m3fn)
    return true


def marker_tensor(marker):
    return torch.tensor(list(json.dumps(marker).encode()), dtype=torch.uint8)


def quantised_demo(path, form, marking="tensor"):
    return edited_demo(path, lambda tensors, metadata: quantise(tensors, metadata, form, marking))


def quantised_gemma(folder, form, marking="tensor"):
    """The demo's Gemma as ComfyUI's one file."""
    tensors, metadata = _demo_gemma(folder), {}
    quantise(tensors, metadata, form, marking)
    save_file(tensors, folder / "gemma.safetensors", metadata or None)
    return folder / "gemma.safetensors"


def write_gguf(path, architecture, tensors, strings=(), arrays=()):
    """`tensors` has, for each name, an array and its GGUF type."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in dict(strings).items():
        writer.add_string(key, value)
    for key, value in dict(arrays).items():
        writer.add_array(key, value)
    for name, (array, kind) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def gguf_demo(path):
    """The demo's transformer and connectors alone. Returns their true weights, by their official names."""
    with safe_open(DEMO, "pt") as file:
        metadata = {key: file.metadata()[key] for key in ("config", "model_version", "default_size")}
    stored, true = {}, {}
    for name, tensor in load_file(DEMO).items():
        if name.startswith(PREFIX):
            kind = "Q5_1" if "attn2" in name else "Q8_0"
            stored[name.removeprefix(PREFIX)], true[name] = _as_gguf(
                tensor, kind if is_block_weight(name, tensor) else "F32"
            )
    write_gguf(path, "ltxv", stored, metadata)
    return true


def gguf_gemma(folder, vocabulary_rows):
    """The demo's Gemma as llama.cpp converts it, by that project's own names. Returns it, and the true weights."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GEMMA3, 6)
    stored, true = {}, {}
    for name, tensor in _demo_gemma(folder).items():
        one = int(name.endswith("norm.weight"))
        kept = tensor[:vocabulary_rows] if "embed_tokens" in name else tensor
        entry, decoded = _as_gguf(kept.float() + one, "F32" if one else "Q8_0")
        stored[names.get_name(name, try_suffixes=[".weight"])] = entry
        true[name] = decoded - one
    vocabulary = {"tokenizer.ggml.tokens": [f"t{n}" for n in range(50)], "tokenizer.ggml.scores": [0.5] * 50}
    return write_gguf(folder / "gemma.gguf", "gemma3", stored, arrays=vocabulary), true


def _as_gguf(tensor, kind_name):
    kind = gguf.GGMLQuantizationType[kind_name]
    array = gguf.quantize(tensor.float().numpy(), kind)
    return (array, kind), torch.from_numpy(gguf.dequantize(array, kind).copy())


def _demo_gemma(folder):
    shutil.copytree(DEMO.parent / "gemma", folder, ignore=shutil.ignore_patterns("*.safetensors"))
    tensors = load_file(DEMO.parent / "gemma" / "model.safetensors")
    return {name.removeprefix("language_model."): tensor.clone() for name, tensor in tensors.items()}
