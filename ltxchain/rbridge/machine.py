"""What R can ask only of its own worker."""

from collections.abc import Callable
from typing import Any

import ltxchain
from ltxchain.rbridge.site import OwnMachine
from ltxchain.rcalls import to_r
from ltxchain.rcalls.wording import in_r


def close(site: OwnMachine) -> bool:
    """Whether nothing is left loaded. The pipeline itself went with the request's other dropped ones."""
    return site.models.is_empty()


def doctor(site: OwnMachine, device: Any = None) -> to_r.RValue:
    found = ltxchain.doctor(device, progress=site)
    checks = to_r.data_frame([{**check, "detail": in_r(check["detail"])} for check in found.checks])
    return to_r.record({"checks": checks, "report": [in_r(line) for line in found.lines]})


def describe_device(site: OwnMachine) -> dict[str, object]:
    from ltxchain.memory.builds import no_gpu_message
    from ltxchain.memory.device import Device

    device = Device()
    return {"name": device.name, "problem": None if device.is_cuda else in_r(no_gpu_message())}


MACHINE_VERBS: dict[str, Callable[..., object]] = {verb.__name__: verb for verb in (close, doctor, describe_device)}
