"""GGUF files: their header, their names for tensors, and their blocks, which the gguf package decodes.

That package's own reader makes an array of every token of Gemma's vocabulary, which takes seconds at each opening.
"""

import math
import os
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from ltxchain.checkpoint.formats.stored import Form, Stored

MAGIC = b"GGUF"
PLAIN_DTYPES = {0: torch.float32, 1: torch.float16, 24: torch.int8, 28: torch.float64, 30: torch.bfloat16}

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING = 8
_ARRAY = 9
_LONGEST_KEPT_ARRAY = 8  # shapes are kept, and vocabularies passed over
_REMEDY = "Get its Q8_0, Q6_K or Q4_K_M file."

_GEMMA_MODULES = {
    "token_embd": "embed_tokens",
    "output_norm": "norm",
    "blk": "layers",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "attn_norm": "input_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}
_ALREADY_OFFICIAL = re.compile(r"(model|text_embedding_projection|vae|audio_vae|vocoder)\.")


class UnsupportedError(Exception):
    """The file is whole, and the message says what it is."""


@dataclass(frozen=True)
class Blocks(Form):
    """`values` is a vector of bytes."""

    true_shape: tuple[int, ...]
    kind: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.true_shape

    def decode(self, start: int, stop: int, device: torch.device) -> Tensor:
        import gguf

        kind = gguf.GGMLQuantizationType(self.kind)
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        width = math.prod(self.shape[1:])
        # A converter may have reshaped the tensor, so that a row is not whole blocks.
        first, skipped = divmod(start * width, block_values)
        last = math.ceil(stop * width / block_values)
        blocks = self.values.span(first * block_bytes, last * block_bytes).read().numpy()
        rows = torch.from_numpy(gguf.dequantize(blocks, kind))[skipped : skipped + (stop - start) * width]
        return rows.view(-1, *self.shape[1:]).to(device)


@dataclass(frozen=True)
class GemmaNorm(Form):
    """Gemma 3 multiplies by one more than a norm's weight, and GGUF stores that sum."""

    def decode(self, start: int, stop: int, device: torch.device) -> Tensor:
        return self.values.float_rows(start, stop, device) - 1


@dataclass(frozen=True)
class Entry:
    name: str  # as in Lightricks' checkpoint, or in a Gemma that is one file
    shape: tuple[int, ...]
    kind: int
    offset: int
    is_gemma_norm: bool

    @property
    def stored_as(self) -> tuple[torch.dtype, tuple[int, ...]]:
        if self.kind in PLAIN_DTYPES:
            return PLAIN_DTYPES[self.kind], self.shape
        import gguf

        block_values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(self.kind)]
        return torch.uint8, (math.prod(self.shape) // block_values * block_bytes,)

    def form(self, values: Stored) -> Form | None:
        if self.kind not in PLAIN_DTYPES:
            return Blocks(values, self.shape, self.kind)
        return GemmaNorm(values) if self.is_gemma_norm else None


@dataclass(frozen=True)
class Header:
    metadata: dict[str, str]
    entries: list[Entry]
    data_start: int


def read_header(file: BinaryIO) -> Header:
    """Raises EOFError if the file ends within it."""
    reader = _Reader(file)
    tensor_count, keys = _read_keys(reader, _LONGEST_KEPT_ARRAY)
    listed = {}
    for _ in range(tensor_count):
        name = reader.string()
        sides = [reader.number("Q") for _ in range(reader.number("I"))]
        shape = tuple(keys.get(f"comfy.gguf.orig_shape.{name}") or reversed(sides))
        listed[name] = shape, reader.number("I"), reader.number("Q")

    architecture = keys.get("general.architecture")
    is_gemma = "token_embd.weight" in listed
    if is_gemma and architecture != "gemma3":
        raise UnsupportedError(
            f"is a GGUF of a {architecture!r:.40} model, which is not supported. For LTX-2.3 get a GGUF of Gemma 3 "
            "12B, and for LTX-2.5 Lightricks' gemma4-12b-with-proj safetensors file."
        )
    for kind in {kind for _, kind, _ in listed.values()} - PLAIN_DTYPES.keys():
        _check_decodable(kind)
    entries = [
        Entry(_gemma_name(name) if is_gemma else _official_name(name), *rest, is_gemma and name.endswith("norm.weight"))
        for name, rest in listed.items()
    ]
    metadata = {key: value for key, value in keys.items() if isinstance(value, str)}
    return Header(metadata, entries, file.tell() + -file.tell() % keys.get("general.alignment", 32))


def read_arrays(path: Path, keys: Sequence[str]) -> list[list[Any]]:
    """Long arrays too, such as a vocabulary, of a file that has been opened. A missing key is a KeyError."""
    with path.open("rb") as file:
        _, found = _read_keys(_Reader(file), math.inf)
    return [found[key] for key in keys]


def _read_keys(reader: "_Reader", longest_array: float) -> tuple[int, dict[str, Any]]:
    """With the number of tensors, which comes before them."""
    reader.take(len(MAGIC))
    version = reader.number("I")
    if version not in (2, 3):
        raise UnsupportedError(
            f"is a GGUF of version {version}, or a big-endian one, which is not supported. {_REMEDY}"
        )
    tensor_count = reader.number("Q")
    key_count = reader.number("Q")
    return tensor_count, {reader.string(): reader.value(reader.number("I"), longest_array) for _ in range(key_count)}


def _check_decodable(number: int) -> None:
    import gguf
    import numpy as np

    try:
        kind = gguf.GGMLQuantizationType(number)
        gguf.dequantize(np.zeros(gguf.GGML_QUANT_SIZES[kind][1], np.uint8), kind)
    except (ValueError, NotImplementedError) as error:
        name = next((kind.name for kind in gguf.GGMLQuantizationType if kind == number), number)
        raise UnsupportedError(
            f"has tensors of GGUF type {name}, which the gguf package cannot decode. {_REMEDY}"
        ) from error


def _gemma_name(name: str) -> str:
    if name == "output.weight":
        return "lm_head.weight"
    return ".".join(["model", *(_GEMMA_MODULES.get(word, word) for word in name.split("."))])


def _official_name(name: str) -> str:
    return name if _ALREADY_OFFICIAL.match(name) else "model.diffusion_model." + name.removeprefix("diffusion_model.")


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._left = os.fstat(file.fileno()).st_size - file.tell()

    def take(self, count: int) -> bytes:
        self._left -= count
        if self._left < 0:
            raise EOFError
        return self._file.read(count)

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def string(self) -> str:
        return self.take(self.number("Q")).decode(errors="replace")

    def value(self, kind: int, longest_array: float = 0) -> Any:
        """None for a longer array."""
        if kind != _ARRAY:
            return self.string() if kind == _STRING else self.number(_NUMBERS[kind])
        kind = self.number("I")
        count = self.number("Q")
        if count <= longest_array:
            return [self.value(kind) for _ in range(count)]
        if kind in _NUMBERS:
            self.take(count * struct.calcsize(_NUMBERS[kind]))
        else:
            for _ in range(count):
                self.value(kind)
        return None
