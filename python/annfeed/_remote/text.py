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
# What changes when a cloud's link is signed anew, and never says which file is meant.
_SIGNING = (
    r"x-amz-.*|x-goog-.*|sig|signature|expires|awsaccesskeyid|googleaccessid|key-pair-id|policy"
)
_AZURE_SIGNING = r"s[eiprstv]|sdd|ses|sip|spr|srt|sk[estv]|sk[ot]id"
_VERSION = r".*version.*|generation|snapshot|rev|revision|id"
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


def _telling_part(url: Url) -> str:
    """Return as much of the query as may say which file is meant."""
    fields = [(field.partition("=")[0].lower(), field) for field in url.query.split("&")]
    if _DATA_FILE.search(url.path):
        return "&".join(field for name, field in fields if re.fullmatch(_VERSION, name))
    signing = f"{_SIGNING}|{_AZURE_SIGNING}" if "sig" in dict(fields) else _SIGNING
    return "&".join(field for name, field in fields if not re.fullmatch(signing, name))


def shown(url: str) -> str:
    """Return a URL without its credentials or a closing slash.

    Where the query says which file is meant, as in "download?id=7", a hash stands for that part.
    """
    parts = split(url)
    if hashed := _QUERY_HASH.match(parts.query):
        return f"{parts!r}?{hashed[0]}"
    if not (query := _telling_part(parts)):
        return repr(parts)
    digest = hashlib.sha256(query.encode(errors="backslashreplace")).hexdigest()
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
