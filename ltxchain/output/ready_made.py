"""The picture of shots that are not generated: titles, stills and footage."""

import hashlib
from collections.abc import Generator
from contextlib import nullcontext
from functools import cache
from itertools import repeat

from ltxchain.chain.media_files import MediaFiles
from ltxchain.media.images import Pixels, Size, read_still
from ltxchain.media.reference import read_reference
from ltxchain.media.titles import draw_title
from ltxchain.track.edit_list import Layer
from ltxchain.track.track import Track


class ReadyMade:
    def __init__(self, track: Track, size: Size, files: MediaFiles) -> None:
        self._track = track
        self._size = size
        self._files = files
        # A title is known by its pixels, which depend on the font and on the libraries that draw it.
        self._title_digest = cache(lambda text: hashlib.sha256(self._title(text).data).hexdigest())

    def identity(self, layer: Layer) -> tuple[object, ...]:
        """All that the layer's frames depend on, beside the size and the rate. It is stored."""
        shot = self._track.shots[layer.shot]
        if shot.footage:
            return "footage", self._files.hash(shot.footage), layer.frames.start, len(layer.frames)
        if shot.still:
            content = self._files.content(shot.still, "image")
            return "still", content.sha256, *content.corrections, len(layer.frames)
        return "title", self._title_digest(shot.title), len(layer.frames)

    def frames(self, layer: Layer) -> Generator[Pixels, None, None]:
        """One at a time. If footage changes meanwhile, that is raised after its last frame."""
        shot = self._track.shots[layer.shot]
        count = len(layer.frames)
        if shot.footage:
            with self._files.unchanged(shot.footage):
                yield from read_reference(shot.footage, self._track.fps, self._size, layer.frames.start, count)
            return
        if shot.still:
            with self._files.unchanged(shot.still):
                picture = read_still(shot.still, self._size)
        else:
            assert shot.title is not None
            picture = self._title(shot.title)
        yield from repeat(picture, count)

    def _title(self, text: str) -> Pixels:
        font = self._track.font
        with self._files.unchanged(font) if font else nullcontext():
            return draw_title(text, font, self._size)
