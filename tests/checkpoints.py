"""Model files for tests: the conformance model, sparse files with the real headers, and edited copies."""

import csv
import gzip
import json
import os
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.checkpoint.locations import MODELS
from ltxchain.checkpoint.modules import build
from ltxchain.checkpoint.names import official_name
from ltxchain.checkpoint.tensor_file import DTYPES, encode_header

DATA = Path(__file__).parent / "data"
REAL = DATA / "ltx23"
REAL_25 = DATA / "ltx25"
CONFORMANCE = Path(os.environ.get("LTXCHAIN_CONFORMANCE") or DATA / "conformance")
MANIFEST = json.loads((CONFORMANCE / "manifest.json").read_text())
DEMO = MODELS["demo"]


def formula(name, shape, mean=0, std=1):
    state = np.random.RandomState((zlib.crc32(name.encode()) + MANIFEST["seed"]) % 2**32)
    return torch.from_numpy(mean + std * state.standard_normal(shape)).float()


def read_table(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def write_conformance_model(folder):
    """Returns the arguments that load it."""
    files = {"model": {}, "upsampler": {}, "gemma": {}}
    for row in read_table(CONFORMANCE / "tensors.tsv"):
        shape = [int(side) for side in row["shape"].split(",")]
        files[row["file"]][row["name"]] = formula(row["name"], shape, float(row["mean"]), float(row["std"]))
    for name in ("model", "upsampler"):
        metadata = MANIFEST[name]["metadata"]
        save_file(files[name], folder / f"{name}.safetensors", metadata | {"config": json.dumps(metadata["config"])})
    write_gemma_folder(folder / "gemma", {"text_config": MANIFEST["gemma"]["text_config"]})
    save_file(files["gemma"], folder / "gemma" / "model.safetensors")
    return arguments_for(folder)


def write_real_headers(folder):
    """Sparse files of the real size, which read as zeros. Returns the arguments that load them."""
    for name, table, key in (
        ("model", "model-tensors.tsv.gz", "official_name"),
        ("upsampler", "upsampler-tensors.tsv", "name"),
    ):
        layout = {
            row[key]: torch.empty([int(n) for n in row["shape"].split("x")], dtype=DTYPES[row["dtype"]], device="meta")
            for row in read_table(REAL / table)
        }
        version = {"model_version": "2.3.0"} if name == "model" else {}
        write_sparse(
            folder / f"{name}.safetensors", layout, {"config": (REAL / f"{name}-config.json").read_text(), **version}
        )

    config = json.loads((REAL / "gemma-config.json").read_text())
    write_gemma_folder(folder / "gemma", config)
    with torch.device("meta"):
        tensors = build("gemma", config["text_config"]).bfloat16().state_dict()
        layout = {official_name("gemma", name): tensor for name, tensor in tensors.items()}
        layout["vision_tower.vision_model.post_layernorm.weight"] = torch.empty(1152)
    shard_of = {name: f"model-0000{number % 5 + 1}-of-00005.safetensors" for number, name in enumerate(layout)}
    for shard in set(shard_of.values()):
        write_sparse(folder / "gemma" / shard, {name: layout[name] for name in layout if shard_of[name] == shard})
    (folder / "gemma" / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    return arguments_for(folder)


def write_real_headers_25(folder):
    """The same for LTX-2.5, in ComfyUI's folders and under the published names."""

    def config(name):
        return (REAL_25 / f"{name}-config.json").read_text()

    version = {"model_version": "2.5.0"}
    source = json.dumps({"ltx_version": "2.5.0", "gemma_version": "gemma4-12b-ltx-v1"})
    metadata = {
        "model": {"config": config("transformer"), "gemma_source_checkpoint": source, **version},
        "text_encoder": {"format": "pt", "gemma_config": config("gemma")},
        "video_vae": {"config": config("video-vae"), **version},
        "audio_vae": {"config": config("audio-vae"), **version},
        "upsampler": {"config": config("upsampler")},
    }
    layouts = {argument: {} for argument in metadata}
    for row in read_table(REAL_25 / "tensors.tsv.gz"):
        shape = [int(side) for side in row["shape"].split("x")]
        layout = layouts["model" if row["file"] == "transformer" else row["file"]]
        layout[row["official_name"]] = torch.empty(shape, dtype=DTYPES[row["dtype"]], device="meta")

    paths = {argument: folder / getattr(LTX_2_5, argument).name for argument in metadata}
    for argument, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_sparse(path, layouts[argument], metadata[argument])
    # The file's own tokenizer reads as zeros, and one beside it wins.
    character_tokenizer().save(str(paths["text_encoder"].with_name("tokenizer.json")))
    return paths


def write_sparse(path, layout, metadata=None):
    header, _ = encode_header(layout, metadata)
    with path.open("wb") as file:
        file.write(header)
        file.truncate(len(header) + sum(tensor.nbytes for tensor in layout.values()))


def write_gemma_folder(folder, config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    character_tokenizer().save(str(folder / "tokenizer.json"))


def character_tokenizer():
    """The conformance cases' tokenizer, which has a token for each ASCII character."""
    vocabulary = {"<pad>": 0, "<unk>": 1, "<bos>": 2} | {chr(code): code - 25 for code in range(32, 127)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    return tokenizer


def arguments_for(folder):
    return {
        "model": folder / "model.safetensors",
        "upsampler": folder / "upsampler.safetensors",
        "text_encoder": folder / "gemma",
    }


def edited_demo(path, edit):
    """A copy of the demo checkpoint after `edit(tensors, metadata)`. It still finds its Gemma and upsampler."""
    with safe_open(DEMO, "pt") as file:
        metadata = file.metadata()
    metadata |= {key: str(DEMO.parent / metadata[key]) for key in ("upsampler", "text_encoder")}
    tensors = {name: tensor.clone() for name, tensor in load_file(DEMO).items()}
    edit(tensors, metadata)
    save_file(tensors, path, metadata)
    return path
