"""Where every weight is in every phase, and how large the portions of work are."""

from dataclasses import dataclass, replace

from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.kernels.precision import BF16, Precision
from ltxchain.memory.budget import MIB
from ltxchain.memory.staging import Tier
from ltxchain.placement.parts import PARTS

GEMMA_TOKENS = 2 * TEXT_POSITIONS  # whose hidden states are on the device at once
CONNECTOR_PROMPTS = 8  # that pass through the connectors together
TEXT_PHASES = "gemma", "video_connector", "audio_connector"
DENOISE_PHASES = "first_stage", "second_stage", "denoise"  # A track's last stage is always "denoise".
CODEC_PHASES = "encode", "preview", "decode"  # Previews have a phase of their own if their decoder is another.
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
class PortionSizes:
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
    portions: PortionSizes
    phases: dict[str, PhasePlan]
    resident: bool  # whether all but the text parts stay on the device between phases
    tiers: dict[str, list[Tier]]  # of each part's units
    vram_bytes: int
    ram_bytes: int
    host_bytes: dict[Tier, int]
    shortfall: str | None  # why it does not fit
    branches: Branches = ()  # that any window has

    @property
    def precision(self) -> Precision:
        """The transformer's, which is the one that users name."""
        return self.precisions.transformer

    @property
    def reported_phases(self) -> dict[str, PhasePlan]:
        """As users see them: the text's phases as one, and the stages as one, each at its worst."""
        groups: dict[str, list[PhasePlan]] = {}
        for name, phase in self.phases.items():
            groups.setdefault(reported_name(name), []).append(phase)
        reported = {name: max(group, key=lambda phase: phase.peak_bytes) for name, group in groups.items()}
        most_streamed = max(phase.streamed for phase in groups["denoise"])
        return reported | {"denoise": replace(reported["denoise"], streamed=most_streamed)}

    def stage_phase(self, stage: int) -> str:
        """The name of the phase in which that stage, counted from 0, is denoised."""
        return DENOISE_PHASES[stage] if DENOISE_PHASES[stage] in self.phases else "denoise"

    def decode_phase(self, component: str) -> str:
        """The name of the phase in which that component decodes."""
        is_previews = "preview" in self.phases and PARTS[self.phases["preview"].parts[0]].component == component
        return "preview" if is_previews else "decode"


def reported_name(phase: str) -> str:
    if phase in TEXT_PHASES:
        return "text"
    if phase in DENOISE_PHASES:
        return "denoise"
    return "decode" if phase == "preview" else phase
