"""Errors and warnings. A message names the file, the element, the cause and what to do."""

import re

from annfeed._text import printable


class AnnfeedError(Exception):
    """The base of the errors that the C library reports."""

    def __str__(self) -> str:
        text = super().__str__()
        # A DataLoader raises its worker's error anew, with the worker's traceback as the message.
        # What that quotes of ours has been through here once, so its line breaks are no file's.
        if re.match(rf"Caught {type(self).__name__} [\w ]+\.\nOriginal Traceback", text):
            return "\n".join(map(printable, text.split("\n")))
        return printable(text)


class FormatError(AnnfeedError):
    """A file is not AnnData, lacks the element asked for, or uses an unsupported feature."""


class CorruptDataError(AnnfeedError):
    """A file is damaged or cut, or was changed while it was open."""


class MismatchError(FormatError, ValueError):
    """Inputs cannot be joined, for instance because their gene lists differ."""


class ArgumentError(AnnfeedError, ValueError):
    """An argument has a value that cannot be used."""


class RefusedError(AnnfeedError, ValueError):
    """The output is read-only, is no collection, is being written, or has these rows already."""


class StorageError(AnnfeedError, OSError):
    """The system refused a call."""


class PathNotFoundError(StorageError, FileNotFoundError):
    """Nothing exists at a path."""


# In the other order, tblib could not unpickle it, and Dask sends errors that way.
class OutOfMemoryError(MemoryError, AnnfeedError):
    """The work needs more memory than this process may use."""


class MixingWarning(UserWarning):
    """The rows lie in runs of one class, and a window has too few chunks to mix the classes."""
