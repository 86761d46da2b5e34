"""Write the trained stages as Lightricks' files: their names, their metadata, in bfloat16."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from ltxchain.base.files import replacing
from ltxchain.checkpoint.names import official_name
from ltxchain.demo import configs, latents, text

Tensors = dict[str, Tensor]


def export(work: Path, output: Path) -> None:
    """From each stage's `work/STAGE.safetensors` to a model folder."""

    def trained(stage: str, part: str = "") -> Tensors:
        """A stage's tensors whose names start with `part`."""
        return {name: t for name, t in load_file(work / f"{stage}.safetensors").items() if name.startswith(part)}

    def inner(stage: str, part: str) -> Tensors:
        return {name.removeprefix(part): tensor for name, tensor in trained(stage, part).items()}

    statistics = {"latents_mean": latents.MEAN, "latents_std": latents.STD}
    model = {
        "transformer": trained("transformer"),
        "connectors": inner("text", "connectors."),
        "vae": trained("encoder") | trained("decoder") | statistics,
        "audio_vae": trained("audio_encoder") | trained("vocoder", "decoder.") | statistics,
        "vocoder": inner("vocoder", "vocoder."),
    }
    metadata = {
        "config": json.dumps(configs.MODEL),
        "model_version": "2.3.0",
        "default_size": "128x128",
        "upsampler": "upsampler.safetensors",
        "text_encoder": "gemma",
    }
    gemma = output / metadata["text_encoder"]
    gemma.mkdir(parents=True, exist_ok=True)
    _save(output / "model.safetensors", model, metadata)
    upsampler_metadata = {"config": json.dumps(configs.UPSAMPLER)}
    _save(output / metadata["upsampler"], {"upsampler": trained("upsampler")}, upsampler_metadata)
    _save(gemma / "model.safetensors", {"gemma": inner("text", "gemma.")}, {"format": "pt"})
    (gemma / "config.json").write_text(json.dumps(configs.GEMMA, indent=2) + "\n", encoding="utf-8")
    text.tokenizer().save(str(gemma / "tokenizer.json"))


def _save(path: Path, components: dict[str, Tensors], metadata: dict[str, str]) -> None:
    tensors = {
        official_name(component, name): tensor
        for component, weights in components.items()
        for name, tensor in weights.items()
    }
    save_weights(path, tensors, metadata)


def save_weights(path: Path, tensors: Tensors, metadata: dict[str, str]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(save({name: tensor.to(torch.bfloat16) for name, tensor in tensors.items()}, metadata))
