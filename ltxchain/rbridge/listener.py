"""What R is told while a call runs, in R's words."""

from dataclasses import asdict

from ltxchain.base import events
from ltxchain.base.display import line_for
from ltxchain.base.events import Event, Notice, Preview, Step
from ltxchain.rbridge import embedded, to_r
from ltxchain.rbridge.channel import Channel
from ltxchain.rbridge.wording import in_r


class Listener(events.Listener):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._previews = 0

    def hear(self, event: Event) -> None:
        """Stopping here, between steps, never leaves an import or an upload half done."""
        if isinstance(event, Step):
            self._channel.stop_if_asked()
            self._channel.record("progress", event.done, event.total, event.label, event.detail)
        for line in in_r(event.text if isinstance(event, Notice) else line_for(event) or "").splitlines():
            self._channel.stop_if_asked()
            self._channel.record("progress", 0, 0, line, "")
        if isinstance(event, Preview):
            self._previews += 1
            path = self._channel.file(f"preview-{self._previews}")
            embedded.save(to_r.data_frame([asdict(event)]), path)
            self._channel.record("preview", path.name)

    def notice(self, text: str) -> None:
        """Shown even where progress is not."""
        self._channel.record("notice", text)
