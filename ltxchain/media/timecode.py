"""Timecodes, by which an editor knows a clip's frames. They count every frame, and drop none at 29.97 fps."""

from fractions import Fraction


def frames_per_hour(fps: Fraction) -> int:
    return 3_600 * _nominal(fps)


def timecode(frame: int, fps: Fraction) -> str:
    """As HH:MM:SS:FF."""
    seconds, frames = divmod(frame, _nominal(fps))
    return f"{seconds // 3_600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{frames:02}"


def _nominal(fps: Fraction) -> int:
    """Halves round up, as they do in FFmpeg."""
    return int(fps + Fraction(1, 2))
