"""Measures and checks this machine. What could not be measured is reported as such, never estimated."""

import math
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import metadata, util
from typing import Any, TypedDict

import torch

from ltxchain.base.display import Watcher, showing
from ltxchain.base.errors import LtxchainError, NotEnoughMemoryError
from ltxchain.base.remedies import joined, setting
from ltxchain.kernels.precision import BF16, FP8, FP32, INT8, NF4, Precision
from ltxchain.media.writer import available_encoders
from ltxchain.memory.budget import GIB, spare_ram
from ltxchain.memory.builds import no_gpu_message
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.tuning import lossy_races, races, transfer
from ltxchain.tuning.codec_race import codec_race
from ltxchain.tuning.measurements import Rates, forget_checks, installed, int8_speedup, load_rates, save_rates
from ltxchain.tuning.neighbourhood_race import neighbourhood_race
from ltxchain.tuning.race import Entry, Race

_PRECISIONS = BF16, INT8, FP8, NF4, FP32
_HEAD_WIDTH = 128
_DECODER_WIDTHS = 128, 256, 512, 1024
_DIFFUSION_WINDOWS = (3, 5, 5), (3, 7, 7), (11, 11, 11)  # of the diffusion decoder's attention
_DIFFUSION_HEAD_WIDTH = 64
_STEP = 376.7e12, 176.2e12  # operations at 960x960x121: in the Linear layers, and in attention
_PACKAGES = "ltxchain", "torch", "diffusers", "transformers", "av"
_TRANSFER_UNITS = {
    "pinned_rate": "GB/s",
    "pageable_rate": "GB/s",
    "link_ceiling": "GB/s",
    "is_pinned": "",
    "page_locked": "",
    "pinnable": "GiB",
    "pinning_cost": "s/GB",
}
_ASK_R = "import rpy2.robjects as objects; print(objects.r('R.version.string')[0])"


class Check(TypedDict):
    name: str
    value: float | None
    unit: str
    ok: bool | None  # None where there is nothing to judge, or nothing was measured
    detail: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`ok` says that no check failed. `kernels` has each race's winner, and `summary` judges the whole machine."""

    ok: bool
    device: str
    device_name: str
    versions: dict[str, str]
    checks: list[Check]
    kernels: dict[str, str]
    summary: str

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join(self.lines)

    @property
    def lines(self) -> list[str]:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return [self.device_name, versions, "", *map(_line, self.checks), "", self.summary]


def doctor(device: object = None, *, progress: Watcher = True) -> Diagnosis:
    """Measure uploads, race the kernels on the device, and check the encoders and the R bridge.

    The rates are saved, so that `plan` can give a time. Every kernel is checked afresh, now and in the next render.
    """
    here = Device(None if device is None else str(device))
    if here.build_problem:
        raise LtxchainError(here.build_problem)
    forget_checks(here.name)
    rates = Rates()
    winners: dict[str, str] = {}
    with showing(progress) as shown, shown.task("Measuring", len(_PRECISIONS) + 3) as task, here.current():
        try:
            checks = [*_card(here), *_memory(here), *_transfer(here, rates)]
            for precision in _PRECISIONS:
                task.advance(1)
                checks += _product(precision, here, rates, winners)
            task.advance(1)
            with_library = any(check["name"] == "int8_layer_library" and check["ok"] for check in checks)
            checks += _other_races(here, rates, winners, with_library)
            checks += _lossy(here, rates)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise NotEnoughMemoryError(
                f"{here.name} has less than the 1 GiB free that measuring needs. Close other programs that use it."
            ) from error
        finally:
            here.release()
        task.advance(1)
        checks += [*_encoders(), _r_bridge()]
    save_rates(here.name, rates)
    return Diagnosis(
        ok=all(check["ok"] is not False for check in checks),
        device=str(here.torch),
        device_name=here.name,
        versions=_versions(),
        checks=checks,
        kernels=winners,
        summary=_summary(here, checks, winners, chosen=device is not None),
    )


def _check(name: str, detail: str, value: float | None = None, unit: str = "", ok: bool | None = None) -> Check:
    return Check(name=name, value=value, unit=unit, ok=ok, detail=detail)


def _line(check: Check) -> str:
    status = {True: "ok", False: "FAILED", None: ""}[check["ok"]]
    value = "" if check["value"] is None else f"{check['value']:.3g} {check['unit']}"
    start = f"  {check['name']:<21}{status:<8}{value:<17}"
    return start + check["detail"] if check["detail"] else start.rstrip()


