"""Starts the annfeed program. It lies outside the package, whose import takes half a second."""

import os
import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> None:
    # Python has changed these, and the commands expect them as a shell gives them.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    package = find_spec("annfeed")
    spec = package and PathFinder.find_spec("annfeed._core", package.submodule_search_locations)
    if spec is None:
        sys.exit(f"annfeed: its package is not on the path of {sys.executable}; install it again")
    core = sys.modules[spec.name] = module_from_spec(spec)
    core.run_program([os.fsencode(argument) for argument in sys.argv[1:]])
