"""What R is told while a call runs, in R's words."""

from dataclasses import asdict

from ltxchain.progress import Preview
from ltxchain.rbridge import embedded, to_r
from ltxchain.rbridge.channel import Channel
from ltxchain.rbridge.wording import in_r


class Listener:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._previews = 0

    def report(self, label: str, done: float, total: float) -> None:
        self._channel.report(label if total else in_r(label), done, total)

    def notice(self, text: str) -> None:
        """Shown even where progress is not."""
        self._channel.record("notice", text)

    def previewed(self, preview: Preview) -> None:
        self._previews += 1
        path = self._channel.file(f"preview-{self._previews}")
        embedded.save(to_r.data_frame([asdict(preview)]), path)
        self._channel.record("preview", path.name)
