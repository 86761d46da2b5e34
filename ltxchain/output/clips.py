"""A folder for an editor: a numbered clip for each shot, the sound as WAV, and a timeline that holds both."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, groupby
from pathlib import Path
from typing import Any

from ltxchain.chain.pieces import Piece
from ltxchain.media.files import explaining_failure
from ltxchain.output import earlier_clips
from ltxchain.output.otio import SOUND, TIMELINE, timeline_text
from ltxchain.output.publishing import publish
from ltxchain.output.reel import Reel
from ltxchain.script.names import folded
from ltxchain.track.names import numbered_stems
from ltxchain.track.pinning import film_record, is_film_record, match_records
from ltxchain.track.track import Track
from ltxchain.work.films import Film, digest
from ltxchain.work.ledger import Ledger


@dataclass(frozen=True)
class ClipFolder:
    ledger: Ledger
    clips: dict[int, Path]  # to write, by shot
    record: dict[str, Any]  # every shot, with the stem of its clip
    is_whole: bool  # If not, the folder has other clips of the film, and its sound and timeline stay.

    @classmethod
    def laid_out(cls, folder: Path, film: Film, track: Track, suffix: str, shots: Sequence[int] | None) -> "ClipFolder":
        """Refuses whatever is in the way, and writes nothing."""
        ledger = Ledger(folder, film)
        earlier = ledger.notes.get("clips") or earlier_clips.take_over(ledger, track)
        written = {path.stem for path in ledger.files("clip") if path.name not in (SOUND, TIMELINE)}
        record = _with_stems(track, earlier, written)
        numbers = range(len(track.shots)) if shots is None else shots
        clips = {number: folder / (record["shots"][number]["stem"] + suffix.lower()) for number in numbers}
        laid_out = cls(ledger, clips, record, shots is None or written <= {path.stem for path in clips.values()})
        ledger.refuse_obstacles(laid_out.files, "clip", "clips")
        return laid_out

    @property
    def files(self) -> list[Path]:
        shared = (SOUND, TIMELINE) if self.is_whole else ()
        return [*self.clips.values(), *(self.ledger.folder / name for name in shared)]

    def write(
        self,
        reel: Reel,
        pieces: Sequence[Piece],
        tag: Callable[[Sequence[Piece], str], str | None],
        work: Path,
        spared: Collection[Path],
    ) -> None:
        """From decoded pieces. Clips that the new timeline does not list are removed, unless they are `spared`."""
        ledger = self.ledger
        folder = ledger.folder
        put = partial(publish, work=work, entry=(ledger, "clip"))
        with explaining_failure(folder):
            ledger.remember(clips=self.record)
        for shot, group in groupby(pieces, lambda piece: piece.shot):
            own = list(group)
            put(self.clips[shot], partial(reel.write, pieces=own, tags=tag(own, reel.identity(own))))
        if not self.is_whole:
            return
        put(folder / SOUND, partial(reel.write_sound, pieces=pieces))
        text = timeline_text(reel.track, {shot: path.name for shot, path in self.clips.items()}, folder.name)
        put(folder / TIMELINE, lambda file: file.write_text(text, encoding="utf-8"))
        with explaining_failure(folder):
            ledger.release(path for path in ledger.files("clip") - set(self.files) if path.resolve() not in spared)
            ledger.tidy()


def _with_stems(track: Track, earlier: object, written: set[str]) -> dict[str, Any]:
    """A clip keeps its name for as long as its shot exists, or an editor's project would go offline."""
    record = film_record(track)
    for shot in record["shots"]:
        shot["prompt"] = digest(shot["prompt"])
    stems: list[str | None] = [None] * len(track.shots)
    if is_film_record(earlier):
        matches = match_records(earlier, record, track)
        found = [None if index is None else str(earlier["shots"][index].get("stem")) for index in matches]
        stems = [stem if stem in written else None for stem in found]
    taken = set(map(folded, written))
    for shot, kept, usual in zip(record["shots"], stems, numbered_stems(track), strict=True):
        candidates = (usual if number == 1 else f"{usual}-{number}" for number in count(1))
        shot["stem"] = kept or next(stem for stem in candidates if folded(stem) not in taken)
        taken.add(folded(shot["stem"]))
    return record
