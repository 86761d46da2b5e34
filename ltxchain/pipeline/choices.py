"""What was chosen for a render, where the user left it open. The work folder keeps it, and every process follows it.

Each of these changes the frames, if only by rounding, so a resumed render must not choose again.
"""

from dataclasses import dataclass

from ltxchain.base.errors import warn
from ltxchain.base.quoting import quote
from ltxchain.options import OPTIONS
from ltxchain.placement.memory_plan import PortionSizes
from ltxchain.tuning.kernel_choice import KernelChoice
from ltxchain.work.store import Store


@dataclass(frozen=True)
class Choices:
    precision: str
    portions: PortionSizes
    kernels: KernelChoice


def record_choices(store: Store, subject: str, asked: str, choices: Choices) -> None:
    """`asked` is the option `precision`. One that was asked for is recorded apart, so it never becomes the default."""
    record = {
        "precision": choices.precision,
        "piece_tokens": choices.portions.feed_forward_tokens,
        "piece_bytes": choices.portions.codec_bytes,
        "asked": asked,
        **choices.kernels.to_record(),
    }
    name = subject if asked == "auto" else f"{subject} in {asked}"
    store.update_manifest(choices=store.manifest().choices | {name: record})


def recorded_choices(store: Store, subject: str, asked: str) -> Choices | None:
    records = store.manifest().choices
    match records.get(f"{subject} in {asked}") or records.get(subject):
        case None:
            return None
        # Formats 1 and 2 do not say what was asked for. `auto` chooses nf4 again wherever it chose it before.
        case {"precision": "nf4"} as record if asked == "auto" and "asked" not in record:
            return None
        case {"precision": precision, "piece_tokens": int() | None as tokens, "piece_bytes": int(size)} as record:
            if precision in OPTIONS["precision"].choices[1:] and (kernels := KernelChoice.from_record(dict(record))):
                return Choices(precision, PortionSizes(tokens, size), kernels) if asked in ("auto", precision) else None
    warn(f"The choices recorded in {quote(store.folder)} are damaged, so they are made again.")
    return None
