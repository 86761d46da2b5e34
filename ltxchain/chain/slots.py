"""Where the detailed recipe's slots lie: single frames that a window generates beside its video. Pure arithmetic.

A slot is at a multiple of 8 frames, so it is the last frame of one latent, and belongs to whoever generates that.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ltxchain.track.windows import Run, Window

_SPACINGS = 32, 24  # frames; the first wins a tie


class Slots(NamedTuple):
    """Of one window, as frames counted from its start."""

    new: tuple[int, ...] = ()
    carried: tuple[int, ...] = ()  # that other windows made among its given latents, and that it takes as keyframes


def slot_frames(frames: int) -> tuple[int, ...]:
    """Evenly spaced over a clip, but for the last, which is always at its last frame."""
    last = frames - 1
    spacing = min(_SPACINGS, key=lambda spacing: -last % spacing)
    return tuple(min(frame, last) for frame in range(spacing, last + spacing, spacing))


def slots_of(run: Run) -> Iterator[tuple[Window, Slots]]:
    have_one: set[int] = set()  # latents of the timeline
    for window in run.windows:
        seen, own = window.video.seen, window.video.generated
        if not own:
            yield window, Slots()
            continue
        # A window that looks ahead also generates what it sees past its own latents.
        generated = own if window.retake else range(own.start, seen.stop)
        new = [frame for frame in slot_frames(8 * len(seen) - 7) if seen[frame // 8] in generated]
        have_one.difference_update(own)
        yield window, Slots(tuple(new), tuple(8 * n for n, latent in enumerate(seen) if latent in have_one))
        have_one.update(latent for frame in new if (latent := seen[frame // 8]) in own)
