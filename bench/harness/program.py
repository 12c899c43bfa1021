"""The annfeed program that was installed with this interpreter's package."""

import os
import sysconfig
from pathlib import Path

PROGRAM = Path(
    os.environ.get("ANNFEED_PROGRAM") or Path(sysconfig.get_path("scripts"), "annfeed")
).absolute()
