"""Amounts of memory: as people write them, and as the machine has them."""

import platform
import re
import sys
from pathlib import Path

import psutil

from ltxchain.base.errors import InputError

MIB, GIB = 2**20, 2**30
_AMOUNT = re.compile(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([kmgt])(i?b?)\s*", re.IGNORECASE)


def parse_bytes(amount: object, argument: str) -> int:
    """From "16GiB", "16G" (the same), "16GB" (powers of ten) or a whole number of bytes."""
    if isinstance(amount, str) and (match := _AMOUNT.fullmatch(amount)):
        base = 1000 if match[3].lower() == "b" else 1024
        amount = round(float(match[1]) * base ** ("kmgt".index(match[2].lower()) + 1))
    # A small bare number was surely meant in gigabytes.
    if isinstance(amount, int | float) and 1000 <= amount < 2**60:
        return int(amount)
    raise InputError(f"{argument} is {amount!r:.40}: give an amount with its unit, such as '16GiB'.", argument)


def format_bytes(count: float) -> str:
    return f"{count / GIB:.1f} GiB" if count >= GIB else f"{count / MIB:.1f} MiB"


def on_windows() -> bool:
    """Or in WSL, where the card's driver is still that of Windows."""
    return sys.platform == "win32" or "microsoft" in platform.release().lower()


def own_ram() -> int:
    """What this process holds, mapped files aside."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def spare_ram() -> int:
    """What this process may still take. psutil reports the host, so a container's limit counts too."""
    return min([psutil.virtual_memory().available, *cgroup_headrooms()])


def cgroup_headrooms(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> list[int]:
    """The room under each limit on this process, in cgroup v2 or v1. Cached files count as room."""
    headrooms = []
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers == "":
            top, limit, usage, prefix = root, "memory.max", "memory.current", ""
        elif controllers == "memory":
            top, limit, usage, prefix = (root / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (top / level for level in (group, *group.parents)):
            if (folder / limit).exists() and (ceiling := (folder / limit).read_text().strip()) != "max":
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = sum(int(stat.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                headrooms.append(int(ceiling) - int((folder / usage).read_text()) + cached)
    return headrooms
