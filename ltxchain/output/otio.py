"""An editor's timeline, in OpenTimelineIO's JSON. Only tests use its library, which the newest Python lacks."""

import json
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from ltxchain.track.edit_list import Edit, edits
from ltxchain.track.track import Track

SOUND = "sound.wav"
TIMELINE = "timeline.otio"

Item = dict[str, Any]


def first_timecode(track: Track, edit: Edit) -> int:
    """Of a clip's first frame, in frames. It counts in the take or the footage, so no trim changes a frame's."""
    return edit.usable.start if track.shots[edit.shot].footage else 0


def timeline_text(track: Track, clips: Mapping[int, str], name: str) -> str:
    """`clips` has the file of each shot. They are named relative to the timeline, so the folder can be moved."""
    listed = edits(track)
    whole = range(sum(len(listed[shot].shown) for shot in clips))
    tracks = [
        _item("Track.1", "Picture", kind="Video", children=_picture_items(track, listed, clips)),
        _item("Track.1", "Sound", kind="Audio", children=[_clip("Sound", SOUND, whole, whole, track.fps)]),
    ]
    stack = _item("Stack.1", "tracks", children=tracks)
    timeline = _object("Timeline.1", name=name, metadata={}, global_start_time=_time(0, track.fps), tracks=stack)
    return json.dumps(timeline, indent=4, ensure_ascii=False)


def _picture_items(track: Track, listed: Sequence[Edit], clips: Mapping[int, str]) -> list[Item]:
    """A fade is a dissolve with nothing, so between two clips it needs an empty gap."""
    fps = track.fps
    items: list[Item] = []
    faded_out = False
    for shot, file in clips.items():
        edit = listed[shot]
        into, out_of = edit.into, edit.out_of
        fade_in = into.after if into and into.kind == "fade" else 0
        if items and (faded_out or fade_in):
            items.append(_item("Gap.1", "Black", source_range=_range(range(0), fps)))
        if fade_in:
            items.append(_transition("Fade in", 0, fade_in, fps))
        elif into and into.kind == "dissolve" and shot - 1 in clips:
            items.append(_transition("Dissolve", into.before, into.after, fps))

        first = first_timecode(track, edit)
        held = range(first, first + len(edit.usable))
        shown = held[edit.shown.start + edit.offset - edit.usable.start :][: len(edit.shown)]
        items.append(_clip(track.shots[shot].name or f"Shot {shot + 1}", file, shown, held, fps))

        fade_out = out_of.before if out_of and out_of.kind == "fade" else 0
        if fade_out:
            items.append(_transition("Fade out", fade_out, 0, fps))
        faded_out = fade_out > 0
    return items


def _clip(title: str, file: str, shown: range, held: range, fps: Fraction) -> Item:
    media = _object("ExternalReference.1", name="", metadata={}, target_url=file, available_range=_range(held, fps))
    references = {"media_references": {"DEFAULT_MEDIA": media}, "active_media_reference_key": "DEFAULT_MEDIA"}
    return _item("Clip.2", title, source_range=_range(shown, fps), **references)


def _transition(name: str, before: int, after: int, fps: Fraction) -> Item:
    offsets = {"in_offset": _time(before, fps), "out_offset": _time(after, fps)}
    return _object("Transition.1", name=name, metadata={}, transition_type="SMPTE_Dissolve", **offsets)


def _range(frames: range, fps: Fraction) -> Item:
    return _object("TimeRange.1", start_time=_time(frames.start, fps), duration=_time(len(frames), fps))


def _time(frames: int, fps: Fraction) -> Item:
    return _object("RationalTime.1", rate=float(fps), value=float(frames))


def _item(schema: str, name: str, **fields: object) -> Item:
    usual: dict[str, object] = {"metadata": {}, "source_range": None, "effects": [], "markers": [], "enabled": True}
    return _object(schema, name=name, **usual | fields)


def _object(schema: str, **fields: object) -> Item:
    return {"OTIO_SCHEMA": schema, **fields}
