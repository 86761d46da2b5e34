"""What `generate` and `render` share: rendering requests, and saying how each ended."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ltxchain.base.errors import LtxchainError
from ltxchain.base.quoting import one_line
from ltxchain.cli import tables, terminal
from ltxchain.cli.venue import Venue
from ltxchain.destinations import ready_to_render
from ltxchain.media.sheet import check_sheet_path
from ltxchain.request import Request


def render_and_report(
    venue: Venue, requests: Sequence[Request], sheets: Sequence[Path], json: bool, quiet: bool, is_last: bool = True
) -> None:
    """`is_last` says that the pipeline will render nothing after these."""
    sheets = [check_sheet_path(sheet) for sheet in sheets]
    on_this_machine = [replace(request, work=None) for request in requests] if venue.server else requests
    located = ready_to_render(on_this_machine, [("sheet", sheet) for sheet in sheets])
    once = is_last and len(requests) == 1 and not requests[0].preview
    outcomes = venue.pipeline_for([request.track for request in requests], once).run(requests, progress=not quiet)
    if not terminal.is_first_process():
        return
    if len(outcomes) == 1 and isinstance(outcomes[0], LtxchainError):
        raise outcomes[0]

    results = [
        {"path": str(request.output), "error": str(outcome)}
        if isinstance(outcome, LtxchainError)
        else outcome.to_dict()
        for request, outcome in zip(located, outcomes, strict=True)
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
