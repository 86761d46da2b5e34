"""The worker's loop. Every call gets a reply: a value or a condition, and the warnings raised on the way."""

from ltxchain.rbridge import embedded  # isort: split

import os
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from ltxchain.base.errors import LtxchainWarning
from ltxchain.rbridge import to_r
from ltxchain.rbridge.channel import Channel
from ltxchain.rbridge.embedded import RObject, r
from ltxchain.rbridge.from_r import Reader
from ltxchain.rbridge.listener import Listener
from ltxchain.rbridge.models import Models
from ltxchain.rbridge.reading import FILE_VERBS
from ltxchain.rbridge.verbs import Verbs
from ltxchain.rbridge.wording import in_r


def serve(channel: Channel) -> NoReturn:
    models = Models()
    channel.send("ready")
    while True:
        channel.wait_for_call()
        with TemporaryDirectory(dir=channel.folder) as scratch:
            embedded.save(_reply(channel, Verbs(models, Listener(channel), Path(scratch))), channel.file("reply"))
        channel.send("done")
        r("gc", full=False)  # The R in here cannot tell that a large result has been let go.


def _reply(channel: Channel, verbs: Verbs) -> RObject:
    reply: dict[str, object] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LtxchainWarning)
        try:
            reply["value"] = _answer(channel, verbs)
        except KeyboardInterrupt:
            reply["cancelled"] = True
        except Exception as error:
            reply["error"] = to_r.condition(error)
    said = (one.message.message if isinstance(one.message, LtxchainWarning) else str(one.message) for one in caught)
    reply["warnings"] = list(dict.fromkeys(map(in_r, said)))
    return to_r.record(reply)


def _answer(channel: Channel, verbs: Verbs) -> object:
    request = embedded.load(channel.file("request"))
    reader = Reader(verbs.scratch)
    call = reader.arguments(r("[[", request, "call"))
    verbs.models.close(call["dropped"])
    channel.stop_if_asked()
    channel.record("started")
    os.chdir(call["folder"])
    given = reader.arguments(r("[[", request, "arguments"))
    arguments = {name: value for name, value in given.items() if value is not None}
    if "pipeline" in arguments:
        options = reader.arguments(r("[[", request, "options"))
        arguments["pipeline"]["options"] = options
    return (FILE_VERBS.get(call["verb"]) or getattr(verbs, call["verb"]))(**arguments)
