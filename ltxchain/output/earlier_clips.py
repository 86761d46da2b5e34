"""Taking over a folder of clips from version 0.1, which kept no ledger. Its timeline and its tags show whose it is."""

import json
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.media.tagging import read_tag
from ltxchain.output.otio import SOUND, TIMELINE
from ltxchain.track.track import Track
from ltxchain.work.films import digest
from ltxchain.work.ledger import Ledger

# The timeline was written just after the sound, and both after the clips. A file with a later time has been edited.
_SLACK_SECONDS = 2


def take_over(ledger: Ledger, track: Track) -> dict[str, Any] | None:
    """Adopt the files that are this film's and unchanged, and give the record of their shots."""
    timeline, sound = ledger.folder / TIMELINE, ledger.folder / SOUND
    if ledger.is_listed(timeline):
        return None
    try:
        document = json.loads(timeline.read_bytes())
        names = document["metadata"]["ltxchain"]["clips"]
        listed = dict(zip(map(timeline.with_name, names), document["tracks"]["children"][0]["children"], strict=True))
        tags = {path: _tag(path) for path in (*listed, sound)}
        shots = [_shot(path, clip, tags[path]) for path, clip in listed.items()]
        written = timeline.stat().st_mtime
    except (OSError, ValueError, LookupError, TypeError, RecursionError):  # There is none, or it is someone else's.
        return None
    is_tagged = any(tags.values())
    if not _are_of(track, shots, is_tagged):
        return None
    for path, tag in tags.items():
        kept_its_tag = tag is not None and (path == sound or bool(tag) == is_tagged)
        if kept_its_tag and path.stat().st_mtime <= written + _SLACK_SECONDS:
            ledger.adopt(path, "clip")
    if sound.exists() and written <= sound.stat().st_mtime + _SLACK_SECONDS:
        ledger.adopt(timeline, "clip")
    return {"shots": shots}


def _tag(path: Path) -> str | None:
    """Empty if the file has none, and None if it is no sound or video."""
    try:
        return read_tag(path) or ""
    except InputError:
        return None


def _shot(path: Path, clip: dict[str, Any], tag: str | None) -> dict[str, Any]:
    frames = int(clip["source_range"]["duration"]["value"])
    shot = {"stem": path.stem, "name": str(clip["name"]), "prompt": "", "frames": frames, "seed": -1}
    if tag:
        made = json.loads(tag)
        table = made["track"]["shots"][made["shots"][0] - 1]
        shot |= {"name": table.get("name"), "prompt": digest(table["prompt"]), "seed": table["seed"]}
    return shot


def _are_of(track: Track, shots: list[dict[str, Any]], by_prompt: bool) -> bool:
    """Whether most of them are still in the track. With no tags, only their titles and lengths can tell."""
    if by_prompt:
        prompts = {digest(shot.prompt) for shot in track.shots}
        found = [shot["prompt"] in prompts for shot in shots if shot["prompt"]]
    else:
        titles = {(shot.name or f"Shot {n}", shot.end - shot.start) for n, shot in enumerate(track.shots, 1)}
        found = [(shot["name"], shot["frames"]) in titles for shot in shots]
    return 2 * sum(found) > len(found)
