"""The page's changes that a text editor has saved over, from a copy that it read before them."""

from dataclasses import asdict, dataclass
from pathlib import Path

from ltxchain.studio.folder import load, save
from ltxchain.studio.history import Version
from ltxchain.studio.merging import distance, merged

_MOST_COMPARED = 50  # versions, to find the one that a text editor started from
_MOST_KEPT = 50


@dataclass(frozen=True)
class Overwritten:
    labels: list[str]  # of those changes
    before: str  # the text before them
    after: str

    def merged_into(self, text: str) -> str | None:
        """None if the same lines have changed since."""
        return merged(self.before, self.after, text)


class Overwrites:
    """Each outlasts further saves and restarts, until the user has answered it or the script has it again."""

    def __init__(self, folder: Path) -> None:
        self._notes = folder / "overwritten.json"
        self._unanswered = [Overwritten(**row) for row in load(self._notes) or ()]

    @property
    def latest(self) -> Overwritten | None:
        return self._unanswered[-1] if self._unanswered else None

    def look_for_one(self, past: list[Version], text: str) -> None:
        """In the text that an editor has just saved."""
        if found := _overwritten(past, text):
            self._keep([*self._unanswered, found][-_MOST_KEPT:])

    def forget(self, answered: Overwritten) -> None:
        self._keep([each for each in self._unanswered if each is not answered])

    def forget_those_in(self, text: str) -> None:
        self._keep([each for each in self._unanswered if each.merged_into(text) != text])

    def _keep(self, unanswered: list[Overwritten]) -> None:
        if unanswered != self._unanswered:
            self._unanswered = unanswered
            save(self._notes, list(map(asdict, unanswered)))


def _overwritten(past: list[Version], text: str) -> Overwritten | None:
    """The editor began from the version that is nearest to what it saved, and from none before its own last save."""
    candidates: list[Version] = []  # with the latest first
    for version in reversed(past[-_MOST_COMPARED:]):
        if version.text.strip():
            candidates.append(version)
            if version.edit is None:
                break
    if len(candidates) < 2 or not text.strip():
        return None
    base = min(candidates, key=lambda version: distance(version.text, text))
    lost = candidates[: candidates.index(base)]
    if not lost:
        return None
    return Overwritten([version.label for version in reversed(lost)], base.text, lost[0].text)