def _versions() -> dict[str, str]:
    cuda = {"cuda": torch.version.cuda} if torch.version.cuda else {}
    optional = {name: version for name in ("comfy-kitchen", "triton") if (version := installed(name))}
    return (
        {name: metadata.version(name) for name in _PACKAGES} | optional | cuda | {"python": platform.python_version()}
    )


def _summary(device: Device, checks: list[Check], winners: dict[str, str], chosen: bool) -> str:
    """One line. `chosen` says that the user named the device."""
    if not device.is_cuda:
        reason = "" if chosen else " " + no_gpu_message()
        state = "Only the demo is practical on this device: the full-size model needs a CUDA GPU." + reason
    elif device.bf16_problem:
        state = device.bf16_problem
    elif speedup := int8_speedup(load_rates(device.name), *_STEP):
        state = (
            f"{device.name} runs the full-size model. Its int8 layers take the {winners['int8_layer']} kernel, "
            f"and by these rates int8 denoises {speedup:.1f} times as fast as bf16."
        )
    else:
        state = f"{device.name} runs the precisions that have a rate above."
    failed = [check["name"] for check in checks if check["ok"] is False]
    return f"Verdict: {state}" + (f" Failed: {', '.join(failed)}." if failed else "")


def _card(device: Device) -> Iterator[Check]:
    if device.is_cuda:
        major, minor = torch.cuda.get_device_capability(device.torch)
        yield _check("card", device.bf16_problem or f"compute capability {major}.{minor}", ok=not device.lacks_bf16)


def _memory(device: Device) -> Iterator[Check]:
    yield _check("ram", "free, within any container's limit", spare_ram() / GIB, "GiB")
    if (vram := device.free_bytes()) is None:
        yield _check("vram", "no GPU in use", unit="GiB")
    else:
        yield _check("vram", "free", vram / GIB, "GiB")


def _transfer(device: Device, rates: Rates) -> Iterator[Check]:
    if not device.is_cuda:
        for name, unit in _TRANSFER_UNITS.items():
            yield _check(name, "not measured", unit=unit)
        return

    def row(name: str, detail: str, value: float | None = None, ok: bool | None = None) -> Check:
        return _check(name, detail, value, _TRANSFER_UNITS[name], ok)

    device.release()  # or cached blocks would make pinning look free
    pinning = transfer.probe_pinning()
    pageable, pinned = (transfer.measure_upload(device, pin) for pin in (False, True))
    link = transfer.link_ceiling(device)
    device.release()

    rates["pageable"] = pageable.rate
    if pinned.is_pinned:
        rates["pinned"] = pinned.rate
        yield row("pinned_rate", f"{pinned.rate / link[0]:.0%} of the link" if link else "", pinned.rate / 1e9)
    else:
        yield row("pinned_rate", "not measured")
    yield row("pageable_rate", "", pageable.rate / 1e9)
    yield row("link_ceiling", link[1], link[0] / 1e9) if link else row("link_ceiling", "the driver does not say")
    yield row("is_pinned", "as PyTorch reports the staging tensors", ok=pinned.is_pinned)
    locked, reason = transfer.judge(pinned, pageable)
    yield row("page_locked", reason, ok=locked)
    limit = "the system refused more; the rest will be pageable" if pinning.refused else "at least; no more was tried"
    yield row("pinnable", limit, pinning.nbytes / GIB)
    cost = pinning.seconds / (pinning.nbytes / 1e9) if pinning.nbytes else None
    yield row("pinning_cost", "paid once, at load" if cost else "not measured", cost)


def _heads(device: Device) -> int:
    """The real model's on a card, and fewer on a CPU."""
    return 32 if device.is_cuda else 8


def _product(precision: Precision, device: Device, rates: Rates, winners: dict[str, str]) -> list[Check]:
    """The precision's error and rate, on the kernel that a render would take; then the race, if there was one."""
    name = precision.name
    tokens = races.timed_tokens(device)
    width = _heads(device) * _HEAD_WIDTH
    race = races.layer_race(device, precision, [(width, width)], _heads(device), width, compiled=True)
    entries = {entry.name: entry for entry in _run(race)}
    # A short render is not compiled, so its rate is the one to plan with.
    ranked = race.ranked([entry for entry in entries.values() if entry.name != "compiled"])
    taken = entries[ranked[0] if ranked else "plain"]

    percent = 100 * taken.error if taken.error is not None and math.isfinite(taken.error) else None  # JSON has no NaN
    detail = taken.problem or f"against a plain product; {race.tolerance:.0%} is allowed"
    checks = [_check(f"{name}_error", detail, percent, "%", not taken.problem)]
    if taken.seconds:
        rates[name] = race.operations / taken.seconds
        detail = f"{tokens} tokens through {width}x{width} layers"
        checks.append(_check(f"{name}_rate", detail, rates[name] / 1e12, "TFLOP/s"))
    else:
        checks.append(_check(f"{name}_rate", "not measured", unit="TFLOP/s"))
    if len(entries) > 1:
        checks += _race_rows(f"{name}_layer", list(entries.values()), ranked, winners)
    return checks


