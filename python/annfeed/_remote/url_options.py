"""What obstore is told for a URL, where it would not work that out by itself."""

import base64
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from annfeed._remote.text import AZURE_SCHEMES, Url, scrubbed

# Of these, obstore knows some, and takes a bucket whose name starts with s3 for a path-style URL.
_AMAZON_HOST = re.compile(
    r"(?:(?P<bucket>.+)\.)?s3(?:\.dualstack)?(?:[.-](?P<region>[a-z]{2}(?:-[a-z]+)+-\d+))?"
    r"\.amazonaws\.com"
)
_AZURE_HOST = re.compile(r"[^.]+\.(blob|dfs)\.(core\.windows\.net|fabric\.microsoft\.com)")
_AWS_SIGNATURE = re.compile(r"(^|[?&])(X-Amz-)?Signature=", re.IGNORECASE)
_AWS_CREDENTIALS = {"access_key_id", "credential_provider", "skip_signature"}
_AWS_ROLES = {"role_arn", "container_credentials_full_uri", "container_credentials_relative_uri"}
# boto3 hands out credentials that last for at least this long.
_CREDENTIALS_LAST = timedelta(minutes=10)


def _names(*settings: Mapping[str, Any]) -> set[str]:
    """Return the names that have a value, without the prefix that obstore allows them."""
    items = [item for each in settings for item in {**each, **(each.get("config") or {})}.items()]
    return {name.lower().removeprefix("aws_") for name, value in items if value}


def is_presigned(query: str) -> bool:
    """Such a URL is for a plain download, though obstore would take its host for a bucket's."""
    return _AWS_SIGNATURE.search(query) is not None


def divide(url: Url, given: Mapping[str, Any]) -> tuple[str, dict[str, Any], str]:
    """Return the URL of the bucket or server, the options for it, and the prefix within it."""
    # Whoever names an http:// address or endpoint means to allow it.
    client: dict[str, Any] = {"allow_http": url.scheme != "https"}
    client |= given.get("client_options") or {}
    if url.user and url.scheme not in ("http", "https"):
        raise ValueError(f"{url!r}: give credentials in storage_options, not in the URL")
    if url.user:
        pair = url.user if ":" in url.user else f"{url.user}:"
        header = {"Authorization": f"Basic {base64.b64encode(unquote_to_bytes(pair)).decode()}"}
        client["default_headers"] = header | dict(client.get("default_headers", {}))
    options, names = {**given, "client_options": client}, _names(given)
    # obstore has no setting for Requester Pays on Google Cloud, which takes only this header.
    if (project := options.pop("user_project", None)) and url.scheme == "gs":
        client["default_headers"] = {"x-goog-user-project": project} | dict(
            client.get("default_headers", {})
        )
    if is_presigned(url.query):
        return f"{url.scheme}://{url.host}{url.path.rstrip('/')}?{url.query}", options, ""
    first, prefix = "", url.path.strip("/")
    amazon = _AMAZON_HOST.fullmatch(url.host) if url.scheme == "https" else None
    if url.scheme == "https" and not (amazon and amazon["bucket"]):
        first, _, prefix = prefix.partition("/")  # which may be a bucket
    if amazon:
        if amazon["region"] and "region" not in names:
            options["region"] = amazon["region"]
        return f"s3://{amazon['bucket'] or first}/", options, unquote(prefix)
    is_azure = url.scheme in AZURE_SCHEMES or (
        url.scheme == "https" and _AZURE_HOST.fullmatch(url.host)
    )
    if is_azure and url.query and not any("sas_" in name for name in names):
        options["sas_key"] = url.query
    root = f"{url.scheme}://{url.host}/{first}" + (f"?{url.query}" if url.query else "")
    return root, options, unquote(prefix)


def of_aws_profile(root: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the files in ~/.aws add to the options and the variables, which come first."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    names = _names(options, variables)
    has_credentials = names & _AWS_CREDENTIALS or _names(options) & _AWS_ROLES
    if has_credentials or not root.startswith(("s3://", "s3a://")):
        return {}
    try:
        return _read_profile(names)
    except ImportError as error:
        raise ImportError("S3's credentials need boto3: pip install 'annfeed[obstore]'") from error
    except Exception as error:
        cause = scrubbed(str(error), options)
    raise ValueError(
        f"{root}: the AWS profile gives no credentials ({cause}); check AWS_PROFILE and the files "
        "in ~/.aws, or give credentials in storage_options, or skip_signature=True for public data"
    )


def _read_profile(names: set[str]) -> dict[str, Any]:
    import boto3
    from obstore.auth.boto3 import Boto3CredentialProvider

    session = boto3.Session()
    if not session.available_profiles:
        return {}  # obstore finds a machine's or a container's role itself
    provider = Boto3CredentialProvider(session, ttl=_CREDENTIALS_LAST)
    if names & {"region", "default_region"}:
        provider.config = {}
    endpoint = session.client("s3").meta.endpoint_url
    if not endpoint.endswith(".amazonaws.com") and not names & {"endpoint", "endpoint_url"}:
        provider.config["endpoint"] = endpoint
    return {"credential_provider": provider}
