"""Gemma's tokenizer, from each form that it is shipped in. Bytes that are not one raise ValueError."""

import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tokenizers

from ltxchain.base.errors import InputError
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.formats import gguf_file

_LONGEST_PROMPT = 1_000_000  # characters; past this, counting the tokens would itself take long
_GGUF_KEYS = "tokenizer.ggml.tokens", "tokenizer.ggml.scores", "tokenizer.ggml.token_type"
# GGUF numbers the kinds of piece as SentencePiece does.
_UNKNOWN = 2
_BYTE = 6


@dataclass(frozen=True)
class Tokenizer:
    bos: int
    encode: Callable[[str], list[int]]
    digest: str  # of the bytes that it was made from

    @classmethod
    def from_json(cls, content: bytes) -> "Tokenizer":
        try:
            tokenizer = tokenizers.Tokenizer.from_buffer(content)
        except Exception as error:  # the library raises nothing narrower
            raise ValueError("has no readable tokenizer.json") from error
        if (bos := tokenizer.token_to_id("<bos>")) is None:
            raise ValueError("has a tokenizer with no <bos> token")
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return cls(bos, lambda text: tokenizer.encode(text, add_special_tokens=False).ids, _digest(content))

    @classmethod
    def from_sentencepiece(cls, content: bytes) -> "Tokenizer":
        from sentencepiece import SentencePieceProcessor

        processor = SentencePieceProcessor()
        try:
            processor.load_from_serialized_proto(content)
        except RuntimeError as error:
            raise ValueError("has no readable SentencePiece tokenizer") from error
        if processor.id_to_piece(bos := processor.piece_to_id("<bos>")) != "<bos>":
            raise ValueError("has a tokenizer with no <bos> token")
        return cls(bos, processor.encode, _digest(content))

    @classmethod
    def from_gguf(cls, path: Path) -> "Tokenizer":
        try:
            pieces, scores, kinds = gguf_file.read_arrays(path, _GGUF_KEYS)
        except KeyError as error:
            raise ValueError(f"has no {error.args[0]}") from error
        return cls.from_sentencepiece(_sentencepiece_model(pieces, scores, kinds))

    def tokenize(self, prompt: str) -> list[int]:
        """BOS and the stripped text, with no chat template."""
        if len(prompt) > _LONGEST_PROMPT:
            length = f"{len(prompt):,} characters"
        else:
            tokens = [self.bos, *self.encode(prompt.strip())]
            if len(tokens) <= TEXT_POSITIONS:
                return tokens
            length = f"{len(tokens):,} tokens"
        raise InputError(
            f"The prompt {prompt[:40]!r}... has {length}, and the model takes {TEXT_POSITIONS:,} tokens. Shorten it.",
            "prompt",
        )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _sentencepiece_model(pieces: list[str], scores: list[float], kinds: list[int]) -> bytes:
    """The protocol buffer that GGUF's lists were taken from, with Gemma's settings, which they leave out.

    transformers 5.17 converts them too, but to a unigram model, which gives other tokens.
    """
    model = bytearray()
    for piece, score, kind in zip(pieces, scores, kinds, strict=True):
        # The converter writes a run of spaces as it is, and counts <unk> among the control pieces.
        text = _field(1, piece.replace(" ", "\u2581").encode())
        model += _field(1, text + _field(2, float(score)) + _field(3, _UNKNOWN if piece == "<unk>" else kind))
    byte_pair_encoding = _field(3, 2)
    falls_back_to_bytes = _field(35, int(_BYTE in kinds))
    adds_no_leading_space = _field(3, 0)
    keeps_repeated_spaces = _field(4, 0)
    training = _field(2, byte_pair_encoding + falls_back_to_bytes)
    normalising = _field(3, adds_no_leading_space + keeps_repeated_spaces)
    return bytes(model) + training + normalising


def _field(number: int, value: bytes | float | int) -> bytes:
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 5) + struct.pack("<f", value)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
