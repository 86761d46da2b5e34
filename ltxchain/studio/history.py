"""The versions that a script has had, from the page or from a text editor, so that any change can be undone."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ltxchain.studio.folder import load, save

_MOST_VERSIONS = 200
_PAUSE_SECONDS = 5  # after which typing in the same field is another change


@dataclass(frozen=True)
class Version:
    text: str
    ids: list[str]  # of its shots, which stay with them as they move. Empty if it could not be read.
    label: str  # for the change that led to it
    edit: str | None = None  # that change's id, or None if it came from a text editor
    topic: str | None = None  # the field that was typed in
    time: float = field(default_factory=time.time)


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        numbers = sorted(int(path.stem) for path in folder.glob("*.json") if path.stem.isdecimal())
        self._versions = {number: Version(**data) for number in numbers if (data := load(self._file(number)))}
        noted = load(folder / "present.json")
        self._present: int = noted if noted in self._versions else max(self._versions, default=0)

    @property
    def past(self) -> list[Version]:
        """Up to and with the present one."""
        return [version for number, version in self._versions.items() if number <= self._present]

    @property
    def future(self) -> list[Version]:
        """What has been undone."""
        return [version for number, version in self._versions.items() if number > self._present]

    def add(self, version: Version) -> None:
        last = self._versions.get(self._present)
        goes_on = last and version.topic and last.topic == version.topic and version.time - last.time < _PAUSE_SECONDS
        number = self._present if goes_on and not self.future else self._present + 1
        save(self._file(number), asdict(version))
        for other in [other for other in self._versions if not number - _MOST_VERSIONS < other <= number]:
            self._file(other).unlink(missing_ok=True)
            del self._versions[other]
        self._versions[number] = version
        self._go_to(number)

    def step(self, steps: int) -> None:
        numbers = list(self._versions)
        self._go_to(numbers[numbers.index(self._present) + steps])

    def _go_to(self, number: int) -> None:
        self._present = number
        save(self.folder / "present.json", number)

    def _file(self, number: int) -> Path:
        return self.folder / f"{number}.json"
