"""What obstore's errors mean, and trying again after those that may pass."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from annfeed._remote.service import Failure
from annfeed._remote.text import scrubbed

T = TypeVar("T")

# With ten seconds allowed for silence, a server that refuses connections is an error in half a
# minute, and one that never answers in a minute.
_RETRIES = {"max_retries": 20, "retry_timeout": timedelta(seconds=25)}
_LEAST_TRIES = 6  # however long they take, so that a few stalls in a row do not end a long job
_BACKOFF = {
    "init_backoff": timedelta(seconds=0.1),
    "max_backoff": timedelta(seconds=4),
    "base": 2,
}
_STATUS = re.compile(r"status code: (\d{3})")
# Of a server's answer only this is shown: the rest may repeat keys and signatures.
_CODE = re.compile(r"<Code>([A-Za-z]{1,40})</Code>")
_PROVIDER = re.compile(r"[\w ]+ for path External \w+ credential provider: (.*)")
_STATUS_OF_CLASS = {
    "UnauthenticatedError": 401,
    "PermissionDeniedError": 403,
    "FileNotFoundError": 404,
    "AlreadyExistsError": 412,
    "PreconditionError": 412,
    "NotSupportedError": 501,
    "NotImplementedError": 501,
}
_DENIED = "check the credentials, and that they allow reading, listing and any writing there"
_ADVICE = {
    301: "the bucket is in another region; give that as region in storage_options",
    400: "check the region, the endpoint and the credentials",
    401: _DENIED,
    403: f"{_DENIED}; without permission to list, an absent object gets this answer too, as does "
    "an S3 bucket with Requester Pays unless storage_options has request_payer=True",
    404: "check the bucket's name and the endpoint",
}
_UNREACHABLE = "check the address and the network, or allow more time in storage_options"
_CAUSES = [
    (
        r"169\.254\.169\.254|metadata\.google\.internal",
        "no credentials were found; give them in storage_options or the environment, or "
        "skip_signature=True for public data",
    ),
    ("InvalidCertificate", "the server's certificate is not trusted; see client_options"),
    ("dns error", f"the server's name is not known; {_UNREACHABLE}"),
    ("ConnectionRefused", f"the server refused the connection; {_UNREACHABLE}"),
    ("TimedOut|kind: Timeout", f"the server did not answer in time; {_UNREACHABLE}"),
    ("HttpError", f"the connection broke; {_UNREACHABLE}"),
]
_BAD_RANGE = re.compile(
    "NotPartial|RangeNotSupported|InvalidRangeRequest|UnexpectedRange|ContentRange|InvalidRange"
)


def status_of(error: Exception) -> int | None:
    """Return the HTTP status that an error has, or amounts to."""
    text = str(error)
    if _PROVIDER.match(text):
        return None  # what it quotes is another server's
    if "redirect without LOCATION" in text:
        return 301
    match = _STATUS.search(text)
    return int(match[1]) if match else _STATUS_OF_CLASS.get(type(error).__name__)


def is_denial(error: Exception) -> bool:
    return status_of(error) in (401, 403)


def is_about_range(error: Exception) -> bool:
    return status_of(error) in (416, 501) or _BAD_RANGE.search(str(error)) is not None


def _may_pass(error: Exception) -> bool:
    if type(error).__name__ != "GenericError" or is_about_range(error):
        return False
    if (status := status_of(error)) is not None:
        # S3 reports a connection that was idle for too long with status 400.
        return status in (408, 429) or status >= 500 or "<Code>RequestTimeout<" in str(error)
    return "InvalidCertificate" not in str(error)


def explain(error: Exception, secrets: object) -> str:
    text = str(error)
    if match := _PROVIDER.match(text):
        return f"the credential provider raised {scrubbed(match[1], secrets)}"
    if (status := status_of(error)) is not None:
        code = f" ({match[1]})" if (match := _CODE.search(text)) else ""
        advice = "try later" if _may_pass(error) else _ADVICE.get(status, "check what it allows")
        if "UserProjectMissing" in code:
            advice = "this bucket has Requester Pays; give user_project in storage_options"
        return f"the server answered {status}{code}; {advice}"
    for pattern, cause in _CAUSES:
        if re.search(pattern, text):
            return cause
    first_line = scrubbed(text.partition("\n")[0], secrets)
    return f"{first_line}; check the address and storage_options"


def retry_config(given: Mapping[str, Any] | None) -> dict[str, Any]:
    given = dict(given or {})
    return _RETRIES | given | {"backoff": _BACKOFF | dict(given.get("backoff", {}))}


async def retried(
    attempt: Callable[[], Awaitable[T]], config: Mapping[str, Any], secrets: object
) -> T:
    """Unlike obstore's own retries, these cover a listing or a body that breaks off."""
    start, backoff, tries = time.monotonic(), config["backoff"], 0
    pause = backoff["init_backoff"].total_seconds()
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not _may_pass(error):
                raise
            cause = explain(error, secrets)
        tries, seconds = tries + 1, time.monotonic() - start
        is_late = tries >= _LEAST_TRIES and seconds > config["retry_timeout"].total_seconds()
        if tries > config["max_retries"] or is_late:
            count = "1 try" if tries == 1 else f"{tries} tries"
            raise Failure(f"after {count} in {seconds:.1f} s, {cause}")
        await asyncio.sleep(pause * _jitter.uniform(0.5, 1))
        pause = min(pause * backoff["base"], backoff["max_backoff"].total_seconds())


# Not the shared generator, which belongs to the user and is seeded alike on all ranks.
_jitter = random.SystemRandom()
