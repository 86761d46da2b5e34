"""Measures and checks this machine. What could not be measured is reported as such, never estimated."""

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

from ltxchain.errors import NotEnoughMemoryError
from ltxchain.media.writer import available_encoders
from ltxchain.memory import products, transfer
from ltxchain.memory.budget import GIB, spare_ram
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.pipeline.rates import Rates, save_rates
from ltxchain.progress import Report, showing

_PRECISIONS = "bf16", "int8", "fp8", "nf4", "fp32"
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
    """`ok` says that no check failed. `page_locked` and the rates are None unless the transfer was measured."""

    ok: bool
    device: str
    device_name: str
    versions: dict[str, str]
    transfer_measured: bool
    pinned_bytes_per_second: float | None
    pageable_bytes_per_second: float | None
    page_locked: bool | None
    verdict: str
    checks: list[Check]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)

    def __repr__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        rows = (_line(check) for check in self.checks if check["name"] != "page_locked")
        return "\n".join([self.device_name, versions, "", *rows, "", self.verdict])


def doctor(device: object = None, *, progress: bool | Report = True) -> Diagnosis:
    """Measure uploads and matrix products on the device, and check the encoders and the R bridge.

    The rates are saved, so that `plan` can give a time.
    """
    here, rates = Device(None if device is None else str(device)), Rates()
    with showing(progress) as shown, shown.task("Measuring", len(_PRECISIONS) + 2) as task, here.current():
        try:
            checks = [*_memory(here), *_transfer(here, rates)]
            for precision in _PRECISIONS:
                task.advance(1)
                checks += _product(precision, here, rates)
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
    locked = next(check for check in checks if check["name"] == "page_locked")
    return Diagnosis(
        ok=all(check["ok"] is not False for check in checks),
        device=str(here.torch),
        device_name=here.name,
        versions=_versions(),
        transfer_measured="pageable" in rates,
        pinned_bytes_per_second=rates.get("pinned"),
        pageable_bytes_per_second=rates.get("pageable"),
        page_locked=locked["ok"],
        verdict=locked["detail"],
        checks=checks,
    )


def _check(name: str, detail: str, value: float | None = None, unit: str = "", ok: bool | None = None) -> Check:
    return Check(name=name, value=value, unit=unit, ok=ok, detail=detail)


def _line(check: Check) -> str:
    status = {True: "ok", False: "FAILED", None: ""}[check["ok"]]
    value = "" if check["value"] is None else f"{check['value']:.3g} {check['unit']}"
    return f"  {check['name']:<16}{status:<8}{value:<17}{check['detail']}".rstrip()


def _versions() -> dict[str, str]:
    cuda = {"cuda": torch.version.cuda} if torch.version.cuda else {}
    return {name: metadata.version(name) for name in _PACKAGES} | cuda | {"python": platform.python_version()}


def _memory(device: Device) -> Iterator[Check]:
    yield _check("ram", "free, within any container's limit", spare_ram() / GIB, "GiB")
    if (vram := device.free_bytes()) is None:
        yield _check("vram", "no GPU in use", unit="GiB")
    else:
        yield _check("vram", "free", vram / GIB, "GiB")


def _transfer(device: Device, rates: Rates) -> Iterator[Check]:
    if not device.is_cuda:
        verdict = f"The transfer was not measured: it needs a CUDA GPU, and the device is {device.torch.type}."
        for name, unit in _TRANSFER_UNITS.items():
            yield _check(name, verdict if name == "page_locked" else "not measured", unit=unit)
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
    locked, verdict = transfer.judge(pinned, pageable)
    yield row("page_locked", verdict, ok=locked)
    limit = "the system refused more; the rest will be pageable" if pinning.refused else "at least; no more was tried"
    yield row("pinnable", limit, pinning.nbytes / GIB)
    cost = pinning.seconds / (pinning.nbytes / 1e9) if pinning.nbytes else None
    yield row("pinning_cost", "paid once, at load" if cost else "not measured", cost)


def _product(precision: str, device: Device, rates: Rates) -> list[Check]:
    rows, width = (8192, 4096) if device.is_cuda else (512, 1024)
    allowed, rate = products.tolerance(precision), None
    try:
        error = products.product_error(precision, width, width, device)
    except RuntimeError as failure:
        if is_out_of_memory(failure):
            raise
        correctness = _check(f"{precision}_error", str(failure).partition("\n")[0], None, "%", False)
    else:
        value = 100 * error if error < float("inf") else None  # JSON has no NaN
        detail = f"against a plain product; {allowed:.0%} is allowed" if value is not None else "not finite"
        correctness = _check(f"{precision}_error", detail, value, "%", error <= allowed)
    if correctness["ok"]:
        rate = rates[precision] = products.matrix_rate(precision, device, rows, width)
    detail = f"{rows} tokens through a {width}x{width} layer" if rate else "not measured"
    return [correctness, _check(f"{precision}_rate", detail, rate and rate / 1e12, "TFLOP/s")]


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
