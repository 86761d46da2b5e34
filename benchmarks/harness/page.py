"""The GPU run's results as one Markdown page."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

NOT_MEASURED = "not measured"
_LOG_LINES = 40  # that are shown of a step that did not pass
_PROVENANCE = "hardware", "versions", "commit"
# What is measured, its target, and its path: the step's name, then the keys in that step's JSON.
_HEADLINES = (
    ("Pinned onload, over one large pinned copy's rate", "at least 0.9", "transfer.onload.share_of_large_copy"),
    ("A streamed step over a resident one", "at most 1.05", "transfer.residency.streamed_over_resident"),
    ("A bf16 step over its floor", "at most 1.35", "step.bf16.best_over_floor"),
    ("An int8 step over its floor", "at most 1.35", "step.int8.best_over_floor"),
    ("An fp8 step over its floor", "at most 1.35", "step.fp8.best_over_floor"),
    ("The chain's speed-up over diffusers in 16 GiB, bf16", "at least 1.5", "chain.speedup"),
    ("The same, with ours in int8", "at least 2.2", "chain.int8.speedup"),
    ("The same, with ours in fp8", "at least 2.2", "chain.fp8.speedup"),
    ("Seconds for the whole model in int8, first start", "", "full_size.first_start.seconds"),
    ("Seconds for the whole model in int8, a later start", "", "full_size.later_start.seconds"),
    ("Its peak RSS, without mapped files, over the forecast", "at most 1", "full_size.rss_over_forecast"),
    ("Seconds of 768x512 video for each second of waiting, bf16", "above 1", "realtime.bf16.0.times_real_time"),
)


def write_page(folder: Path, endings: Mapping[str, Mapping[str, Any]]) -> Path:
    """From each step's `outcome` and `seconds`, and the JSON and the log that it left in `folder`."""
    files = {name: folder / f"{name}.json" for name in endings}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    figures = dict(_flattened(results))
    first: dict[str, Any] = next(iter(results.values()), {})
    page = ["# ltxchain on a GPU", ""]
    if any(result["rehearsal"] for result in results.values()):
        page += ["**This is a rehearsal at a tiny size. Its figures mean nothing.**", ""]
    page += _verbatim(list(figure_lines({key: first.get(key) for key in _PROVENANCE})))
    page += ["| Measure | Target | Figure |", "|---|---|---|"]
    page += [f"| {what} | {target} | {_shown(figures.get(path, NOT_MEASURED))} |" for what, target, path in _HEADLINES]
    page += ["", "| Step | Outcome | Seconds |", "|---|---|---|"]
    page += [f"| {name} | {ending['outcome']} | {ending['seconds']} |" for name, ending in endings.items()]
    page += [""]
    for name, ending in endings.items():
        lines = list(figure_lines({k: v for k, v in results.get(name, {}).items() if k not in _PROVENANCE}))
        log = folder / f"{name}.log"
        if log.exists() and (name not in results or ending["outcome"] != "passed"):
            lines += log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
        if lines:
            page += [f"## {name}", "", *_verbatim(lines)]
    path = folder / "page.md"
    path.write_text("\n".join(page), encoding="utf-8")
    return path


def figure_lines(result: object) -> Iterator[str]:
    """A line for each figure, under its path in the JSON."""
    for path, value in _flattened(result):
        yield f"{path:<48} {_shown(value)}"


def _flattened(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "samples":
                yield from _flattened(inner, f"{path}.{key}" if path else str(key))
    elif value is not None:
        yield path, value


def _shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _verbatim(lines: list[str]) -> list[str]:
    """An indented block, which no text in a log can end early."""
    return [*(f"    {part}" for line in lines for part in line.splitlines()), ""]
