"""An h5py group that the C library cannot open by a path, read through h5py."""

from types import SimpleNamespace
from typing import Any

from annfeed.errors import FormatError


def refuse_other_files(file: Any, label: str) -> None:
    """A file from afar must not name local ones, and a link may lead anywhere in the file."""
    import h5py

    names: list[bytes] = []
    file.id.links.visit(names.append)
    for name in names:
        link = file.get(name, getlink=True)
        node = file[name] if isinstance(link, h5py.HardLink) else None
        is_elsewhere = isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
        if is_elsewhere or isinstance(link, h5py.ExternalLink):
            raise FormatError(
                f"{label}: {name.decode(errors='replace')}: its values lie in other files, which "
                "annfeed follows only from a file on a local disk; give that file's path, or an "
                "AnnData"
            )


def parts(group: Any, label: str) -> Any:
    """Return what a stream needs of an AnnData or a MuData, with the matrices left in the file."""
    members: dict[str, Any] = {
        axis: {name: _element(node) for name, node in group.get(axis, {}).items()}
        for axis in ("layers", "obsm", "obsmap")
    }
    members |= {axis: list(group.get(axis, ())) for axis in ("obsp", "varm", "varp")}
    members["uns"] = {
        name: _element(group["uns"][name]) if name.startswith("mod:") else None
        for name in group.get("uns", ())
    }
    if "mod" in group and "X" not in group:
        mod = {name: parts(each, f"{label}: mod/{name}") for name, each in group["mod"].items()}
        members |= {"mod": mod, "axis": group.attrs.get("axis", 0)}
    else:
        raw = _x_and_var(group["raw"], f"{label}: raw") if "raw/X" in group else None
        members |= {"raw": raw and SimpleNamespace(**raw), **_x_and_var(group, label)}
    return SimpleNamespace(obs=_frame(group, "obs", label), isbacked=False, **members)


def _encoding(node: Any) -> Any:
    return None if node is None else node.attrs.get("encoding-type")


def _element(node: Any) -> Any:
    import anndata

    if _encoding(node) in ("csr_matrix", "csc_matrix"):
        return anndata.io.sparse_dataset(node)
    if _encoding(node) == "dataframe":
        return anndata.io.read_elem(node)
    return node if getattr(node, "shape", None) else None


def _frame(group: Any, name: str, label: str) -> Any:
    if _encoding(group.get(name)) != "dataframe":
        raise FormatError(
            f"{label}: {name}: it is no data frame of anndata 0.7 or later; give the group of an "
            "AnnData, or the path of a file on a local disk"
        )
    return _element(group[name])


def _x_and_var(group: Any, label: str) -> dict[str, Any]:
    return {"X": _element(group.get("X")), "var": _frame(group, "var", label)}
