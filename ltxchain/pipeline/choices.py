"""What was chosen for a render, where the user left it open. The work folder keeps it, and every process follows it.

Each of these changes the frames, if only by rounding, so a resumed render must not choose again.
"""

from dataclasses import dataclass

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import warn
from ltxchain.media.quoting import quote
from ltxchain.memory.precision import PRECISIONS, Precision
from ltxchain.options import CHOICES
from ltxchain.pipeline.kernel_choice import KernelChoice
from ltxchain.placement.memory_plan import PieceSizes
from ltxchain.render.store import Store
from ltxchain.track.windows import Geometry


@dataclass(frozen=True)
class Choices:
    precision: str
    pieces: PieceSizes
    kernels: KernelChoice


def kept_from(earlier: Choices | None) -> tuple[Precision | None, PieceSizes | None]:
    """What the planner keeps to."""
    return (PRECISIONS[earlier.precision], earlier.pieces) if earlier else (None, None)


def subject_of(checkpoint: Checkpoint, geometry: Geometry) -> str:
    """What choices are made for. It is known from the headers, before any download."""
    return content_hash(*checkpoint.identity, geometry.canvas, geometry.stages)


def record_choices(store: Store, subject: str, choices: Choices) -> None:
    record = {
        "precision": choices.precision,
        "piece_tokens": choices.pieces.feed_forward_tokens,
        "piece_bytes": choices.pieces.codec_bytes,
        **choices.kernels.to_record(),
    }
    store.update_manifest(choices=store.manifest().choices | {subject: record})


def recorded_choices(store: Store, subject: str) -> Choices | None:
    match store.manifest().choices.get(subject):
        case None:
            return None
        case {"precision": precision, "piece_tokens": int() | None as tokens, "piece_bytes": int(size)} as record:
            if precision in CHOICES["precision"][1:] and (kernels := KernelChoice.from_record(dict(record))):
                return Choices(precision, PieceSizes(tokens, size), kernels)
    warn(f"The choices recorded in {quote(store.folder)} are damaged, so they are made again.")
    return None
