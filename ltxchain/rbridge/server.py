"""The worker's loop. Every call gets a reply: a value or a condition, and the warnings raised on the way."""

from ltxchain.rbridge import embedded  # isort: split

import os
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from ltxchain.errors import LtxchainWarning
from ltxchain.media.quoting import printable
from ltxchain.rbridge import to_r
from ltxchain.rbridge.channel import Channel
from ltxchain.rbridge.embedded import RObject, r
from ltxchain.rbridge.from_r import Reader
from ltxchain.rbridge.models import Models
from ltxchain.rbridge.verbs import Verbs


def serve(channel: Channel, folder: Path) -> NoReturn:
    models = Models()
    channel.send("ready")
    while True:
        channel.wait_for_call()
        with TemporaryDirectory(dir=folder) as scratch:
            verbs = Verbs(models, channel.report, Path(scratch))
            embedded.save(_reply(verbs, folder / "request.rds"), folder / "reply.rds")
        channel.send("done")
        r("gc", full=False)  # The R in here cannot tell that a large result has been let go.


def _reply(verbs: Verbs, request: Path) -> RObject:
    reply: dict[str, object] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LtxchainWarning)
        try:
            reply["value"] = _answer(verbs, embedded.load(request))
        except KeyboardInterrupt:
            pass  # R has stopped listening.
        except Exception as error:
            reply["error"] = to_r.condition(error)
    reply["warnings"] = list(dict.fromkeys(printable(str(warning.message)) for warning in caught))
    return to_r.record(reply)


def _answer(verbs: Verbs, request: RObject) -> object:
    reader = Reader(verbs.scratch)
    call = reader.arguments(r("[[", request, "call"))
    verbs.models.close(call["dropped"])
    os.chdir(call["folder"])
    given = reader.arguments(r("[[", request, "arguments"))
    arguments = {name: value for name, value in given.items() if value is not None}
    if "pipeline" in arguments:
        options = reader.arguments(r("[[", request, "options"))
        arguments["pipeline"]["options"] = options
    return getattr(verbs, call["verb"])(**arguments)
