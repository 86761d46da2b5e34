"""The worker's loop. Every call gets a reply: a value or a condition, and the warnings raised on the way."""

from ltxchain.rbridge import embedded  # isort: split

import os
import warnings
from typing import NoReturn

from ltxchain.base.errors import LtxchainWarning
from ltxchain.rbridge.channel import Channel
from ltxchain.rbridge.machine import MACHINE_VERBS
from ltxchain.rbridge.models import Models
from ltxchain.rbridge.site import OwnMachine
from ltxchain.rcalls import to_r
from ltxchain.rcalls.from_r import arguments_of
from ltxchain.rcalls.verbs import VERBS
from ltxchain.rcalls.wording import in_r


def serve(channel: Channel) -> NoReturn:
    models = Models()
    channel.send("ready")
    while True:
        channel.wait_for_call()
        embedded.save(_reply(channel, models), channel.file("reply"))
        channel.send("done")
        embedded.collect_garbage()


def _reply(channel: Channel, models: Models) -> to_r.RValue:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LtxchainWarning)
        try:
            reply = _answer(channel, models)
        except KeyboardInterrupt:
            reply = {"cancelled": True}
        except Exception as error:
            reply = {"error": to_r.condition(error)}
    said = (one.message.message if isinstance(one.message, LtxchainWarning) else str(one.message) for one in caught)
    return to_r.record(reply | {"warnings": list(dict.fromkeys(map(in_r, said)))})


def _answer(channel: Channel, models: Models) -> dict[str, object]:
    request = embedded.load(channel.file("request"))
    call = arguments_of(request["call"])
    models.close(call["dropped"])
    channel.stop_if_asked()
    channel.record({"kind": "started"})
    os.chdir(call["folder"])
    handle = call.get("pipeline") and call["pipeline"] | {"options": arguments_of(request["options"])}
    site = OwnMachine(channel, models, handle)
    value = (VERBS | MACHINE_VERBS)[call["verb"]](site, **arguments_of(request["arguments"]))
    return {"value": value, "writes": to_r.unnamed(site.writes)}
