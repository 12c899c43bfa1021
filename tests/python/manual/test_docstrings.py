"""The Python reference is made from docstrings, so they must cover every name and argument."""

import ast
import doctest
import inspect
import pkgutil
import re
import textwrap
from importlib import import_module

import anndata
import numpy as np
import pandas as pd
import pytest

import annfeed
import manual
import shuffled
import support
from annfeed.types import LoaderOutput

INDEX = manual.ROOT / "docs/reference/python.md"
LISTED = re.findall(r"^ +~(annfeed\.\S+)$", INDEX.read_text(), re.MULTILINE)
# Their examples need a model. The guides have whole ones, which run.
FRAMEWORKS = "annfeed.lightning.", "annfeed.scvi.", "annfeed.transformers."


@pytest.fixture(scope="module")
def public():
    """Each class, function and type alias of the public modules, by its name."""
    names = [each.name for each in pkgutil.walk_packages(annfeed.__path__, "annfeed.")]
    with support.quietly():
        pytest.importorskip("annfeed.scvi", reason="needs scvi-tools", exc_type=ImportError)
        modules = [annfeed, *(import_module(name) for name in names if "._" not in name)]
    found = {}
    for module in modules:
        defined = [
            name
            for name, thing in vars(module).items()
            if getattr(thing, "__module__", None) == module.__name__
        ]
        for name in getattr(module, "__all__", [*defined, *inspect.get_annotations(module)]):
            if not name.startswith("_") and not inspect.ismodule(getattr(module, name)):
                found[name] = getattr(module, name)
    return found


def section(thing, title):
    """Return the names that a section of a docstring describes."""
    text = inspect.cleandoc(thing.__doc__).partition(f"\n{title}:\n")[2].partition("\n\n")[0]
    return {*re.findall(r"^    \**(\w+): ", text, re.MULTILINE)}


def check_arguments(thing, names):
    """Without a section for them, the sentences must name each one."""
    if described := section(thing, "Args"):
        assert described == names, thing
    else:
        assert names <= {*re.findall(r"`(\w+)`", thing.__doc__)}, thing


def arguments_of(function):
    return {*inspect.signature(function).parameters} - {"self"}


def attributes_of(kind):
    """Return the public names that a class declares, or sets on its instances."""
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
    on_self = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if getattr(node.value, "id", None) == "self"
    }
    names = {*inspect.get_annotations(kind), *on_self}
    return {name for name in names if not name.startswith("_")}


def check_class(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("annfeed")]
    hooks = {name for base in kind.__mro__ if base not in ours for name in dir(base)}
    members = {name for base in ours for name in vars(base) if not name.startswith("_")}
    for name in members - hooks:
        member = getattr(kind, name)
        if inspect.isfunction(member) or isinstance(member, property):
            assert member.__doc__, f"{kind.__name__}.{name} has no docstring"
        if inspect.isfunction(member):
            check_arguments(member, arguments_of(member))

    attributes = attributes_of(kind)
    if hasattr(kind, "__dataclass_fields__"):
        assert section(kind, "Args") | section(kind, "Attributes") == attributes, kind
        return
    if inspect.isfunction(vars(kind).get("__init__")):
        check_arguments(kind, arguments_of(kind.__init__))
    assert attributes - members - section(kind, "Args") <= section(kind, "Attributes") <= attributes


def test_the_index_lists_every_public_name(public):
    assert sorted(name.rpartition(".")[2] for name in LISTED) == sorted(public)


def test_every_name_argument_and_attribute_is_described(public):
    for name, thing in public.items():
        assert thing.__doc__, f"{name} has no docstring"
        if inspect.isfunction(thing):
            check_arguments(thing, arguments_of(thing))
        elif inspect.isclass(thing) and thing is not LoaderOutput:
            check_class(thing)


def test_the_index_has_the_keys_of_a_batch():
    [table] = manual.tables(INDEX)
    assert sorted(table.entries) == sorted(inspect.get_annotations(LoaderOutput))


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in 1, 2:
        rng = np.random.default_rng(seed)
        labels = {"cell_type": ["B", "T"], "donor": [f"d{seed}{n}" for n in range(5)]}
        obs = {name: pd.Categorical(rng.choice(values, 200)) for name, values in labels.items()}
        support.write(
            support.make_adata(200, 30, obs=obs, seed=seed), tmp_path, "h5ad", f"study{seed}"
        )
    shuffled.shuffle([tmp_path / "study1.h5ad", tmp_path / "study2.h5ad"], tmp_path / "atlas.zarr")

    things = [pkgutil.resolve_name(name) for name in LISTED if not name.startswith(FRAMEWORKS)]
    examples = [doctest.DocTestParser().get_examples(thing.__doc__) for thing in things]
    assert any(examples)
    for lines in examples:
        exec("".join(line.source for line in lines), {"anndata": anndata, "annfeed": annfeed})
