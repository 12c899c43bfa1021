"""scripts/check_layers.py, on small repositories that break one rule each."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "scripts" / "check_layers.py"
SOUND = {
    "src/base/error.h": "#include <stdio.h>",
    "src/array/array.h": '#include "base/error.h"',
    "src/array/zarr/zarr.h": '#include "array/array.h"\n#include "annfeed/common.h"',
    "cli/output/text.h": '#include "annfeed/common.h"',
    "cli/shuffle/request.h": '#include "output/text.h"',
    "cli/main.c": '#include "shuffle/request.h"',
    "tests/c/test_zarr.c": '#include "array/zarr/zarr.h"',
    "python/annfeed/collection.py": "class Collection:\n    def _place(self): ...",
    "python/annfeed/loader.py": "from annfeed._obs import tables\ncollection._place()",
    "python/annfeed/_obs/tables.py": "if TYPE_CHECKING:\n    from annfeed.loader import Loader",
    "python/annfeed/_private_apis/frames.py": "import jax._src\nframe._mgr",
    **{f"bench/{number}.{suffix}": "" for number in range(25) for suffix in "ch"},
}


def check(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return subprocess.run([sys.executable, SCRIPT], cwd=folder, capture_output=True, text=True)


def test_a_sound_layout_passes(tmp_path):
    result = check(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("src/base/a.c", '#include "array/array.h"', "may not include array/array.h"),
        ("src/array/a.c", "#include <array/zarr/zarr.h>", "may not include array/zarr/zarr.h"),
        ("src/array/a.c", '#include "zarr/zarr.h"', "may not include zarr/zarr.h"),
        ("src/array/a.c", '#include "../base/error.h"', "may not include ../base/error.h"),
        ("src/array/new/a.c", "", "is in no layer"),
        ("cli/output/a.c", '#include "shuffle/request.h"', "may not include shuffle/request.h"),
        ("cli/info/a.c", '#include "base/error.h"', "may not include base/error.h"),
        ("python/extension/a.c", '#include "base/error.h"', "may not include base/error.h"),
        ("python/annfeed/_obs/a.py", "from annfeed import loader", "may not import"),
        ("python/annfeed/_obs/a.py", "def f():\n    import annfeed.loader", "may not import"),
        ("python/annfeed/_obs/a.py", "from ..loader import Loader", "may not import"),
        ("python/annfeed/new.py", "", "is in no layer"),
        ("python/annfeed/_obs/a.py", "frame._mgr", "_mgr is private"),
        ("python/annfeed/_obs/a.py", "getattr(frame, '_mgr', None)", "_mgr is private"),
        ("python/annfeed/_obs/a.py", "from jax._src import core", "jax._src.core is private"),
        ("python/annfeed/_obs/a.py", "sys.modules['jax._src']", "jax._src is private"),
        ("python/annfeed/_obs/a.py", "import zarr.core.sync", "zarr.core.sync is private"),
        ("bench/a.py", "", "bench: has 26 source files"),
    ],
)
def test_a_violation_is_reported(tmp_path, name, text, complaint):
    result = check(tmp_path, SOUND | {name: text})
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith(str(Path(name).parent))
    assert complaint in line
