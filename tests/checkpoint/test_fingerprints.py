"""Stored chunks and saved embeddings are found by fingerprints, so those of the first release must not change."""

import json
import shutil

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from ltxchain.checkpoint.formats.tensor_file import write_tensors
from tests.support.checkpoints import DEMO, checkpoint_of

# As the first release gives them for the files below.
RELEASED = {
    "transformer": "7b19960aee06a16dfd67a9bc9a50256e",
    "connectors": "35042f2d9f81e8baa21f1c95040f4c5f",
    "vae": "a24a7aec568632ed76434beafe122809",
    "audio_vae": "a24a7aec568632ed76434beafe122809",
    "upsampler": "f7018f688a54698da163e2422d8f1428",
    "gemma": "2b4ce28c56ea3fa3a6132d9178c21e9e",
}


def save(path, tensors, metadata=None):
    write_tensors(path, tensors, tensors.items(), metadata)
    return str(path)


def write_files(folder):
    """The arguments for an fp8 model with scales, a Gemma in two shards, and two LoRAs."""
    tensors = load_file(DEMO)
    layers = "transformer_blocks.0.attn1.to_q", "video_embeddings_connector.transformer_1d_blocks.0.attn1.to_q"
    factors = {}
    for layer in layers:
        outputs, inputs = tensors[f"model.diffusion_model.{layer}.weight"].shape
        factors[f"diffusion_model.{layer}.lora_A.weight"] = torch.ones(2, inputs)
        factors[f"diffusion_model.{layer}.lora_B.weight"] = torch.ones(outputs, 2)
    first = f"model.diffusion_model.{layers[0]}"
    tensors[f"{first}.weight"] = tensors[f"{first}.weight"].to(torch.float8_e4m3fn)
    tensors |= {f"{first}.weight_scale": torch.tensor(0.5), f"{first}.input_scale": torch.tensor(2.0)}
    with safe_open(DEMO, "pt") as file:
        marks = json.dumps({"layers": {first: {"format": "float8_e4m3fn"}}})
        model = save(folder / "fp8.safetensors", tensors, file.metadata() | {"_quantization_metadata": marks})

    gemma = shutil.copytree(DEMO.parent / "gemma", folder / "shards", ignore=shutil.ignore_patterns("*.safetensors"))
    weights = load_file(DEMO.parent / "gemma/model.safetensors")
    shards = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(sorted(weights))}
    for shard in set(shards.values()):
        save(gemma / shard, {name: weights[name] for name in shards if shards[name] == shard})
    (gemma / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))

    alpha = {f"diffusion_model.{layers[0]}.alpha": torch.tensor(4.0)}
    loras = [(save(folder / "a.safetensors", factors), 0.5), (save(folder / "b.safetensors", factors | alpha), 1.0)]
    return model, str(gemma), str(DEMO.with_name("upsampler.safetensors")), loras


def test_files_that_the_first_release_opened_keep_their_fingerprints(tmp_path):
    checkpoint = checkpoint_of(*write_files(tmp_path))
    names = "transformer", "connectors", "vae", "audio_vae", "upsampler", "gemma"
    assert {name: checkpoint[name].fingerprint for name in names} == RELEASED
    assert checkpoint.embeddings_fingerprint == RELEASED["connectors"]
