"""The peers other than annbatch. Each module has an `open_feed`."""

import os
import tempfile

# lamindb would otherwise connect, on import, to the instance that the user last worked with.
_LAMIN_HOME = tempfile.TemporaryDirectory()
os.environ["LAMIN_SETTINGS_DIR"] = os.environ["LAMIN_CACHE_DIR"] = _LAMIN_HOME.name
os.environ.pop("LAMIN_CURRENT_INSTANCE", None)
