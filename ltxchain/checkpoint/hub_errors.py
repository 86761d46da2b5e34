"""Waiting out the hub's outages, and a remedy for each of its refusals."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import constants, errors

from ltxchain.errors import InputError, LtxchainError, warn

T = TypeVar("T")

OUTAGE_SECONDS = 600.0  # that are waited out, counted from the last byte received
UNREACHED_SECONDS = 15.0  # in place of that, if the hub has not answered this process at all
LONGEST_PAUSE = 8.0  # seconds between tries

# The base of the transport's errors. Which library that is depends on huggingface_hub's version.
_TransportError: Any = vars(errors)["HTTPError"]
_answered: set[str] = set()  # the endpoints that have


class CutShortError(ConnectionError):
    """The hub ended an answer before its last byte."""


def patiently(what: object, repo: str, attempt: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
    """Repeats `attempt` through outages. `received` counts the bytes so far, and each new one restarts the wait."""
    failures, since, had = 0, time.monotonic(), received()
    while True:
        try:
            result = attempt()
        except (_TransportError, OSError) as error:
            if (has := received()) > had or not failures:
                failures, since = 0, time.monotonic()
            if has > had or _status(error):
                _answered.add(constants.ENDPOINT)
            had = max(has, had)
            patience = OUTAGE_SECONDS if constants.ENDPOINT in _answered else UNREACHED_SECONDS
            if not _may_pass(error) or time.monotonic() - since > patience:
                raise _explained(error, str(what), repo, had) from error
            if failures == 1:
                span = f"{patience / 60:.0f} minutes" if patience >= 120 else f"{patience:.0f} seconds"
                warn(f"The Hugging Face hub is not giving {what}: {_cause(error)}. Trying again for up to {span}.")
            time.sleep(min(2.0**failures / 4, LONGEST_PAUSE))
            failures += 1
        else:
            _answered.add(constants.ENDPOINT)
            return result


def not_found(what: str) -> InputError:
    return InputError(
        f"{what!r} is neither on this machine nor open to you on the Hugging Face hub. Check the name, "
        "or run `hf auth login` if its repo is private."
    )


def _status(error: Exception) -> int | None:
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def _may_pass(error: Exception) -> bool:
    if status := _status(error):
        return status in (408, 429) or status >= 500
    return isinstance(error, (_TransportError, CutShortError))


def _explained(error: Exception, what: str, repo: str, kept_bytes: int) -> LtxchainError:
    status, has_token = _status(error), huggingface_hub.get_token() is not None
    page, tokens = f"https://huggingface.co/{repo}", "https://huggingface.co/settings/tokens"
    kept = f" The {kept_bytes / 1e9:.1f} GB so far are kept, and the same command goes on from there." * bool(
        kept_bytes
    )
    if status == 401 and has_token:
        return InputError(
            f"The Hugging Face hub rejected your token, so it did not give {what}. Make a new one at {tokens}, "
            "and run `hf auth login --force`. If HF_TOKEN is set, it wins over that: change or unset it."
        )
    if isinstance(error, errors.GatedRepoError):
        then = "wait until the page says that you have access" if has_token else "run `hf auth login`"
        return InputError(f"{repo} is gated: open {page}, sign in and accept its terms. Then {then}.")
    if status == 403 and has_token:
        return InputError(
            f"Your Hugging Face token may not read {repo}. At {tokens}, let it read gated repos, and accept "
            f"any terms at {page}."
        )
    if isinstance(error, (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError)):
        return not_found(what)
    if isinstance(error, OSError) and error.errno and not isinstance(error, _TransportError):
        return LtxchainError(
            f"Could not write {what} in {constants.HF_HUB_CACHE}: {error.strerror}. "
            f"Make room, or set HF_HOME to another folder.{kept}"
        )
    return LtxchainError(
        f"{what} is not on this machine, and the Hugging Face hub did not give it: {_cause(error)}. "
        f"Check the connection, give a local path, or try the model 'demo'.{kept}"
    )


def _cause(error: Exception) -> str:
    if status := _status(error):
        return f"it answered {status}"
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
