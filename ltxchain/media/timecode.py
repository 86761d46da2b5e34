"""Timecodes, by which an editor knows a clip's frames. They count every frame, and drop none at 29.97 fps."""

from fractions import Fraction


def timecode(frame: int, fps: Fraction) -> str:
    """As HH:MM:SS:FF."""
    seconds, frames = divmod(frame, int(fps + Fraction(1, 2)))  # Halves round up, as they do in FFmpeg.
    return f"{seconds // 3_600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{frames:02}"
