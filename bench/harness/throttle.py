"""A limit on one process's reads from a disk, through a control group made for it alone."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

LIMIT = 125_000_000  # bytes a second, as on a basic cloud volume
_ROOT = Path("/sys/fs/cgroup")


def _whole_disk(path: Path) -> str:
    number = path.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    return ((device.parent if (device / "partition").exists() else device) / "dev").read_text()


def _setting(disk: str) -> tuple[Path, str, str]:
    """This process's group, and the file and line that limit a child of it."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    groups = {controllers: path.lstrip("/") for _, controllers, path in entries}
    if "blkio" in groups:
        parent = _ROOT / "blkio" / groups["blkio"]
        return parent, "blkio.throttle.read_bps_device", f"{disk} {LIMIT}"
    return _ROOT / groups.get("", ""), "io.max", f"{disk} rbps={LIMIT}"


def _write(file: Path, line: str) -> None:
    with file.open("r+") as stream:  # never creates it, should this be an ordinary folder
        stream.write(line)


@contextlib.contextmanager
def limited(pid: int, data: Path) -> Iterator[bool]:
    """Limits the process and its future children, if that is allowed, and says whether it is.

    The process must have ended before this context does.
    """
    with contextlib.ExitStack() as stack:
        try:
            parent, file, line = _setting(_whole_disk(data).strip())
            group = parent / f"annfeed-bench-{pid}"
            group.mkdir()
            stack.callback(group.rmdir)
            _write(group / file, line)
            _write(group / "cgroup.procs", str(pid))
            allowed = True
        except OSError:
            allowed = False
        yield allowed
