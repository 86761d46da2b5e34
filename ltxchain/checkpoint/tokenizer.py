"""Gemma's tokenizer, from each form that it is shipped in. Bytes that are not one raise ValueError."""

from collections.abc import Callable
from dataclasses import dataclass

import tokenizers

from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.errors import InputError

_LONGEST_PROMPT = 1_000_000  # characters; past this, counting the tokens would itself take long


@dataclass(frozen=True)
class Tokenizer:
    bos: int
    encode: Callable[[str], list[int]]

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
        return cls(bos, lambda text: tokenizer.encode(text, add_special_tokens=False).ids)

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
        return cls(bos, processor.encode)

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
