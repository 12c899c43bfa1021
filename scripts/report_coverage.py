"""Print the line coverage of src/ from a build for gcov, and fail if it is too low."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

MINIMUM_PERCENT = 90
LISTED_FILES = 10
SOURCES = Path(__file__).resolve().parents[1] / "src"


def read_lines(build: Path) -> dict[Path, dict[int, bool]]:
    """Return whether each line has run. A header's has if it ran in any file that includes it."""
    objects = build / "CMakeFiles/annfeed_objects.dir/src"
    notes = [objects / f"{file.relative_to(SOURCES)}.gcno" for file in SOURCES.rglob("*.c")]
    command = ["gcov", "--json-format", "--stdout", *map(str, notes)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines: dict[Path, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for unit in map(json.loads, output.splitlines()):
        for file in unit["files"]:
            path = Path(unit["current_working_directory"], file["file"]).resolve()
            if path.is_relative_to(SOURCES) and file["lines"]:
                for line in file["lines"]:
                    lines[path.relative_to(SOURCES)][line["line_number"]] |= line["count"] > 0
    return lines


def percent_of(lines: list[bool]) -> float:
    return 100 * sum(lines) / len(lines)


def print_table(title: str, rows: dict[str, list[bool]]) -> None:
    print(title)
    for name, lines in rows.items():
        print(f"  {name:<36}{sum(lines):>6} of {len(lines):>6} lines {percent_of(lines):>6.1f}%")


def main(build: Path) -> int:
    folders: dict[str, list[bool]] = defaultdict(list)
    files: dict[str, list[bool]] = {}
    missed = build / "missed-lines.txt"
    with missed.open("w") as listing:
        for path, lines in sorted(read_lines(build).items()):
            files[f"src/{path}"] = list(lines.values())
            folders[f"src/{path.parts[0]}"] += lines.values()
            listing.writelines(f"src/{path}:{n}\n" for n in sorted(lines) if not lines[n])
    least = sorted(files, key=lambda name: percent_of(files[name]))[:LISTED_FILES]
    total = [has_run for flags in files.values() for has_run in flags]
    print_table("Least covered files", {name: files[name] for name in least})
    print_table("Folders", folders | {"total": total})
    print(f"At least {MINIMUM_PERCENT}% must run. The lines that did not are listed in {missed}")
    return int(percent_of(total) < MINIMUM_PERCENT)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
