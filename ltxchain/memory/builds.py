"""Why this build of PyTorch cannot use a card, and which build and driver can."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ltxchain.base.remedies import Install, Message

Capability = tuple[int, int]

_OLDEST_DRIVERS = {"12": 525, "13": 580}  # by CUDA's major version
_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")


@dataclass(frozen=True)
class _Build:
    index: str
    oldest_driver: int
    oldest_card: Capability
    newest_card: Capability

    def runs_on(self, capability: Capability | None) -> bool:
        """A card that does not say is taken to be one that it runs on."""
        return capability is None or self.oldest_card <= capability <= self.newest_card


# The preferred one first. cu126 has no code for RTX 50, and cu130 has none for GTX 10.
_BUILDS = (
    _Build("cu130", _OLDEST_DRIVERS["13"], (7, 5), (12, 9)),
    _Build("cu126", _OLDEST_DRIVERS["12"], (5, 0), (9, 0)),
)


def driver_version() -> str | None:
    """Such as "580.65.06". None if no driver answers."""
    return _ask_driver("driver_version")


def no_gpu_message() -> str:
    """Why PyTorch finds no CUDA device, and what to do about it."""
    card, driver = _ask_driver("name"), _driver_major()
    if card is None or driver is None:
        return "No NVIDIA driver answers here (`nvidia-smi`). If this machine has an NVIDIA card, install its driver."
    capability = _driver_capability()
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is a build for the CPU alone. " + _remedy(card, capability, driver)
    needed = _OLDEST_DRIVERS.get(torch.version.cuda.partition(".")[0], 0)
    if driver < needed:
        older = next((build for build in _BUILDS if build.runs_on(capability) and build.oldest_driver <= driver), None)
        otherwise = ", or run " + _install(older.index) if older else ""
        is_too_old = capability is not None and capability < _BUILDS[0].oldest_card
        remedy = _remedy(card, capability, driver) if is_too_old else "Update the driver" + otherwise + "."
        return (
            f"PyTorch {torch.__version__} is built for CUDA {torch.version.cuda}, which needs NVIDIA driver {needed} "
            f"or later, and the {card} has driver {driver}. " + remedy
        )
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return f"CUDA_VISIBLE_DEVICES hides the {card} from PyTorch. Unset it, or give it the card's number."
    return f"The driver ({driver}) shows the {card}, but CUDA cannot open it. Restart the machine or the container."


def missing_code_message(card: str, capability: Capability, architectures: Sequence[str]) -> str | None:
    """None if PyTorch has code for the card. `architectures` are those it was built for, such as "sm_86"."""
    named = [match for name in architectures if (match := _ARCHITECTURE.fullmatch(name))]
    if not named or any(_runs_on(match, capability) for match in named):  # ROCm has names of its own
        return None
    return (
        f"PyTorch {torch.__version__} has no code for the {card}, whose compute capability is "
        f"{capability[0]}.{capability[1]}: it is built for {', '.join(architectures)}. "
        + _remedy(card, capability, _driver_major())
    )


def _install(index: str) -> Message:
    return Message(Install(torch_index=f"https://download.pytorch.org/whl/{index}"))


def _runs_on(architecture: re.Match[str], capability: Capability) -> bool:
    """Machine code runs on later cards of its major version, and the driver compiles PTX for any later card.

    The suffix "a" ties either to one capability, and "f" to one major version.
    """
    kind, major, minor, suffix = architecture.groups()
    built = int(major), int(minor)
    if suffix == "a":
        return built == capability
    return built <= capability and (built[0] == capability[0] or (kind == "compute" and not suffix))


def _remedy(card: str, capability: Capability | None, driver: int | None) -> str:
    """The build to install, and before it the driver that it needs."""
    builds = [build for build in _BUILDS if build.runs_on(capability)]
    if not builds:
        return f"See https://pytorch.org/get-started/locally/ for a build that runs on the {card}."
    if ready := [build for build in builds if driver is not None and build.oldest_driver <= driver]:
        return f"To use the {card}, run " + _install(ready[0].index) + "."
    return (
        f"To use the {card}, update the NVIDIA driver to {builds[0].oldest_driver} or later, and then run "
        + _install(builds[0].index)
        + "."
    )


def _driver_major() -> int | None:
    major = (driver_version() or "").partition(".")[0]
    return int(major) if major.isdecimal() else None


def _driver_capability() -> Capability | None:
    match = re.fullmatch(r"(\d+)\.(\d)", _ask_driver("compute_cap") or "")
    return (int(match[1]), int(match[2])) if match else None


def _ask_driver(field: str) -> str | None:
    """Of the first card. One field at a time, since an old driver refuses a whole query for one that it lacks."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return answer.partition("\n")[0].strip()
