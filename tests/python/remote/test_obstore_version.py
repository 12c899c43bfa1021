"""obstore's errors are told apart by their text, which any new series may change."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version


def test_users_get_only_the_series_that_these_tests_run_with():
    pytest.importorskip("obstore", reason="needs obstore")
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    extra = map(Requirement, project["optional-dependencies"]["obstore"])
    (allowed,) = (each.specifier for each in extra if each.name == "obstore")
    tried = Version(metadata.version("obstore"))
    assert tried in allowed
    assert f"{tried.major}.{tried.minor - 1}.99" not in allowed
    assert f"{tried.major}.{tried.minor + 1}.0" not in allowed
