"""Model files of any size with random weights, written in seconds.

In a file, tensors of one distribution are overlapping windows on one pool of values. So the 71 GB of the
real model take 5 GB of disk, while ltxchain loads, pins and uploads every tensor by itself, as ever.
"""

import copy
import json
import math
import zlib
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import Tensor

from benchmarks.harness.shapes import Shape
from ltxchain.base.hashing import as_bytes
from ltxchain.checkpoint import configs
from ltxchain.checkpoint.modules import build
from ltxchain.checkpoint.names import official_name

_WORDS = ["<pad>", "<bos>", *(f"word{number}" for number in range(62))]
PROMPT = " ".join(_WORDS[2 + number * number % 62] for number in range(149))  # with BOS, 150 tokens

_PERIOD = 1_000_003  # values before a pool repeats: a prime, so that no two rows of a matrix are the same
_STARTS, _ALIGNMENT = 4096, 256  # where in its pool a tensor may start, and how many values apart


def write_model(shape: Shape, folder: Path, headers_only: bool = False) -> Path:
    """The checkpoint's path. It names its upsampler and its Gemma, which are written beside it."""
    model, upsampler, gemma = shape.model_config(), shape.upsampler_config(), shape.gemma_config()
    components = {name: getattr(configs, name)(model) for name in ("transformer", "vae", "audio_vae", "vocoder")}
    components["connectors"] = configs.connectors(model, shape.gemma_layers + 1)
    companions = {"upsampler": "upsampler.safetensors", "text_encoder": "gemma"}
    (folder / "gemma").mkdir(parents=True, exist_ok=True)
    (folder / "gemma/config.json").write_text(json.dumps(gemma))
    _tokenizer().save(str(folder / "gemma/tokenizer.json"))
    for name, held, metadata in (
        ("gemma/model", {"gemma": gemma}, {}),
        ("upsampler", {"upsampler": configs.upsampler(upsampler)}, {"config": json.dumps(upsampler)}),
        ("model", components, {"config": json.dumps(model), "model_version": "2.3.0", **companions}),
    ):
        _write(folder / f"{name}.safetensors", _layout(held), metadata, headers_only)
    return folder / "model.safetensors"


def _layout(components: dict[str, configs.Config]) -> dict[str, Tensor]:
    with torch.device("meta"):
        return {
            official_name(component, name): tensor
            for component, config in components.items()
            for name, tensor in build(component, copy.deepcopy(config)).state_dict().items()
        }


def _distribution(name: str, like: Tensor) -> tuple[float, float]:
    """A mean and a deviation that keep activations near 1."""
    if like.ndim < 2:
        return (1.0, 2**-4) if name.endswith(("weight", "std-of-means")) else (0.0, 2**-6)
    # Full-scale noise would take H.264 many times as long as any real picture.
    gain = 2**-4 if name == "vae.decoder.conv_out.conv.weight" else 1
    return 0.0, gain * 2.0 ** -round(math.log2(like[0].numel()) / 2)


def _write(path: Path, layout: dict[str, Tensor], metadata: dict[str, str], headers_only: bool) -> None:
    pools: dict[tuple[float, float], dict[str, Tensor]] = {}
    for name, like in layout.items():
        pools.setdefault(_distribution(name, like), {})[name] = like
    header: dict[str, object] = {"__metadata__": metadata}
    lengths, end = {}, 0  # `end` is in values, of two bytes each
    for distribution, members in pools.items():
        for name, like in members.items():
            start = end + zlib.crc32(name.encode()) % _STARTS * _ALIGNMENT
            span = [2 * start, 2 * (start + like.numel())]
            header[name] = {"dtype": "BF16", "shape": list(like.shape), "data_offsets": span}
        lengths[distribution] = max(like.numel() for like in members.values()) + _STARTS * _ALIGNMENT
        lengths[distribution] += -lengths[distribution] % _ALIGNMENT
        end += lengths[distribution]

    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % 64)
    normal = torch.randn(_PERIOD, generator=torch.Generator().manual_seed(0))
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + 2 * end)
        for (mean, deviation), count in () if headers_only else lengths.items():
            values = (mean + deviation * normal).bfloat16()
            file.writelines(as_bytes(values[: count - start]) for start in range(0, count, _PERIOD))
    partial.replace(path)


def _tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(_WORDS)}, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1)])
    return tokenizer
