"""An editor's timeline, in OpenTimelineIO's JSON. Only tests use its library, which the newest Python lacks."""

import json
from typing import Any

from ltxchain.track.track import Track

SOUND = "sound.wav"
TIMELINE = "timeline.otio"


def timeline_text(track: Track, clips: dict[int, str], name: str) -> str:
    """`clips` has the file of each shot. They are named relative to the timeline, so the folder can be moved."""

    def time(frames: int) -> dict[str, Any]:
        return _object("RationalTime.1", rate=float(track.fps), value=float(frames))

    def clip(title: str, file: str, frames: int) -> dict[str, Any]:
        whole = _object("TimeRange.1", start_time=time(0), duration=time(frames))
        media = _object("ExternalReference.1", name="", metadata={}, target_url=file, available_range=whole)
        references = {"media_references": {"DEFAULT_MEDIA": media}, "active_media_reference_key": "DEFAULT_MEDIA"}
        return _item("Clip.2", title, source_range=whole, **references)

    lengths = {number: track.shots[number].end - track.shots[number].start for number in clips}
    pictures = [clip(track.shots[n].name or f"Shot {n + 1}", file, lengths[n]) for n, file in clips.items()]
    tracks = [
        _item("Track.1", "Picture", kind="Video", children=pictures),
        _item("Track.1", "Sound", kind="Audio", children=[clip("Sound", SOUND, sum(lengths.values()))]),
    ]
    stack = _item("Stack.1", "tracks", children=tracks)
    timeline = _object("Timeline.1", name=name, metadata={}, global_start_time=time(0), tracks=stack)
    return json.dumps(timeline, indent=4, ensure_ascii=False)


def _item(schema: str, name: str, **fields: object) -> dict[str, Any]:
    usual: dict[str, object] = {"metadata": {}, "source_range": None, "effects": [], "markers": [], "enabled": True}
    return _object(schema, name=name, **usual | fields)


def _object(schema: str, **fields: object) -> dict[str, Any]:
    return {"OTIO_SCHEMA": schema, **fields}
