"""obstore, in a form that works in this process.

Its extension module starts its threads once, and a forked child that calls it waits for them for
ever. Such a child loads a second copy of the module, which starts threads of its own.
"""

import ctypes
import importlib
import importlib.machinery
import importlib.util
import multiprocessing
import os
import platform
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_EXTENSION = "obstore._obstore"
_MFD_CLOEXEC = 1
# A worker may import annfeed only after its parent has used obstore.
_is_inherited = _EXTENSION in sys.modules and multiprocessing.parent_process() is not None
_copy: Any = None
_loading = threading.Lock()


def _note_fork() -> None:
    global _is_inherited, _copy, _loading
    _is_inherited, _copy, _loading = _EXTENSION in sys.modules, None, threading.Lock()


os.register_at_fork(after_in_child=_note_fork)


def is_inherited() -> bool:
    return _is_inherited


def package() -> Any:
    try:
        return importlib.import_module("obstore.store")
    except ImportError as error:
        raise ImportError("URLs need obstore: pip install 'annfeed[obstore]'") from error


@contextmanager
def _new_file() -> Iterator[str]:
    """Give the path of an empty file, from which a library may be loaded."""
    if platform.system() != "Linux":
        with tempfile.NamedTemporaryFile(prefix="obstore-", suffix=".so") as file:
            yield file.name
        return
    # Clusters often forbid programs in /tmp. The descriptor stays open: the dynamic loader knows a
    # library by its path. A Python that was built for old systems, as conda-forge's is, has no
    # os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"obstore", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    yield f"/proc/self/fd/{descriptor}"


def _load_copy(path: str) -> Any:
    shutil.copyfile(sys.modules[_EXTENSION].__file__ or "", path)
    loader = importlib.machinery.ExtensionFileLoader(_EXTENSION, path)
    spec = importlib.machinery.ModuleSpec(_EXTENSION, loader, origin=loader.path)
    # Loading it enters its submodules under the original's names.
    originals = {
        name: each for name, each in sys.modules.copy().items() if name.startswith("obstore")
    }
    try:
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
    finally:
        sys.modules.update(originals)
    return module


def functions() -> Any:
    """Return the module with obstore's functions."""
    global _copy
    if not _is_inherited:
        return importlib.import_module(_EXTENSION)
    with _loading:
        try:
            if _copy is None:
                with _new_file() as path:
                    _copy = _load_copy(path)
        except (AttributeError, ImportError, OSError) as error:
            raise OSError(
                f"obstore cannot be started again in a forked process ({error}); start workers "
                "with multiprocessing_context='spawn'"
            ) from error
    return _copy


def kind_of(store: Any) -> str:
    """Return the name of obstore's own class, such as "S3Store"."""
    return next(each.__name__ for each in reversed(type(store).__mro__) if "Store" in each.__name__)


def rebuilt(store: Any, **changes: Any) -> Any:
    """Return a store like that one, which `functions()` takes."""
    positional, named = store.__getnewargs_ex__()
    return getattr(functions()._store, kind_of(store))(*positional, **named | changes)
