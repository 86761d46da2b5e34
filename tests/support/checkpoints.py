"""Model files for tests: the conformance model, sparse files with the real headers, and edited copies."""

import csv
import gzip
import json
import os
import re
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.checkpoint.formats.tensor_file import DTYPES, TensorFile, encode_header
from ltxchain.checkpoint.locations import MODELS
from ltxchain.checkpoint.modules import build, build_skeleton
from ltxchain.checkpoint.names import official_name
from ltxchain.checkpoint.published import described
from ltxchain.options import Options

DATA = Path(__file__).parents[1] / "data"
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
    _sort_metadata(folder / "model.safetensors")
    write_gemma_folder(folder / "gemma", {"text_config": MANIFEST["gemma"]["text_config"]})
    save_file(files["gemma"], folder / "gemma" / "model.safetensors")
    return arguments_for(folder)


def _sort_metadata(path):
    """safetensors writes it in any order, and tests/data/format-3 knows the file by its bytes."""
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header["__metadata__"] = dict(sorted(header["__metadata__"].items(), reverse=True))
    path.write_bytes(data[:8] + json.dumps(header, separators=(",", ":")).encode().ljust(end - 8) + data[end:])


def write_real_headers(folder):
    """Sparse files of the real size, which read as zeros. Returns the arguments that load them."""
    for name, table, key in (
        ("model", "model-tensors.tsv.gz", "official_name"),
        ("upsampler", "upsampler-tensors.tsv", "name"),
    ):
        layout = {row[key]: _on_meta(row) for row in read_table(REAL / table)}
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
    """The same for LTX-2.5, in ComfyUI's folders and under the published names.

    The diffusion VAE is among them, but not in the result: it is found when it is wanted.
    """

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
        layout = layouts["model" if row["file"] == "transformer" else row["file"]]
        layout[row["official_name"]] = _on_meta(row)

    paths = {argument: folder / getattr(LTX_2_5, argument).name for argument in metadata}
    for argument, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_sparse(path, layouts[argument], metadata[argument])
    rows = read_table(REAL_25 / "diffusion-vae-tensors.tsv.gz")
    layout = {row["official_name"]: _on_meta(row) for row in rows}
    write_sparse(folder / LTX_2_5.diffusion_vae.name, layout, {"config": config("diffusion-vae"), **version})
    # The file's own tokenizer reads as zeros, and one beside it wins.
    character_tokenizer().save(str(paths["text_encoder"].with_name("tokenizer.json")))
    return paths


def write_published_header(path, file):
    """A sparse file with the tensors that a plan takes this file on the hub to have."""
    tensors = TensorFile(described(file), "lora").stored
    write_sparse(path, {name: torch.empty(t.shape, dtype=t.dtype, device="meta") for name, t in tensors.items()})
    return path


def _on_meta(row):
    return torch.empty([int(side) for side in row["shape"].split("x")], dtype=DTYPES[row["dtype"]], device="meta")


def write_demo_as_25(folder):
    """The demo model in LTX-2.5's five files, with a random Gemma 4. Returns their paths, by argument."""
    with safe_open(DEMO, "pt") as file:
        config = json.loads(file.metadata()["config"])
    config["transformer"] |= {"ff_bias": False, "use_keyframes_abs_pos_embedding": True}
    video_bias = re.compile(r"\.transformer_blocks\.\d+\.ff\..*bias")
    tensors = {name: tensor for name, tensor in load_file(DEMO).items() if not video_bias.search(name)}
    tensors["model.diffusion_model.keyframes_abs_pos_embedding"] = formula("marker", (1, 128), std=0.01)

    gemma_config = json.loads((REAL_25 / "gemma-config.json").read_text())
    text_config = gemma_config["text_config"]
    text_config |= {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "head_dim": 16, "global_head_dim": 32}
    text_config |= {"num_hidden_layers": 6, "layer_types": text_config["layer_types"][:6]}
    text_config |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    gemma = {
        f"model.{name}": formula(name, like.shape, mean=like.ndim == 1, std=0.1)
        for name, like in build_skeleton("gemma", text_config).state_dict().items()
    }
    tokenizer = (DEMO.parent / "gemma" / "tokenizer.json").read_bytes()
    gemma["tokenizer_json"] = torch.tensor(list(tokenizer), dtype=torch.uint8)

    paths = {"upsampler": DEMO.with_name("upsampler.safetensors")}
    for argument, prefixes, more, metadata in [
        ("model", "model.", {}, {"config": {"transformer": config["transformer"]}}),
        ("video_vae", "vae.", {}, {"config": {"vae": config["vae"]}}),
        ("audio_vae", ("audio_vae.", "vocoder."), {}, {"config": {k: config[k] for k in ("audio_vae", "vocoder")}}),
        ("text_encoder", "text_embedding_projection.", gemma, {"gemma_config": gemma_config}),
    ]:
        part = {name.removeprefix("vae."): tensor for name, tensor in tensors.items() if name.startswith(prefixes)}
        paths[argument] = folder / f"{argument}.safetensors"
        metadata = {key: json.dumps(value) for key, value in metadata.items()} | {"model_version": "2.5.0"}
        save_file(part | more, paths[argument], metadata)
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


def checkpoint_of(model, text_encoder=None, upsampler=None, loras=(), planning=False, **options):
    return Checkpoint(Options(model, text_encoder, upsampler, lora=tuple(loras), **options), planning)
