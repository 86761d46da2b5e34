"""Run by the R package as `python -m ltxchain.rbridge FOLDER`."""

import sys
from pathlib import Path

from ltxchain import __version__
from ltxchain.rbridge.channel import Channel

channel = Channel(Path(sys.argv[1]))
channel.send("version", __version__)

# Imported last, so that whatever these print misses the channel, and a mismatch is found first.
from ltxchain.rbridge.loop import serve  # noqa: E402

serve(channel)
