"""Results, for people to read."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ltxchain.base.quoting import one_line
from ltxchain.memory.budget import format_bytes

if TYPE_CHECKING:
    from ltxchain.output.result import Video
    from ltxchain.pipeline.plan import Plan
    from ltxchain.pipeline.takes import Takes


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def video_summary(video: "Video") -> str:
    from ltxchain.base.display import clock

    seconds = Counter[str]()
    for phase in video.phases:
        seconds.update({phase["name"]: phase["seconds"]})
    reused = sum(chunk["reused"] for chunk in video.chunks)
    kept = f"; the work folder holds {format_bytes(video.work_bytes)}" if video.work_bytes else ""
    return (
        f"{one_line(str(video.path))}: {video.frames} frames ({video.frames / video.fps:.2f} s) at "
        f"{video.width}x{video.height}, {len(video.chunks)} chunk(s){f', {reused} reused' if reused else ''}\n"
        f"  {', '.join(f'{name} {clock(time)}' for name, time in seconds.items())}{kept}"
    )


def takes_summary(takes: "Takes") -> str:
    rows = [(f"seed = {seed}", one_line(str(video.path))) for seed, video in takes.videos.items()]
    return f"{table(rows)}\nCompare them in {one_line(str(takes.sheet))}, and give the shot the seed of the best."


def _shots_table(plan: "Plan") -> str:
    rows = [
        (
            f"{shot['shot']} {one_line(shot['name'] or '')}",
            f"{shot['start'] / plan.fps:.2f}-{shot['end'] / plan.fps:.2f} s",
            *map(str, (shot["seed"], shot["new"], shot["reused"])),
            shot["why"],
        )
        for shot in plan.shots
        if shot["new"] or shot["reused"]
    ]
    return table([("Shot", "Time", "Seed", "New", "Reused", "Why"), *rows])


def plan_summary(plan: "Plan", by_shot: bool = False) -> str:
    from ltxchain.base.display import clock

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
    disk = {"to download": plan.download_bytes, "for converted weights": plan.cache_bytes}
    totals = [
        ("Chunks", f"{len(chunks)}, of frames {', '.join(listed)}"),
        ("Device", format_bytes(plan.vram_bytes) + budget),
        ("RAM", f"{format_bytes(plan.ram_bytes)} of {format_bytes(plan.ram_budget_bytes)}"),
        ("Weights", ", ".join(f"{format_bytes(size)} {tier}" for tier, size in tiers.items() if size)),
        ("Disk", ", ".join(f"{size / 1e9:.3g} GB {use}" for use, size in disk.items() if size)),
        ("Time", time if plan.expected_seconds is None else f"at least {clock(plan.expected_seconds)}, and loading"),
    ]
    return "\n\n".join(
        [
            f"{plan.frames} frames ({plan.frames / plan.fps:.2f} s) at {plan.width}x{plan.height}, in {plan.precision}"
            + ", guided" * (plan.recipe == "guided"),
            *[_shots_table(plan)] * by_shot,
            table([("Phase", "Weights", "Peak", "Arithmetic"), *phases]),
            table([row for row in totals if row[1]]),
            *plan.notices,
            *plan.savings,
            "It fits." if plan.fits else f"It does not fit: {plan.problem}",
        ]
    )
