"""The speeds that `doctor` measured, kept for forecasts of time."""

import json
from pathlib import Path

from ltxchain.checkpoint import cache
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import warn

# Operations a second under each precision's name, and bytes a second under "pinned" and "pageable".
Rates = dict[str, float]


def save_rates(device_name: str, rates: Rates) -> None:
    path = _path(device_name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"device": device_name, "rates": rates}, indent=2))
    except OSError as error:
        warn(
            f"The rates could not be saved in {path.parent}: {error.strerror}. `ltxchain plan` needs them to give "
            "a time; set LTXCHAIN_CACHE to another folder."
        )


def load_rates(device_name: str) -> Rates:
    """Empty until the device has been measured."""
    try:
        saved = json.loads(_path(device_name).read_bytes())["rates"]
        return {name: float(rate) for name, rate in saved.items() if rate > 0}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _path(device_name: str) -> Path:
    return cache.folder() / f"rates-{content_hash(device_name)[:8]}.json"
