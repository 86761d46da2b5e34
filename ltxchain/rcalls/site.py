"""Where a call is answered: on R's own machine, or on a server. This is all that the two do differently."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from PIL.Image import Image

from ltxchain.base.errors import InputError
from ltxchain.base.events import Notice
from ltxchain.media.files import check_file
from ltxchain.options import Options
from ltxchain.pipeline.plan import Plan
from ltxchain.rcalls import to_r
from ltxchain.rcalls.results import Told, told
from ltxchain.request import JOB_OPTIONS, Request
from ltxchain.script import values
from ltxchain.script.fields import Fields, with_paths
from ltxchain.track.track import Track


@dataclass(frozen=True)
class Order:
    """A request whose paths are R's, and the options of `load` that the call gives for it."""

    request: Request
    options: Fields = field(default_factory=dict)


class Site(ABC):
    """One for each call. R names files by their paths on its own machine, which a server takes as mere labels.

    The methods that render give the fields of the call's value. A server gives none, since they come with its job.
    """

    def __init__(self, loaded: Fields | None) -> None:
        """`loaded` has the options of the call's pipeline, if it has one."""
        self.writes: list[to_r.RValue] = []
        self._loaded = loaded

    def flags(self, given: Fields) -> Options:
        """The options that the call gives. Beside a pipeline, those can only be what one render may choose."""
        for name in given.keys() - set(JOB_OPTIONS) if self._loaded is not None else ():
            raise InputError(f"{name} cannot be given beside pipeline; give it to load_pipeline()", name)
        return Options.parse(**(self._loaded or {}) | given)

    def write(self, name: str, content: bytes) -> None:
        """Have R write a small file, once the call has succeeded."""
        self.writes.append(to_r.record({"path": PurePosixPath(name), "content": content}))

    def notice(self, text: str) -> None:
        """Shown even where progress is not."""
        self.tell(told(Notice(text, must_be_seen=True)))

    def opened(self, given: object, argument: str) -> Path:
        """The file that an argument names, once it is known to be there."""
        try:
            path = self.file(values.file_text(given))
            check_file(path)
        except InputError as error:
            raise InputError(f"{argument} {error}", argument) from None
        return path

    def is_input(self, name: str, track: Track) -> bool:
        named: list[Path] = []

        def note(path: Path) -> Path:
            named.append(self.real_path(path))
            return path

        with_paths(self.script_of(track), note)
        return self.real_path(Path(name)) in named

    def real_path(self, path: Path) -> Path:
        """Without links. A server cannot tell, so there R compares the files that it sends with those it writes."""
        return path

    @abstractmethod
    def tell(self, events: list[Told]) -> None: ...

    @abstractmethod
    def file(self, name: str) -> Path:
        """Where R's file can be read here."""

    @abstractmethod
    def track(self, fields: Fields, script: str | None = None, flat: bool = False) -> Track:
        """`script` is the file that the fields are from. With `flat`, they are those of one shot."""

    @abstractmethod
    def script_of(self, track: Track) -> Fields:
        """`Track.to_dict`, with R's names for its files."""

    @abstractmethod
    def check_room(self, subject: str, size: int, size_in_r: int, remedy: str) -> None:
        """Refuse an answer that is too large. R holds it in a wider form."""

    @abstractmethod
    def options(self, given: Fields) -> Options:
        """Of the model that would render a call with these."""

    @abstractmethod
    def load(self) -> str:
        """Open the call's pipeline, and describe it."""

    @abstractmethod
    def located(self, request: Request) -> Request:
        """With the output and the work folder as they are known here."""

    @abstractmethod
    def price(self, order: Order) -> Plan: ...

    @abstractmethod
    def cast_sheet(self, order: Order, shot: Any) -> Image: ...

    @abstractmethod
    def render(self, orders: Sequence[Order], embeds: str | None = None) -> Fields:
        """Gives `results.rendered`."""

    @abstractmethod
    def takes(self, order: Order, folder: str, **arguments: Any) -> Fields:
        """Gives `results.rendered`."""

    @abstractmethod
    def encode(self, prompt: str) -> Fields:
        """Gives `results.encoded`."""
