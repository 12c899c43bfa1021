"""A small sample of what `make fuzz-h5ad` tries."""

from pathlib import Path

from support import run_python

SCRIPT = Path(__file__).parents[1] / "fuzz" / "change_h5ad.py"


def test_a_changed_byte_is_never_a_crash_a_hang_or_a_foreign_exception():
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    lines = run_python(code, SCRIPT, "--changes", 50).splitlines()
    assert len(lines) == 4
    assert all("'read'" in line and "'refused'" in line for line in lines)
