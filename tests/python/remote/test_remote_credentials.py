"""The clouds' URLs, and where credentials come from. Every request goes to a server of ours."""

import json
import pickle
import shutil
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
import zarr

import shuffled
import support
from annfeed import DatasetCollection
from annfeed._remote.place import Remote
from annfeed.errors import StorageError
from remote import all_text_of, in_forked_child, load
from servers import KEY_ID, SECRET, impatient

SAS = f"sv=2024-11-04&sp=r&sig={SECRET}%2B%2F%3D"


def parsed(url, **options):
    """Return obstore's settings for a URL, and the key of its root document. Nothing is sent."""
    pytest.importorskip("obstore", reason="needs obstore")
    place = Remote.from_url(url, {"skip_signature": True} | options)
    store = place.backend()._store
    return store.config, f"{store.prefix or ''}/{place.key('zarr.json')}".lstrip("/")


@pytest.mark.parametrize(
    ("start", "bucket", "region"),
    [
        ("s3.amazonaws.com/cells", "cells", None),
        ("s3.eu-west-1.amazonaws.com/cells", "cells", "eu-west-1"),
        ("s3-us-west-2.amazonaws.com/my.cells", "my.cells", "us-west-2"),
        ("s3.dualstack.us-gov-west-1.amazonaws.com/cells", "cells", "us-gov-west-1"),
        ("cells.s3.amazonaws.com", "cells", None),
        ("cells.s3-ap-southeast-2.amazonaws.com", "cells", "ap-southeast-2"),
        ("my.s3.cells.s3.eu-west-1.amazonaws.com", "my.s3.cells", "eu-west-1"),
        ("s3cells.s3.eu-west-1.amazonaws.com", "s3cells", "eu-west-1"),
    ],
)
def test_each_form_of_amazons_urls_names_its_object(start, bucket, region):
    url = f"https://{start}/a%20b/c.zarr"
    config, key = parsed(url)
    assert (config["bucket"], config.get("region"), key) == (bucket, region, "a b/c.zarr/zarr.json")
    assert parsed(url, aws_region="given")[0]["region"] == "given"


@pytest.mark.parametrize(
    "start", ["https://lab.blob.core.windows.net/box", "abfss://box@lab.dfs.core.windows.net"]
)
def test_the_query_of_an_azure_url_is_its_token_unless_one_is_given(start):
    config, key = parsed(f"{start}/a/c.zarr?{SAS}")
    assert (config["account_name"], config["container_name"]) == ("lab", "box")
    assert (config["sas_key"], key) == (SAS, "a/c.zarr/zarr.json")
    assert parsed(f"{start}/a/c.zarr?{SAS}", sas_token="sig=given")[0]["sas_key"] == "sig=given"


def test_an_azure_token_is_sent_but_neither_recorded_nor_shown(web, web_proxy, small, tmp_path):
    path = shutil.copytree(small.path / "dataset_1", tmp_path / "box/data.zarr")
    with support.quietly():
        zarr.consolidate_metadata(path)
    url, output = f"az://box/data.zarr?{SAS}", tmp_path / "out.zarr"
    options = {"endpoint": web.url(tmp_path, web_proxy), "account_name": "dummy"}
    options |= {"msi_endpoint": web_proxy.url} | impatient(retries=0)
    web_proxy.fault = lambda request: "deny" if "comp=list" in request.target else None
    loader = load(url, options)
    support.assert_streams(loader, small.expected.X[-loader.n_obs :])
    collection = shuffled.shuffle(url, output, storage_options=options, obs=[])
    for request in web_proxy.requests:
        assert parse_qs(urlsplit(request.target).query)["sig"] == [f"{SECRET}+/="]
    assert set(collection.obs()["src_path"]) == {"az://box/data.zarr"}
    texts = [repr([loader, loader.state_dict(), DatasetCollection(url, storage_options=options)])]
    texts += [document.read_text() for document in output.rglob("*.json")]
    for fault in "deny", "fail", "reset", "malformed":
        web_proxy.spoil(1, [fault])
        with pytest.raises(StorageError) as caught:
            load(url, options)
        texts.append(all_text_of(caught.value))
    assert SECRET not in "".join(texts)


