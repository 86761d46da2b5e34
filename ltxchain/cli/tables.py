"""Results, for people to read."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ltxchain.base.quoting import one_line
from ltxchain.memory.budget import format_bytes

if TYPE_CHECKING:
    from ltxchain.output.result import Video
    from ltxchain.pipeline.plan import Plan, PlannedShot
    from ltxchain.pipeline.takes import Takes

_COUNTS: tuple[Literal["new", "reused"], ...] = "new", "reused"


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
        f"  {', '.join(f'{name} {clock(spent)}' for name, spent in seconds.items())}{kept}"
    )


def takes_summary(takes: "Takes") -> str:
    lines = []
    for shot, sheet in takes.sheets.items():
        rows = [(f"seed = {seed}", one_line(str(video.path))) for seed, video in takes.of_shot(shot).items()]
        lines += [table(rows), f"Compare them in {one_line(str(sheet))}, and give shot {shot} the seed of the best."]
    return "\n".join(lines)


def jobs_table(jobs: Sequence[Mapping[str, Any]]) -> str:
    def detail(job: Mapping[str, Any]) -> str:
        if job["status"] == "queued":
            return "next" if job["place"] == 1 else f"number {job['place']}"
        if job["status"] == "running" and (step := job["progress"]):
            return f"{step['label']} {step['detail']}".strip() + f": {step['done'] / (step['total'] or 1):.0%}"
        if job["status"] == "completed" and not job["collected"]:
            return "not collected"
        return job["error"]["message"] if job["status"] == "failed" else ""

    def row(job: Mapping[str, Any]) -> list[str]:
        sent = _date(job["created_at"])
        return [one_line(text) for text in (job["id"], sent, job["label"][-40:], job["status"], detail(job))]

    return table([("Job", "Sent", "Of", "Status", ""), *map(row, jobs)]) if jobs else "There are no jobs."


def work_table(folders: Sequence[Mapping[str, Any]]) -> str:
    if not folders:
        return "There are no work folders."
    rows = [(one_line(row["name"]), format_bytes(row["bytes"]), _date(row["modified_at"])) for row in folders]
    total = "In all", format_bytes(sum(row["bytes"] for row in folders)), ""
    return table([("Work folder", "Size", "Last used"), *rows, total])


def _date(seconds: float) -> str:
    return time.strftime("%b %d %H:%M", time.localtime(seconds))


def batch_summary(scripts: Sequence[str], plans: "Sequence[Plan]") -> str:
    from ltxchain.base.display import clock

    def row(name: str, some: "Sequence[Plan]") -> tuple[str, ...]:
        times = [plan.expected_seconds for plan in some]
        return (
            one_line(name),
            f"{sum(plan.frames / plan.fps for plan in some):.2f} s",
            *(str(sum(shot[kind] for plan in some for shot in plan.shots)) for kind in _COUNTS),
            "unknown" if None in times else f"at least {clock(sum(filter(None, times)))}",
            "yes" if all(plan.fits for plan in some) else "no",
        )

    rows = [row(script, [plan]) for script, plan in zip(scripts, plans, strict=True)]
    return table([("Script", "Length", "New", "Reused", "Time", "Fits"), *rows, row("In all", plans)])


def _shot_label(shot: "PlannedShot") -> str:
    return f"{shot['shot']} {one_line(shot['name'] or '')}"


def _shots_table(plan: "Plan") -> str:
    rows = [
        (
            _shot_label(shot),
            f"{shot['start'] / plan.fps:.2f}-{shot['end'] / plan.fps:.2f} s",
            *map(str, (shot["seed"], shot["state"], shot["new"], shot["reused"])),
            shot["why"],
        )
        for shot in plan.shots
        if shot["new"] or shot["reused"]
    ]
    return table([("Shot", "Time", "Seed", "State", "New", "Reused", "Why"), *rows]) if rows else ""


def _cast_table(plan: "Plan") -> str:
    """Empty for a film that has no cast."""
    rows = [
        (
            _shot_label(shot),
            one_line(", ".join(shot["cast"])),
            "yes" if shot["sheet"] else "",
            one_line(shot["speaker"] or ""),
            one_line(", ".join(shot["loras"])),
        )
        for shot in plan.shots
        if shot["cast"] or shot["sheet"] or shot["speaker"]
    ]
    return table([("Shot", "Cast", "Sheet", "Voice", "LoRAs"), *rows]) if rows else ""


def _heading(plan: "Plan") -> str:
    size = f"{plan.width}x{plan.height}"
    if plan.upscale > 1:
        size += f", upscaled from {plan.width // plan.upscale}x{plan.height // plan.upscale}"
    unusual = [f"the {plan.recipe} recipe"] if plan.recipe != "distilled" else []
    if plan.decoder != "conv":
        unusual.append(f"the {plan.decoder} decoder")
    heading = f"{plan.frames} frames ({plan.frames / plan.fps:.2f} s) at {size}, in {plan.precision}"
    return f"{heading}, with {' and '.join(unusual)}" if unusual else heading


def plan_summary(plan: "Plan", by_shot: bool = False) -> str:
    from ltxchain.base.display import clock

    in_order = sorted(plan.chunks, key=lambda chunk: (chunk["retake"], chunk["start"]))
    chunks = [f"{chunk['start']}-{chunk['end']}{' (retake)' * chunk['retake']}" for chunk in in_order]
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
    unmeasured = "unknown until `ltxchain doctor` has measured the machine"
    disk = {"to download": plan.download_bytes, "for converted weights": plan.cache_bytes}
    totals = [
        ("Chunks", f"{len(chunks)}, of frames {', '.join(listed)}" if chunks else "none"),
        ("Device", format_bytes(plan.vram_bytes) + budget),
        ("RAM", f"{format_bytes(plan.ram_bytes)} of {format_bytes(plan.ram_budget_bytes)}"),
        ("Weights", ", ".join(f"{format_bytes(size)} {tier}" for tier, size in tiers.items() if size)),
        ("Disk", ", ".join(f"{size / 1e9:.3g} GB {use}" for use, size in disk.items() if size)),
        (
            "Time",
            unmeasured if plan.expected_seconds is None else f"at least {clock(plan.expected_seconds)}, and loading",
        ),
    ]
    paragraphs = [
        _heading(plan),
        _shots_table(plan) if by_shot else "",
        _cast_table(plan),
        table([("Phase", "Weights", "Peak", "Arithmetic"), *phases]),
        table([row for row in totals if row[1]]),
        *plan.notices,
        *plan.savings,
        "It fits." if plan.fits else f"It does not fit: {plan.problem}",
    ]
    return "\n\n".join(filter(None, paragraphs))
