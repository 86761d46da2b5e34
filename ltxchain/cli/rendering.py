"""What `generate` and `render` share: rendering requests, and saying how each ended."""

from collections.abc import Sequence
from pathlib import Path

from ltxchain.api import render_once
from ltxchain.base.errors import LtxchainError
from ltxchain.base.quoting import one_line
from ltxchain.cli import tables, terminal
from ltxchain.destinations import ready_to_render
from ltxchain.media.sheet import check_sheet_path
from ltxchain.options import Options
from ltxchain.request import Request


def render_and_report(
    requests: Sequence[Request], options: Options, sheets: Sequence[Path], json: bool, quiet: bool
) -> None:
    sheets = [check_sheet_path(sheet) for sheet in sheets]
    requests = ready_to_render(requests, [("sheet", sheet) for sheet in sheets])
    with terminal.interruptible():
        outcomes = render_once(requests, options, progress=not quiet)
    if not terminal.is_first_process():
        return
    if len(outcomes) == 1 and isinstance(outcomes[0], LtxchainError):
        raise outcomes[0]

    results = [
        {"path": str(request.output), "error": str(outcome)}
        if isinstance(outcome, LtxchainError)
        else outcome.to_dict()
        for request, outcome in zip(requests, outcomes, strict=True)
    ]
    try:
        if json:
            terminal.print_json(results if len(results) > 1 else results[0])
        elif not quiet:
            for outcome in outcomes:
                if not isinstance(outcome, LtxchainError):
                    terminal.tell(tables.video_summary(outcome))
    finally:  # the sheets do not depend on anyone reading that
        for outcome, sheet in zip(outcomes, sheets, strict=False):
            if not isinstance(outcome, LtxchainError):
                outcome.sheet(sheet)
    if failed := [one_line(result["path"]) for result in results if "error" in result]:
        raise LtxchainError(f"{len(failed)} of {len(results)} scripts failed: {', '.join(failed)}.")
