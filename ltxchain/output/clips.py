"""A folder for an editor: a numbered clip for each shot, the sound as WAV, a timeline, and any subtitles.

A server's client fills one too, so this imports no torch.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.files import explaining_failure
from ltxchain.media.subtitles import srt_text
from ltxchain.output import earlier_clips
from ltxchain.output.otio import SOUND, TIMELINE, timeline_text
from ltxchain.output.publishing import publish
from ltxchain.output.subtitles import cues_of
from ltxchain.script.names import folded
from ltxchain.track.names import numbered_stems
from ltxchain.track.pinning import film_record, is_film_record, match_records
from ltxchain.track.track import Track
from ltxchain.work.films import Film, digest
from ltxchain.work.ledger import Ledger

SUBTITLES = "subtitles.srt"


@dataclass(frozen=True)
class ClipFolder:
    ledger: Ledger
    clips: dict[int, Path]  # to write, by shot
    record: dict[str, Any]  # every shot, with the stem of its clip
    is_whole: bool  # If not, the folder has other clips of the film, and the files of the whole film stay.
    has_subtitles: bool
    are_drafts: bool

    @classmethod
    def laid_out(
        cls, folder: Path, film: Film, track: Track, suffix: str, shots: Sequence[int] | None, draft: bool
    ) -> "ClipFolder":
        """Refuses whatever is in the way, and writes nothing."""
        ledger = Ledger(folder, film)
        earlier = ledger.notes.get("clips") or earlier_clips.take_over(ledger, track)
        written = {path.stem for path in ledger.files("clip") if path.name not in (SOUND, TIMELINE, SUBTITLES)}
        if draft and not ledger.notes.get("are_drafts") and any(path.exists() for path in ledger.files("clip")):
            raise InputError(
                f"clips {quote(folder)} holds finished clips, which drafts would replace; name another", "clips"
            )
        record = _with_stems(track, earlier, written)
        numbers = range(len(track.shots)) if shots is None else shots
        clips = {number: folder / (record["shots"][number]["stem"] + suffix.lower()) for number in numbers}
        is_whole = shots is None or written <= {path.stem for path in clips.values()}
        laid_out = cls(ledger, clips, record, is_whole, track.subtitles is not None, draft)
        ledger.refuse_obstacles(laid_out.files, "clip", "clips")
        return laid_out

    @property
    def files(self) -> list[Path]:
        shared = [SOUND, TIMELINE, SUBTITLES] if self.has_subtitles else [SOUND, TIMELINE]
        return [*self.clips.values(), *(self.ledger.folder / name for name in shared if self.is_whole)]

    def fill(
        self,
        track: Track,
        write_clip: Callable[[int, Path], object],
        write_sound: Callable[[Path], object],
        work: Path,
        spared: Collection[Path],
    ) -> None:
        """`write_clip` takes a shot's index and the file to fill.

        Clips that the new timeline does not list are removed, unless they are `spared`.
        """
        ledger = self.ledger
        folder = ledger.folder
        put = partial(publish, work=work, entry=(ledger, "clip"))
        with explaining_failure(folder):
            ledger.remember(clips=self.record, are_drafts=self.are_drafts)
        for shot, path in self.clips.items():
            put(path, partial(write_clip, shot))
        if not self.is_whole:
            return
        put(folder / SOUND, write_sound)
        texts = {TIMELINE: timeline_text(track, {shot: path.name for shot, path in self.clips.items()}, folder.name)}
        if self.has_subtitles:
            texts[SUBTITLES] = srt_text(cues_of(track, self.clips))
        for name, text in texts.items():
            put(folder / name, partial(Path.write_text, data=text, encoding="utf-8"))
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
