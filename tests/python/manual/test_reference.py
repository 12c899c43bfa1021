"""The reference pages have every public name, argument and option, and no others."""

import ast
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import annfeed
import manual
import support
from manual import ROOT
from program import run

PYTHON, COMMAND_LINE, C = (
    ROOT / f"docs/reference/{name}.md" for name in ("python", "command-line", "c")
)


def assert_same(documented, actual):
    assert not actual - documented, f"not in the reference: {sorted(actual - documented)}"
    assert not documented - actual, f"only in the reference: {sorted(documented - actual)}"


def arguments_in(signature):
    """A default that is no plain value is "...". Keywords have no order."""
    found = [each for each in signature.parameters.values() if each.name != "self"]
    found.sort(key=lambda each: (each.kind, each.name if each.kind == each.KEYWORD_ONLY else ""))

    def shown(each):
        is_plain = each.default is each.empty or "{" not in repr(each.default)
        return each.replace(annotation=each.empty, default=each.default if is_plain else ...)

    return str(inspect.Signature([*map(shown, found)]))


def written_arguments(text):
    return arguments_in(inspect.signature(eval(f"lambda {text}: None")))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("annfeed")


def own_names(kind):
    """Those that the class itself defines, or sets on its instances."""
    nodes = ast.walk(ast.parse(inspect.getsource(kind)))
    on_self = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if getattr(node.value, "id", None) == "self"
    }
    return {*vars(kind), *inspect.get_annotations(kind), *on_self}


def members(kind, public):
    """Leave out what it has from another public class, and another library's hooks."""
    found = set()
    for base in reversed(kind.__mro__):
        if base is kind or (is_ours(base) and base not in public):
            found |= own_names(base)
    for base in kind.__mro__[1:]:
        if base in public:
            found -= own_names(base)
        elif not is_ours(base):
            found -= set(dir(base))
    return {name for name in found if not name.startswith("_")}


def public_things():
    """Return each class, function and type alias of the public modules, by its name."""
    found = {}
    names = [each.name for each in pkgutil.walk_packages(annfeed.__path__, "annfeed.")]
    for module in [annfeed, *(import_module(name) for name in names if "._" not in name)]:
        defined = [
            name
            for name, thing in vars(module).items()
            if getattr(thing, "__module__", None) == module.__name__
        ]
        for name in getattr(module, "__all__", [*defined, *inspect.get_annotations(module)]):
            if not name.startswith("_") and not inspect.ismodule(getattr(module, name)):
                found[name] = getattr(module, name)
    return found


def described(name, thing):
    """Return the name, and for what is called also its arguments."""
    code = vars(thing).get("__init__") if inspect.isclass(thing) else thing
    # Not the __init__ that a dataclass is given.
    if inspect.isfunction(code) and code.__code__.co_filename.endswith(".py"):
        return {name, name + arguments_in(inspect.signature(code))}
    return {name}


def python_api():
    things, found = public_things(), set()
    classes = [thing for thing in things.values() if inspect.isclass(thing)]
    for name, thing in things.items():
        found |= described(name, thing)
        for member in members(thing, classes) if thing in classes else ():
            found |= described(f"{name}.{member}", getattr(thing, member, None))
    return found


def entry_for(name, arguments):
    return {name} if arguments is None else {name, name + written_arguments(arguments)}


def documented_in(section, table):
    """A name with a dot is a member of the classes above it, or else of the section's."""
    home = pkgutil.resolve_name(section)
    owners = [] if inspect.ismodule(home) else [home.__name__]
    if table.title == "Argument":
        # Those with a default are keywords.
        given = sorted(table.entries, key=lambda text: (text.startswith("*"), "=" in text))
        given.insert(sum("=" not in text and "*" not in text for text in given), "*")
        return entry_for(".".join(owners + table.header), ", ".join(given))
    found, follows_member = set(), False
    for entry in table.entries:
        dot, name, arguments = re.fullmatch(r"(\.?)(\w+)(?:\((.*)\))?", entry).groups()
        if dot:
            found.update(*(entry_for(f"{owner}.{name}", arguments) for owner in owners))
        else:
            found |= entry_for(name, arguments)
            owners = [name] if follows_member else [*owners, name]
        follows_member = bool(dot)
    return found


def test_the_python_reference_is_the_package():
    with support.quietly():
        pytest.importorskip("annfeed.scvi", reason="needs scvi-tools", exc_type=ImportError)
    tables = manual.tables(PYTHON)
    documented = set().union(*(documented_in(table.section, table) for table in tables))
    assert_same(documented, python_api())


def test_the_command_line_reference_is_the_programs_help():
    commands = re.findall(r"^  (\w+) ", run("--help").stdout.partition("commands:")[2], re.M)
    actual = {
        f"annfeed {command} {option}"
        for command in commands
        for option in re.findall(r"^  (-.*?) {2}", run(command, "--help").stdout, re.MULTILINE)
        if option != "-h, --help"
    }
    documented = {
        f"{section} {entry}"
        for table in manual.tables(COMMAND_LINE)
        if table.title == "Option"
        for section in ([table.section] if table.section else [f"annfeed {c}" for c in commands])
        for entry in table.entries
    }
    assert_same(documented, actual)


def test_the_reference_has_each_variable_that_is_read_from_the_environment():
    sources = [path for folder in ("src", "cli") for path in (ROOT / folder).rglob("*.c")]
    code = "".join(path.read_text() for path in sources)
    [table] = [table for table in manual.tables(COMMAND_LINE) if table.title == "Variable"]
    read = re.findall(r'(?:getenv\(|environment_count\(|find_launched\(root, )"(\w+)"', code)
    assert_same({*table.entries}, {*read})


def declared_names(declarations, separator):
    """Return the names in a list of arguments, fields or constants."""
    plain = re.sub(r"\(\*(\w+)\)\([^()]*\)", r"\1", declarations)  # pointers to functions
    parts = re.sub(r"\[.*?\]| = -?\w+", "", plain).split(separator)
    names = [re.findall(r"\w+", part)[-1] for part in parts if part.strip()]
    return ", ".join(name for name in names if name != "void")


def declared_in(header):
    code = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    found = {*re.findall(r"#define (ANNFEED_\w+) ", code)} - {"ANNFEED_API"}
    code = re.sub(r"#.*", "", code)
    found |= {*re.findall(r"typedef struct \w+ (\w+);", code)}
    for kind, body, name in re.findall(r"typedef (struct|enum) \{(.*?)\} (\w+);", code, re.DOTALL):
        found.add(f"{name} {{{declared_names(body, ';' if kind == 'struct' else ',')}}}")
    for name, arguments in re.findall(r"ANNFEED_API[^(]*?(\w+)\((.*?)\);", code, re.DOTALL):
        found.add(f"{name}({declared_names(arguments, ',')})")
    unmatched = {*re.findall(r"\bannfeed_\w+(?=\()|(?<=\} )annfeed_\w+", code)}
    assert unmatched <= {re.match(r"\w+", entry)[0] for entry in found}
    return found


def test_the_c_reference_is_the_headers():
    headers = (ROOT / "include/annfeed").glob("*.h")
    actual = {f"{header.name}: {entry}" for header in headers for entry in declared_in(header)}
    tables = manual.tables(C)
    assert_same(
        {f"{table.section}: {entry}" for table in tables for entry in table.entries}, actual
    )
