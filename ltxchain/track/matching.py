"""Which of an earlier film's shots each of a script's shots is, after the script has been edited."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

_LEAST_LIKENESS = 0.5  # the share of their words that an edited prompt and its original have in common
_NEARBY = 10  # how many of the unmatched shots, on either side, an edited prompt is compared with


class Traits(NamedTuple):
    name: str | None
    prompt: str
    frames: int
    seed: int | None  # None where the script leaves it to the shot's position


def match(before: Sequence[Traits], after: Sequence[Traits]) -> list[int | None]:
    """For each shot in `after`, its index in `before`. The surest signs are used first."""
    matcher = _Matcher(before, after)
    matcher.by(lambda shot: shot.name)
    matcher.by(lambda shot: None if shot.seed is None else (shot.seed, shot.prompt))
    matcher.by(lambda shot: (shot.prompt, shot.frames))
    matcher.by(lambda shot: shot.prompt)
    matcher.by(lambda shot: shot.seed)
    matcher.by_likeness()
    matcher.by_place()
    return matcher.earlier


class _Matcher:
    def __init__(self, before: Sequence[Traits], after: Sequence[Traits]) -> None:
        self.earlier: list[int | None] = [None] * len(after)
        self._before = before
        self._after = after
        self._free = set(range(len(before)))

    def by(self, sign: Callable[[Traits], Hashable]) -> None:
        """Match the shots whose signs are equal. Where several have one sign, their neighbours tell them apart."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for old in sorted(self._free):
            groups[sign(self._before[old])][0].append(old)
        for new in self._unmatched():
            groups[sign(self._after[new])][1].append(new)
        groups.pop(None, None)
        for olds, news in groups.values():
            if len(olds) == len(news) == 1:
                self._pair(olds[0], news[0])

        def same(old: int, new: int) -> bool:
            return sign(self._after[new]) in groups and sign(self._before[old]) == sign(self._after[new])

        self._from_neighbours(same)
        for olds, news in groups.values():
            left = [new for new in news if self.earlier[new] is None]
            for old, new in zip([old for old in olds if old in self._free], left, strict=False):
                self._pair(old, new)

    def by_likeness(self) -> None:
        olds = sorted(self._free)
        words = {old: _words(self._before[old].prompt) for old in olds}
        expected = self._expected()
        candidates = []
        for new in self._unmatched():
            own = _words(self._after[new].prompt)
            centre = bisect_left(olds, expected[new])
            for old in olds[max(0, centre - _NEARBY) : centre + _NEARBY]:
                shared = len(own & words[old])
                likeness = 2 * shared / (len(own) + len(words[old]) or 1)
                if likeness >= _LEAST_LIKENESS:
                    in_place = old == expected[new]
                    same_length = self._before[old].frames == self._after[new].frames
                    candidates.append((-likeness - 0.1 * (in_place + same_length), abs(old - expected[new]), old, new))
        for *_, old, new in sorted(candidates):
            if old in self._free and self.earlier[new] is None:
                self._pair(old, new)

    def by_place(self) -> None:
        """A shot that stands where one has gone is that shot, written anew."""
        self._from_neighbours(lambda old, new: True)

    def _from_neighbours(self, same: Callable[[int, int], bool]) -> None:
        """Extend the matches forwards from each matched shot and the film's start, then backwards likewise."""
        unmatched = self._unmatched()
        for step, order, edge in ((1, unmatched, -1), (-1, unmatched[::-1], len(self._before))):
            for new in order:
                neighbour = self.earlier[new - step] if 0 <= new - step < len(self._after) else edge
                if self.earlier[new] is not None or neighbour is None:
                    continue
                if neighbour + step in self._free and same(neighbour + step, new):
                    self._pair(neighbour + step, new)

    def _expected(self) -> list[int]:
        """Where each shot would have been, counting on from the last matched one before it."""
        expected = []
        position = -1
        for old in self.earlier:
            position = position + 1 if old is None else old
            expected.append(position)
        return expected

    def _unmatched(self) -> list[int]:
        return [new for new, old in enumerate(self.earlier) if old is None]

    def _pair(self, old: int, new: int) -> None:
        self.earlier[new] = old
        self._free.remove(old)


def _words(prompt: str) -> set[str]:
    """Chinese and Japanese have no spaces, so each of their characters counts as a word."""
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", prompt.casefold()))
