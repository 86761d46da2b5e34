"""A file's subtitles and timecode, as FFmpeg reads them."""

import av


def subtitles_of(path):
    """Each cue's start and end in seconds, and its words. Styles would show as FFmpeg's own markup."""
    cues = []
    with av.open(path) as container:
        for packet in container.demux(container.streams.subtitles[0]) if container.streams.subtitles else ():
            for text in packet.decode() if packet.size else ():
                words = text.ass.decode().split(",", 8)[8].replace("\\N", "\n").replace("\N{WORD JOINER}", "")
                start, end = (float(ticks * packet.time_base) for ticks in (packet.pts, packet.pts + packet.duration))
                cues.append((start, end, words))
    return cues


def timecode_of(path):
    with av.open(path) as container:
        return {name.lower(): text for name, text in container.streams.video[0].metadata.items()}.get("timecode")
