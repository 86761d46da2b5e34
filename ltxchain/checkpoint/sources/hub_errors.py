"""Waiting out the hub's outages, and a remedy for each of its refusals."""

import re
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import huggingface_hub
from huggingface_hub import constants, errors

from ltxchain.base.errors import InputError, LtxchainError, warn

T = TypeVar("T")

OUTAGE_SECONDS = 600.0  # that are waited out, counted from the last byte received
UNREACHED_SECONDS = 15.0  # in place of that, if the hub has never answered, or if its storage host refuses
LONGEST_PAUSE = 8.0  # seconds between tries

# The base of the transport's errors. Which library that is depends on huggingface_hub's version.
_TransportError: Any = vars(errors)["HTTPError"]
_answered: set[str] = set()  # the endpoints that have


class CutShortError(ConnectionError):
    """The hub ended an answer before its last byte."""


def patiently(what: object, repo: str, attempt: Callable[[], T], received: Callable[[], int] = lambda: 0) -> T:
    """Repeats `attempt` through outages. `received` counts the bytes so far, and each new one restarts the wait."""
    _open_session(str(what))
    failures, since, had = 0, time.monotonic(), received()
    while True:
        try:
            result = attempt()
        except (_TransportError, OSError) as raised:
            error = _underlying(raised)
            if (has := received()) > had or not failures:
                failures, since = 0, time.monotonic()
            if has > had or _status(error):
                _answered.add(constants.ENDPOINT)
            had = max(has, had)
            is_outage = constants.ENDPOINT in _answered and not _refusing_storage(error)
            patience = OUTAGE_SECONDS if is_outage else UNREACHED_SECONDS
            if not _may_pass(error) or time.monotonic() - since > patience:
                raise _explained(error, str(what), repo, had) from raised
            if failures == 1:
                span = f"{patience / 60:.0f} minutes" if patience >= 120 else f"{patience:.0f} seconds"
                warn(f"The Hugging Face hub is not giving {what}: {_cause(error)}. Trying again for up to {span}.")
            time.sleep(min(2.0**failures / 4, LONGEST_PAUSE))
            failures += 1
        else:
            _answered.add(constants.ENDPOINT)
            return result


def is_missing_file(error: BaseException) -> bool:
    """A mirror's 404 may lack the header by which the hub says what is missing."""
    return _status(error) == 404 and not isinstance(error, errors.RepositoryNotFoundError)


def not_the_hub() -> LtxchainError:
    return LtxchainError(
        f"{_without_login(constants.ENDPOINT)} does not answer as the Hugging Face hub does{_through_proxy()}. "
        "Check HF_ENDPOINT, and whether the network wants you to sign in."
    )


def not_found(what: str) -> InputError:
    return InputError(
        f"{what!r} is neither on this machine nor open to you on the Hugging Face hub. Check the name, "
        "or run `hf auth login` if its repo is private."
    )


def _open_session(what: str) -> None:
    """The library's client reads the settings for proxies and certificates when it is made."""
    try:
        huggingface_hub.get_session()
    except Exception as error:  # an ImportError, a ValueError, an OSError or the transport's own, by the setting
        proxies = [f"{scheme.upper()}_PROXY is {_without_login(url)}" for scheme, url in sorted(getproxies().items())]
        if isinstance(error, OSError):
            remedy = "Check SSL_CERT_FILE and SSL_CERT_DIR"
        elif isinstance(error, ImportError):
            remedy = f"{', '.join(proxies)}. A SOCKS proxy needs `pip install socksio`"
        else:
            remedy = f"{', '.join(proxies)}. A proxy is written as http://HOST:PORT or socks5://HOST:PORT"
        raise LtxchainError(
            f"{what} is not on this machine, and the connection to the Hugging Face hub cannot be set up: "
            f"{_first_sentence(error)}. {remedy}."
        ) from error


def _underlying(error: BaseException) -> BaseException:
    """The library reports most failures to describe a file as the file's absence from the cache."""
    return (error.__cause__ or error) if isinstance(error, errors.LocalEntryNotFoundError) else error


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def _refusing_storage(error: BaseException) -> str | None:
    """The storage host, if it refused an address that the hub had signed. That host never sees the token."""
    if not isinstance(error, errors.HfHubHTTPError) or _status(error) not in (401, 403):
        return None
    # A mirror may redirect to the hub itself, whose refusals have one of these headers.
    if "X-Error-Code" in error.response.headers or "X-Error-Message" in error.response.headers:
        return None
    host, hub = (urlsplit(str(url)) for url in (error.response.url, constants.ENDPOINT))
    return None if (host.hostname, host.port) == (hub.hostname, hub.port) else host.netloc


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in (408, 429) or status >= 500 or _refusing_storage(error) is not None
    return isinstance(error, (_TransportError, CutShortError))


def _explained(error: BaseException, what: str, repo: str, kept_bytes: int) -> LtxchainError:
    status, has_token = _status(error), huggingface_hub.get_token() is not None
    page, tokens = f"https://huggingface.co/{repo}", "https://huggingface.co/settings/tokens"
    kept = ""
    if kept_bytes:
        kept = f" The {kept_bytes / 1e9:.1f} GB so far are kept, and the same command goes on from there."
    if host := _refusing_storage(error):
        return LtxchainError(
            f"The Hugging Face hub keeps {what} on {host}, which answered {status} to every new address"
            f"{_through_proxy()}. Check that your network allows that host.{kept}"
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


def _cause(error: BaseException) -> str:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "offline mode is on, by HF_HUB_OFFLINE"
    status = _status(error)
    answer = f"{_refusing_storage(error) or 'it'} answered {status}" if status else _first_sentence(error)
    return answer + _through_proxy()


def _first_sentence(error: BaseException) -> str:
    text = _without_login(str(error).strip()) or type(error).__name__
    return re.split(r"\.\s|\n", text)[0].rstrip(".")


def _through_proxy() -> str:
    """A phrase that names the proxy between this machine and the hub, or nothing if there is none."""
    hub, proxies = urlsplit(constants.ENDPOINT), getproxies()
    scheme = next((scheme for scheme in (hub.scheme, "all") if scheme in proxies), None)
    if scheme is None or proxy_bypass(hub.netloc):
        return ""
    return f", through the proxy {_without_login(proxies[scheme])} ({scheme.upper()}_PROXY)"


def _without_login(text: str) -> str:
    """A proxy's address may hold a password, and messages get pasted in public."""
    return re.sub(r"(^|://)(?:(?!://)\S)*@", r"\1", text)
