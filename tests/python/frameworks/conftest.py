"""Fixtures for the tests of the examples and of scvi-tools' models."""

import importlib
from importlib.util import find_spec
from pathlib import Path

import pytest

import support


@pytest.fixture(scope="module")
def example(torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3])
        yield lambda name: importlib.import_module(f"examples.{name}")


@pytest.fixture(scope="module")
def scvi(example):
    """As the example imports it, which makes up for a fault in Pyro."""
    if find_spec("scvi") is None:
        pytest.skip("needs scvi-tools")
    with support.quietly():
        return example("scvi_latent").scvi


@pytest.fixture(scope="module")
def lightning():
    with support.quietly():
        return pytest.importorskip("lightning", reason="needs lightning")


@pytest.fixture(scope="module")
def modules(scvi):
    return importlib.import_module("annfeed.scvi")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
