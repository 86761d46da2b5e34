"""Where every weight is in every phase, and how large the pieces of work are."""

from dataclasses import dataclass

from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.memory.budget import MIB
from ltxchain.memory.precision import BF16, Precision
from ltxchain.memory.staging import Tier

GEMMA_TOKENS = 2 * TEXT_POSITIONS  # whose hidden states are on the device at once
CONNECTOR_PROMPTS = 8  # that pass through the connectors together
TEXT_PHASES = "gemma", "video_connector", "audio_connector"
CODEC_PHASES = "encode", "decode"
# Largest first. None is the whole window; 1 is a frame at a time.
FEED_FORWARD_TOKENS = None, 4096, 1
CODEC_BYTES = 128 * MIB, 32 * MIB, 4 * MIB, 1


@dataclass(frozen=True)
class Precisions:
    transformer: Precision
    text: Precision = BF16  # of Gemma's large layers

    def of(self, component: str) -> Precision:
        if component == "gemma" and self.text.layer:
            return self.text
        return self.transformer if component == "transformer" else self.transformer.unquantised


@dataclass(frozen=True)
class PieceSizes:
    """The most that a layer takes at once. Other sizes change a result by rounding."""

    feed_forward_tokens: int | None
    codec_bytes: int


@dataclass(frozen=True)
class PhasePlan:
    """Parts that are on the device together. The blocks of the first may be streamed."""

    parts: tuple[str, ...]
    blocks: int
    streamed: int
    weight_bytes: int
    working_bytes: int

    @property
    def peak_bytes(self) -> int:
        return self.weight_bytes + self.working_bytes


@dataclass(frozen=True)
class MemoryPlan:
    precisions: Precisions
    pieces: PieceSizes
    phases: dict[str, PhasePlan]
    resident: bool  # whether all but the text parts stay on the device between phases
    tiers: dict[str, list[Tier]]  # of each part's units
    vram_bytes: int
    ram_bytes: int
    host_bytes: dict[Tier, int]
    shortfall: str | None  # why it does not fit

    @property
    def precision(self) -> Precision:
        """The transformer's, which is the one that users name."""
        return self.precisions.transformer
