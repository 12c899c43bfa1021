#!python
"""Starts the annfeed program, which must lie beside the libraries that its wheel bundles."""

import os
import signal
import sys

# Python ignores these, and the program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)

# auditwheel's own launcher looks in one folder only, and so fails after `pip install --user`.
for folder in sys.path:
    program = os.path.join(folder, "annfeed.scripts", "annfeed")
    if os.path.isfile(program):
        os.execv(program, sys.argv)
sys.exit(f"annfeed: its package is not on the path of {sys.executable}; install it again")
