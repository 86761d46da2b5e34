"""The conformance set of the diffusion decoder and the detailed recipe, and its tiny LTX-2.5.

LTXCHAIN_CONFORMANCE_FINISH names another set of the same form.
"""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import ltxchain
from tests.support.checkpoints import DATA, character_tokenizer, read_table
from tests.support.conformance import Cases

FOLDER = Path(os.environ.get("LTXCHAIN_CONFORMANCE_FINISH") or DATA / "conformance-finish")
CASES = Cases.read(FOLDER)
# By the option of `load` that takes each.
PARTS = {
    "model": "transformer_25",
    "text_encoder": "text_encoder_25",
    "video_vae": "video_vae_25",
    "audio_vae": "audio_vae_25",
    "upsampler": "upsampler",
}


def write_files(folder):
    """The paths of the model's parts, the diffusion VAE and the detailed recipe's LoRA, by the listing's names."""
    tensors, paths = defaultdict(dict), {}
    for row in read_table(next(FOLDER.glob("tensors.tsv*"))):
        if row["file"] in (*PARTS.values(), "diffusion_vae_25", "detail_lora"):
            shape = [int(side) for side in row["shape"].split(",")]
            weight = CASES.formula(row["name"], shape, float(row["mean"]), float(row["std"]))
            tensors[row["file"]][row["name"]] = weight
    for name, weights in tensors.items():
        spec = CASES.manifest[name]
        total = sum(tensor.double().abs().sum() for tensor in weights.values())
        assert (len(weights), total) == (spec["tensors"], pytest.approx(spec["abs_sum"], rel=1e-9))
        if name == "text_encoder_25":
            weights["tokenizer_json"] = torch.tensor(list(character_tokenizer().to_str().encode()), dtype=torch.uint8)
        metadata = {key: v if isinstance(v, str) else json.dumps(v) for key, v in spec["metadata"].items()}
        paths[name] = folder / f"{name}.safetensors"
        save_file(weights, paths[name], metadata)
    return paths


def load(files, **options):
    """In float32 on the CPU, with the convolutional VAE, unless `options` say otherwise."""
    parts = {option: files[name] for option, name in PARTS.items()}
    return ltxchain.load(**parts | {"device": "cpu", "precision": "fp32"} | options)
