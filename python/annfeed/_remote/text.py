"""URLs and other people's error texts, without the credentials in them."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

# A password may hold a bare "/", as AWS's keys do; only a port is all digits.
_URL = re.compile(
    r"(.*?)://(?:([^/?#]*|[^/?#:\[]*:(?!\d*(?:[/?#]|$)).*)@)?([^/?#]*)([^?#]*)\??([^#]*)", re.DOTALL
)
_URL_IN_TEXT = re.compile(r"""\w+://[^\s"'<>]+""")
_DATA_FILE = re.compile(r"\.(?:h5ad|h5mu|h5|zarr|zip|parquet|pq)(?:/|$)")
# A signed link keeps its name when it is renewed.
_SIGNATURE = re.compile(r"(?:^|&)[^=&]*(?:sig|token|expires)", re.IGNORECASE)
_QUERY_HASH = re.compile(r"query-[0-9a-f]{8}\b")
AZURE_SCHEMES = ("az", "abfs", "abfss", "adl", "azure")
_SHORTEST_SECRET = 4


class Url(NamedTuple):
    scheme: str
    user: str
    host: str
    path: str
    query: str

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path.rstrip('/')}"


def split(url: str) -> Url:
    match = _URL.match(url)
    if match is None:
        raise ValueError("a URL starts with a scheme, such as s3://")
    scheme, user, host, path, query = match.groups("")
    if scheme.lower() in AZURE_SCHEMES and user and ":" not in user:
        user, host = "", f"{user}@{host}"  # that is the container
    return Url(scheme.lower(), user, host, path, query)


def shown(url: str) -> str:
    """Return a URL without its credentials or a closing slash.

    Where only the query says which file is meant, as in "download?id=7", a hash stands for it.
    """
    parts = split(url)
    if hashed := _QUERY_HASH.match(parts.query):
        return f"{parts!r}?{hashed[0]}"
    if not parts.query or _DATA_FILE.search(parts.path) or _SIGNATURE.search(parts.query):
        return repr(parts)
    digest = hashlib.sha256(parts.query.encode(errors="backslashreplace")).hexdigest()
    return f"{parts!r}?query-{digest[:8]}"


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, str):
        yield from (value, unquote(value))


def scrubbed(text: str, secrets: object = None) -> str:
    """Return a text without what its URLs hide, and without any string found in `secrets`."""
    text = _URL_IN_TEXT.sub(lambda match: shown(match[0]), text)
    for secret in sorted(_texts(secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text
