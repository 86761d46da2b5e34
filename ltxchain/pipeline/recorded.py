"""What a work folder remembers of a film, and pinning a script to that. Neither needs a model."""

from collections.abc import Callable
from typing import NamedTuple

from ltxchain.base.errors import InputError
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.request import PathLike, Request
from ltxchain.track import pinning
from ltxchain.track.pinning import FilmRecord, Pins
from ltxchain.track.track import Track
from ltxchain.work.film_record import finished_film, work_ledger
from ltxchain.work.films import Film


class Recorded(NamedTuple):
    record: FilmRecord | None  # of the film as it was last finished there
    candidates: int  # films that could be this one. With more than one, there is no record.


def recorded_film(request: Request) -> Recorded:
    """The request must name a work folder or an output."""
    assert request.work_folder is not None
    film = Film.of(request.track, request.output and absolute(request.output), is_asking=True)
    ledger = work_ledger(absolute(request.work_folder), film)
    return Recorded(finished_film(ledger), len(ledger.candidates))


Recall = Callable[[Request], Recorded]  # from a folder of this machine's, or of a server's


def pin_script(script: PathLike, output: object, work: object, recall: Recall = recorded_film) -> Pins:
    """Gives what was written."""
    track = Track.read(script)
    pins = pinning.pins_for(track, record_to_pin(Request.of(track, output, work=work), recall))
    pinning.write_pins(track, pins)
    return pins


def seeds_among(pins: Pins) -> dict[int, int]:
    """By the shot's number from 1."""
    return {shot + 1: pin["seed"] for shot, pin in pins.items() if "seed" in pin}


def record_to_pin(request: Request, recall: Recall = recorded_film) -> FilmRecord | None:
    """None only if the request has no work folder."""
    track, folder = request.track, request.work_folder
    if folder is None:
        return None
    record, candidates = recall(request)
    if candidates > 1:
        raise InputError(f"{candidates} films in {quote(folder)} could be this one. Name its output.", "output")
    if record is None:
        named = quote(track.script) if track.script else "this track"
        raise InputError(
            f"No finished film is recorded in {quote(folder)} for {named}. Name the folder and the output that the "
            "film was rendered with; or put the script back as it was then, and pin it with no work folder.",
            "work",
        )
    return record
