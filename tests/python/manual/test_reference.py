"""The references of the program and the C library have every option and name, and no others."""

import re

import manual
from manual import ROOT
from program import run

COMMAND_LINE, C = (ROOT / f"docs/reference/{name}.md" for name in ("command-line", "c"))


def assert_same(documented, actual):
    assert not actual - documented, f"not in the reference: {sorted(actual - documented)}"
    assert not documented - actual, f"only in the reference: {sorted(documented - actual)}"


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
    documented = {
        f"{header}: {' '.join(entry.split())}"
        for header, text in re.findall(r"^## \[`(.+?)`(.*?)(?=^## |\Z)", C.read_text(), re.M | re.S)
        for entry in re.findall(r"^- `([^`]+)`$", text, re.MULTILINE)
    }
    assert_same(documented, actual)