def test_a_credential_providers_error_is_passed_on(s3, s3_proxy, small_url):
    def provider():
        raise FileNotFoundError(f"log in again; status code: 404 from https://sso/?{SAS}")

    options = {"endpoint": s3_proxy.url, "credential_provider": provider}
    words = "credential provider raised FileNotFoundError: log in again"
    with pytest.raises(StorageError, match=f"{small_url}.*{words}") as caught:
        DatasetCollection(small_url, storage_options=options).obs()
    assert SECRET not in all_text_of(caught.value)
    assert not s3_proxy.requests


@pytest.fixture
def aws(s3_proxy, tmp_path, monkeypatch):
    """A home folder with AWS's files. A search for the machine's role would end at our proxy."""
    pytest.importorskip("boto3", reason="needs boto3")
    (folder := tmp_path / ".aws").mkdir()
    printed = json.dumps({"Version": 1, "AccessKeyId": "tool-id", "SecretAccessKey": SECRET})
    (folder / "printed").write_text(printed)
    (folder / "credentials").write_text(
        f"[default]\naws_access_key_id = default-id\naws_secret_access_key = {SECRET}\n"
        f"[lab]\naws_access_key_id = lab-id\naws_secret_access_key = {SECRET}\n"
    )
    (folder / "config").write_text(
        f"[profile lab]\nregion = eu-north-1\nendpoint_url = {s3_proxy.url}\n"
        f"[profile tool]\ncredential_process = cat {folder}/printed\n"
        "[profile empty]\nregion = eu-north-1\n"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AWS_CONFIG_FILE")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3_proxy.url)
    return folder


KEYS = {"access_key_id": KEY_ID, "secret_access_key": SECRET}


@pytest.mark.parametrize(
    ("variables", "options", "key", "region"),
    [
        ({}, {}, "default-id", "us-east-1"),
        ({"profile": "lab"}, {}, "lab-id", "eu-north-1"),
        ({"profile": "tool"}, {}, "tool-id", "us-east-1"),
        ({"profile": "lab", "region": "us-west-2"}, {}, "lab-id", "us-west-2"),
        ({"profile": "lab"}, {"region": "us-west-1"}, "lab-id", "us-west-1"),
        ({"profile": "lab"} | KEYS, {}, KEY_ID, "us-east-1"),
        ({"profile": "absent"}, {"config": KEYS}, KEY_ID, "us-east-1"),
    ],
)
def test_a_profile_signs_unless_options_or_variables_say_otherwise(
    aws, s3_proxy, small_url, monkeypatch, variables, options, key, region
):
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    place = Remote.from_url(small_url, {"endpoint": s3_proxy.url} | options)
    assert place.can_list
    [request] = s3_proxy.requests
    assert f"Credential={key}/" in request.head
    assert f"/{region}/s3/" in request.head


def test_a_profile_names_its_server(aws, s3_proxy, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert parsed("s3://cells/a", skip_signature=False)[0]["endpoint"] == s3_proxy.url
    monkeypatch.delenv("AWS_PROFILE")
    assert "endpoint" not in parsed("s3://cells/a", skip_signature=False)[0]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_worker_reads_the_profile_for_itself(aws, s3_proxy, small, small_url):
    loader = load(f"{small_url}/dataset_1", {"endpoint": s3_proxy.url})
    in_forked_child(lambda: support.assert_streams(loader, small.expected.X[-loader.n_obs :]))
    assert all("Credential=default-id/" in request.head for request in s3_proxy.requests)
    assert SECRET.encode() not in pickle.dumps(loader)


@pytest.mark.parametrize("profile", ["absent", "empty"])
def test_a_profile_without_credentials_is_an_error(aws, s3_proxy, monkeypatch, profile):
    monkeypatch.setenv("AWS_PROFILE", profile)
    with pytest.raises(ValueError, match=r"s3://cells/.*no credentials.*check AWS_PROFILE"):
        load("s3://cells/a", {"endpoint": s3_proxy.url})


def test_without_boto3_the_error_names_the_extra(aws, s3_proxy, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(ImportError, match=r"boto3.*annfeed\[obstore\]"):
        load("s3://cells/a", {"endpoint": s3_proxy.url})
