"""Holds the repository to its layout; run it from the root.

A file may use its own layer and the earlier ones, only _private_apis may use other packages'
private names, and no folder may grow beyond what can be seen at a glance.
"""

import ast
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# Every folder is a layer, and so is each module at the top of the package. "." is the root itself.
LAYERS = {
    "src": """
        base gene_file
        kernel kernel/thinning kernel/tokens kernel/layout kernel/vector kernel/x86 kernel/arm
        codec/step codec/compressors codec/filters codec/blosc codec/packed codec
        store
        array array/zarr array/hdf5 array/hdf5/check array/hdf5/linked array/hdf5/backend
        anndata anndata/columns collection/record tenx mudata dataset collection/provenance
        anndata/write
        parallel join/columns join/matrices mixing
        sampler load/transform load/tokens load
        extsort collection/commit shuffle/mtx
        shuffle/stream shuffle/inputs shuffle/choice shuffle/prepare shuffle/plan shuffle/append
        shuffle/repeats shuffle/passes shuffle/cluster shuffle
        annotate verify stats stats/variable
    """,
    "cli": "output package arguments measure bench info shuffle genes tune verify .",
    "python/annfeed": """
        _core _text _threads _arguments errors types _private_apis _registration codec
        _remote _obs _inputs
        _requests abc samplers tokens
        _outputs _epoch _frameworks
        _split _preshuffle _collection collection _stats _adding loader
        _program _datamodules lightning _scvi scvi transformers __init__
    """,
}
PACKAGE = Path("python/annfeed")
# The package's modules use private members of its public classes, which these define.
PUBLIC_CLASSES = "abc", "collection", "loader", "samplers", "tokens"
DOCUMENTED_NAMES = {"_asdict", "_getframe", "_replace"}
PRIVATE_MODULE = re.compile(r"(?!annfeed\.)\w+(\.\w+)*\._[a-z][\w.]*|zarr\.core\b.*")
MOST_SOURCES = 25
SOURCE_SUFFIXES = ".c", ".py", ".sh"
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)


def layer_of(path: Path) -> tuple[str, str]:
    """Return a file's root and its layer there; two empty names if it has no root."""
    root = next((root for root in LAYERS if path.is_relative_to(root)), "")
    inner = path.relative_to(root)
    if path.is_relative_to(PACKAGE):
        return root, inner.parts[0].partition(".")[0]
    return root, str(inner.parent) if root else ""


def may_use(path: Path, used: Path) -> bool:
    (root, layer), (used_root, used_layer) = layer_of(path), layer_of(used)
    order = LAYERS.get(root, "").split()
    if layer not in order:  # Whatever is in no layer has the public API alone.
        return not used_root
    return root == used_root and used_layer in order[: order.index(layer) + 1]


def include_faults(path: Path) -> Iterator[str]:
    for quote, name in INCLUDE.findall(path.read_text()):
        # The compiler looks beside the file, then at the file's own root.
        folders = [path.parent] * (quote == '"') + [layer_of(path)[0] or "src", "src"]
        header = next((each for folder in folders if (each := Path(folder, name)).is_file()), None)
        may_include = header is None or may_use(path, header) or not layer_of(header)[0]
        if ".." in name or name.startswith("/") or not (may_include or path.parts[0] == "tests"):
            yield f"{path}: may not include {name}"


def running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walk all but what is there only for the type checker."""
    yield node
    is_typing = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_typing else ast.iter_child_nodes(node):
        yield from running_nodes(child)


def imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def import_faults(path: Path) -> Iterator[str]:
    for node in running_nodes(ast.parse(path.read_text())):
        for name in imported(node):
            package, module, *_ = *name.split("."), "__init__"
            if not package or (package == "annfeed" and not may_use(path, PACKAGE / module)):
                yield f"{path}:{node.lineno}: may not import {name}"


def defined_members(path: Path) -> set[str]:
    """Return the methods and attributes that a file's classes give themselves."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            names.add(node.attr)
    return names


def private_names(node: ast.AST) -> list[str]:
    """Return the private attributes and modules that one node names, other than its object's."""
    match node:
        case ast.Attribute(value=ast.Name(id="self" | "cls")):
            return []
        case (
            ast.Attribute(attr=name)
            | ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                args=[_, ast.Constant(value=str(name)), *_],
            )
        ):
            return [name] if re.match("_(?!_)", name) else []
        case ast.Constant(value=str(name)):
            return [name] if PRIVATE_MODULE.fullmatch(name) else []
    return [name for name in imported(node) if PRIVATE_MODULE.fullmatch(name)]


def private_name_faults(modules: list[Path]) -> Iterator[str]:
    public = [path for path in modules if layer_of(path)[1] in PUBLIC_CLASSES]
    shared = DOCUMENTED_NAMES.union(*map(defined_members, public))
    for path in modules:
        if layer_of(path)[1] != "_private_apis":
            ours = shared | defined_members(path)
            for node in running_nodes(ast.parse(path.read_text())):
                for name in set(private_names(node)) - ours:
                    yield f"{path}:{node.lineno}: {name} is private, so it belongs in _private_apis"


def faults(paths: list[Path]) -> Iterator[str]:
    for path in paths:
        root, layer = layer_of(path)
        if root and path.suffix in (".c", ".h", ".py") and layer not in LAYERS[root].split():
            yield f"{path}: is in no layer; add {layer} to scripts/check_layers.py"
        elif path.suffix in (".c", ".h"):
            yield from include_faults(path)
        elif root and path.suffix == ".py":
            yield from import_faults(path)
    yield from private_name_faults([p for p in paths if p.suffix == ".py" and layer_of(p)[0]])
    for folder, count in Counter(p.parent for p in paths if p.suffix in SOURCE_SUFFIXES).items():
        if count > MOST_SOURCES:
            yield f"{folder}: has {count} source files, and may have {MOST_SOURCES}; divide it"


if __name__ == "__main__":
    command = "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    listed = map(Path, subprocess.check_output(command, text=True).split("\0"))
    sys.exit("\n".join(sorted(faults([path for path in listed if path.is_file()]))) or None)
