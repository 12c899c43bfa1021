"""A limit on one process's reads or memory, through a control group made for it alone."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

LIMIT = 125_000_000  # bytes a second, as on a basic cloud volume
MEMORY = 900_000_000  # bytes, page cache included
_ROOT = Path("/sys/fs/cgroup")
_Setting = tuple[str, str]  # a group's file, and the line for it
_Limit = tuple[Path, _Setting]  # this process's group, and what limits a child of it


def _whole_disk(path: Path) -> str:
    number = path.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    return ((device.parent if (device / "partition").exists() else device) / "dev").read_text()


def _choose(controller: str, first_version: _Setting, second_version: _Setting) -> _Limit:
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    groups = {controllers: path.lstrip("/") for _, controllers, path in entries}
    if controller in groups:
        return _ROOT / controller / groups[controller], first_version
    return _ROOT / groups.get("", ""), second_version


def _on_reads(data: Path) -> _Limit:
    disk = _whole_disk(data).strip()
    first = "blkio.throttle.read_bps_device", f"{disk} {LIMIT}"
    return _choose("blkio", first, ("io.max", f"{disk} rbps={LIMIT}"))


def _on_memory(_data: Path) -> _Limit:
    return _choose("memory", ("memory.limit_in_bytes", str(MEMORY)), ("memory.max", str(MEMORY)))


_LIMITS: dict[str, Callable[[Path], _Limit]] = {"limited": _on_reads, "memory": _on_memory}


def _write(file: Path, line: str) -> None:
    with file.open("r+") as stream:  # never creates it, should this be an ordinary folder
        stream.write(line)


@contextlib.contextmanager
def limited(pid: int, data: Path, condition: str) -> Iterator[bool]:
    """Limits the process and its future children as the condition asks, and says whether it did.

    The process must have ended before this context does.
    """
    if condition not in _LIMITS:
        yield False
        return
    with contextlib.ExitStack() as stack:
        try:
            parent, (file, line) = _LIMITS[condition](data)
            group = parent / f"annfeed-bench-{pid}"
            group.mkdir()
            stack.callback(group.rmdir)
            _write(group / file, line)
            _write(group / "cgroup.procs", str(pid))
            allowed = True
        except OSError:
            allowed = False
        yield allowed
