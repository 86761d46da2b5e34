"""What a server is started with, and the limits that it keeps to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.paths import absolute, token_file
from ltxchain.base.quoting import quote
from ltxchain.memory.budget import GIB, MIB, parse_bytes
from ltxchain.options import Options


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 8 * MIB
    video_body_bytes: int = 64 * MIB  # of POST /v1/videos, which may hold a picture
    upload_bytes: int = 4 * GIB
    kept_bytes: int = 20 * GIB  # of uploads and results together
    work_bytes: int = 100 * GIB  # of all work folders, past which no job is taken
    queued_jobs: int = 500
    films_in_job: int = 1000
    remembered_jobs: int = 1000  # that have ended, and whose files nobody is waiting for
    sound_seconds: int = 600  # in one answer


@dataclass(frozen=True)
class Settings:
    options: Options
    root: Path | str | None = None
    host: str = "127.0.0.1"
    port: int = 8760  # 0 is any free one
    idle: float | None = None  # minutes without work, after which the model is unloaded
    keep: int | str | None = None  # in place of `Limits.kept_bytes`
    keep_work: int | str | None = None  # in place of `Limits.work_bytes`
    allowed_hosts: Sequence[str] = ()  # names by which it is reached, beside the usual ones
    certificate: Path | str | None = None
    key: Path | str | None = None
    lent_work: Mapping[str, Path] = field(default_factory=dict)  # work folders outside the root, by clients' names
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16:
            raise InputError(f"port must be from 0 to 65535, not {quote(self.port)}", "port")
        if self.idle is not None and not 0 < self.idle < math.inf:
            raise InputError(f"idle must be a number of minutes above 0, not {quote(self.idle)}", "idle")
        if not self.host.strip():
            raise InputError("host is empty; give an address, or 0.0.0.0 for all of this machine's", "host")
        if self.key and not self.certificate:
            raise InputError("key is given without its certificate; give both", "key")
        if self.keep is not None:
            parse_bytes(self.keep, "keep")
        if self.keep_work is not None:
            parse_bytes(self.keep_work, "keep_work")

    @property
    def folder(self) -> Path:
        """Without links, so that it has one spelling in every message."""
        return absolute(token_file().with_name("server") if self.root is None else self.root).resolve()

    @property
    def kept_bytes(self) -> int:
        return self.limits.kept_bytes if self.keep is None else parse_bytes(self.keep, "keep")

    @property
    def work_bytes(self) -> int:
        return self.limits.work_bytes if self.keep_work is None else parse_bytes(self.keep_work, "keep_work")
