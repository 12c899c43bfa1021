"""Starts the annfeed program. It lies outside the package, whose import takes half a second."""

# Until `main` runs, Ctrl-C prints a traceback, so only what Python has loaded already is imported
# here. `signal` is this module with enums, which take about as long as Python's own start.
import _signal as signal  # type: ignore[import-not-found]
import os
import sys


def main() -> None:
    # Python has changed these, and the commands expect them as a shell gives them.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)

    from importlib.machinery import PathFinder
    from importlib.util import find_spec, module_from_spec

    package = find_spec("annfeed")
    spec = package and PathFinder.find_spec("annfeed._core", package.submodule_search_locations)
    if spec is None:
        sys.exit(f"annfeed: its package is not on the path of {sys.executable}; install it again")
    core = sys.modules[spec.name] = module_from_spec(spec)
    core.run_program([os.fsencode(argument) for argument in sys.argv[1:]])
