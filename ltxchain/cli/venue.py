"""Where a command's model is: on a server, or in this process."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from ltxchain.options import Options

if TYPE_CHECKING:
    from ltxchain.pipeline.methods import BasePipeline
    from ltxchain.track.track import Track


class Venue:
    """Opens its pipeline as late as it can, so that a slip is reported before torch is imported."""

    def __init__(self, flags: Options, server: str | None, planning: bool = False) -> None:
        self.server = server or None  # `--server ""` sets LTXCHAIN_SERVER aside.
        self._flags = flags
        self._planning = planning
        self._pipeline: BasePipeline | None = None
        self._loaded: Options | None = None

    def pipeline_for(self, tracks: "Sequence[Track]", once: bool = False) -> "BasePipeline":
        """The same one each time, until the scripts name another model. `once` promises a single film."""
        options = self._flags if self.server else self._flags.for_scripts([track.options for track in tracks])
        if self._pipeline is None or options != self._loaded:
            self.close()
            self._pipeline, self._loaded = self._open(options, once), options
        return self._pipeline

    def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()
            self._pipeline = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, options: Options, once: bool) -> "BasePipeline":
        if self.server:
            from ltxchain.client.remote import RemotePipeline

            return RemotePipeline(self.server, flags=options)
        from ltxchain.pipeline.pipeline import Pipeline

        return Pipeline(options, self._planning, once)
