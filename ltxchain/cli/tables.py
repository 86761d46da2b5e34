"""Results, for people to read."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ltxchain.memory.budget import format_bytes

if TYPE_CHECKING:
    from ltxchain.pipeline.forecast import Plan
    from ltxchain.render.result import Video


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def video_summary(video: "Video") -> str:
    from ltxchain.progress import clock

    seconds = Counter[str]()
    for phase in video.phases:
        seconds.update({phase["name"]: phase["seconds"]})
    reused = sum(chunk["reused"] for chunk in video.chunks)
    return (
        f"{video.path}: {video.frames} frames ({video.frames / video.fps:.2f} s) at {video.width}x{video.height}, "
        f"{len(video.chunks)} chunk(s){f', {reused} reused' if reused else ''}\n"
        f"  {', '.join(f'{name} {clock(time)}' for name, time in seconds.items())}"
    )


def plan_summary(plan: "Plan") -> str:
    from ltxchain.progress import clock

    chunks = [f"{chunk['start']}-{chunk['end']}{' (retake)' * chunk['retake']}" for chunk in plan.chunks]
    listed = chunks if len(chunks) <= 6 else [*chunks[:4], "...", chunks[-1]]
    phases = [
        (
            phase["name"],
            f"{phase['streamed_blocks']} of {phase['blocks']} blocks streamed"
            if phase["streamed_blocks"]
            else phase["residency"],
            format_bytes(phase["vram_bytes"]),
            ""
            if phase["teraflops"] is None
            else f"{phase['teraflops']:,.{0 if phase['teraflops'] >= 100 else 3}f} TFLOP",
        )
        for phase in plan.phases
    ]
    budget = "" if plan.vram_budget_bytes is None else f" of {format_bytes(plan.vram_budget_bytes)}"
    tiers = {"pinned": plan.pinned_bytes, "pageable": plan.pageable_bytes, "mapped from disk": plan.mapped_bytes}
    time = "unknown until `ltxchain doctor` has measured the machine"
    totals = [
        ("Chunks", f"{len(chunks)}, of frames {', '.join(listed)}"),
        ("Device", format_bytes(plan.vram_bytes) + budget),
        ("RAM", f"{format_bytes(plan.ram_bytes)} of {format_bytes(plan.ram_budget_bytes)}"),
        ("Weights", ", ".join(f"{format_bytes(size)} {tier}" for tier, size in tiers.items() if size)),
        ("Time", time if plan.expected_seconds is None else f"at least {clock(plan.expected_seconds)}, and loading"),
    ]
    return "\n\n".join(
        [
            f"{plan.frames} frames ({plan.frames / plan.fps:.2f} s) at {plan.width}x{plan.height}, in {plan.precision}",
            table([("Phase", "Weights", "Peak", "Arithmetic"), *phases]),
            table(totals),
            "It fits." if plan.fits else f"It does not fit: {plan.problem}",
        ]
    )