def _run(race: Race) -> list[Entry]:
    return [race.timed(race.check(name, afresh=True)) for name in race.candidates]


def _other_races(device: Device, rates: Rates, winners: dict[str, str], with_library: bool) -> Iterator[Check]:
    sizes = _heads(device), _HEAD_WIDTH
    by_kind = {
        "attention": races.attention_race(device, *sizes, BF16.dtype),
        "norm": races.norm_race(device, INT8, *sizes, with_library),
        "decoder": codec_race(device, BF16.dtype, _DECODER_WIDTHS),
    }
    if device.is_cuda:  # On a CPU it would take longer than all the other checks.
        by_kind["diffusion_decoder"] = neighbourhood_race(device, BF16.dtype, _DIFFUSION_WINDOWS, _DIFFUSION_HEAD_WIDTH)
    for kind, race in by_kind.items():
        entries = _run(race)
        ranked = race.ranked(entries)
        for entry in entries:
            if kind == "attention" and entry.seconds and entry.name == ranked[0]:
                rates["exact_attention"] = race.operations / entry.seconds
        yield from _race_rows(kind, entries, ranked, winners)


def _lossy(device: Device, rates: Rates) -> Iterator[Check]:
    """No render needs these, so one that does not work fails no check."""
    heads = _heads(device)
    width = heads * _HEAD_WIDTH
    for name, attention_race in lossy_races.ATTENTION_RACES.items():
        race = attention_race(device, heads, _HEAD_WIDTH, BF16.dtype)
        (entry,) = _run(race)
        if entry.seconds:
            rates[f"{name}_attention"] = race.operations / entry.seconds
        yield _entry_row(f"attention_{name}", entry, "with " + setting("attention", str(name)))
    race = lossy_races.nvfp4_race(device, [(width, width)], width)
    (entry,) = _run(race)
    if entry.seconds:
        rates[entry.name] = race.operations / entry.seconds
    yield _entry_row("nvfp4_layer", entry, "with " + setting("precision", "nvfp4"))


def _race_rows(kind: str, entries: list[Entry], ranked: list[str], winners: dict[str, str]) -> Iterator[Check]:
    """A candidate that is missing fails no check, and nor does a wrong one while another passes."""
    notes = {"compiled": "in a compiled block"}
    if ranked:
        winners[kind] = ranked[0]
        notes[ranked[0]] = "chosen"
    for entry in entries:
        yield _entry_row(f"{kind}_{entry.name}", entry, notes.get(entry.name), is_needed=not ranked)


def _entry_row(name: str, entry: Entry, note: str | None, is_needed: bool = False) -> Check:
    if not entry.seconds:
        return _check(name, f"passed over: it {entry.problem}", unit="ms", ok=False if is_needed else None)
    return _check(
        name, joined("; ", filter(None, [f"off by {entry.error:.1%}", note])), 1e3 * entry.seconds, "ms", True
    )


def _encoders() -> Iterator[Check]:
    for name, found in available_encoders().items():
        yield _check(name, "encoder" if found else "not in this build of PyAV; install its wheel from PyPI", ok=found)


def _r_bridge() -> Check:
    """In a process of its own: an embedded R takes over signals, and cannot be stopped."""
    if util.find_spec("rpy2") is None:
        return _check("r_bridge", "not installed; the R package needs the extra, ltxchain[r]")
    if not (os.environ.get("R_HOME") or shutil.which("R")):
        return _check("r_bridge", "rpy2 is installed, but R is not on the PATH")
    command, environment = [sys.executable, "-P", "-c", _ASK_R], os.environ | {"RPY2_CFFI_MODE": "ABI"}
    try:
        done = subprocess.run(command, env=environment, input="", capture_output=True, errors="replace", timeout=60)
    except subprocess.TimeoutExpired:
        return _check("r_bridge", "R did not start within 60 s; check its start-up files", ok=False)
    last = (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2]
    if done.returncode:
        return _check("r_bridge", f"rpy2 cannot start R: {last or f'exit status {done.returncode}'}", ok=False)
    return _check("r_bridge", f"rpy2 {metadata.version('rpy2')}, {last}", ok=True)
