"""A small sample of what `make fuzz-h5ad` tries."""

from pathlib import Path

import h5py

from support import run_python

SCRIPT = Path(__file__).parents[2] / "fuzz" / "change_h5ad.py"
# Fills new memory with rubbish, so that a use of it goes wrong every time.
RUBBISH = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"}


def test_a_changed_byte_is_never_a_crash_a_hang_or_a_foreign_exception():
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    lines = run_python(code, SCRIPT, "--changes", 50, **RUBBISH).splitlines()
    assert len(lines) == 5
    assert all("'read'" in line and "'refused'" in line for line in lines)


def test_a_damaged_index_of_a_large_group_is_refused(tmp_path):
    path = tmp_path / "large.h5ad"
    with h5py.File(path, "w", libver=("v110", "v110")) as file:
        for number in range(20):
            file.create_group(f"group{number}")
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"BTLF") + 20] ^= 1
    path.write_bytes(contents)
    code = """
        import sys, annfeed
        try:
            annfeed.Loader().add_paths(sys.argv[1])
        except annfeed.CorruptDataError as error:
            print(error)
    """
    assert "large.h5ad" in run_python(code, path, **RUBBISH)
