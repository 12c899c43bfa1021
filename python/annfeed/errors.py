"""Errors and warnings. A message names the file, the element, the cause and what to do."""

import re

from annfeed._text import printable


class AnnfeedError(Exception):
    """The base of all annfeed's own errors."""

    def __str__(self) -> str:
        text = super().__str__()
        # A DataLoader raises its worker's error anew, with the worker's traceback as the message.
        # What that quotes of ours has been through here once, so its line breaks are no file's.
        if re.match(rf"Caught {type(self).__name__} [\w ]+\.\nOriginal Traceback", text):
            return "\n".join(map(printable, text.split("\n")))
        return printable(text)


class FormatError(AnnfeedError):
    """A file is not AnnData, lacks the matrix, has an unknown codec, or is beyond the limits.

    :doc:`/docs/reference/limits` lists the most that a file may claim.
    """


class CorruptDataError(AnnfeedError):
    """A file is damaged or cut short, or was changed while it was open.

    The damage may be a failed checksum, a misplaced piece or an index that is out of range.
    """


class MismatchError(FormatError, ValueError):
    """Inputs cannot be joined, for instance because their gene lists differ."""


class ArgumentError(AnnfeedError, ValueError):
    """An argument has a value that cannot be used."""


class RefusedError(AnnfeedError, ValueError):
    """The call was refused, to protect your data.

    The output may be read-only, be no collection, or be in use by another writer. It may have these
    rows already, or hold something that an append cannot keep. Or an input may name another file
    that `allow_files` does not allow.
    """


class StorageError(AnnfeedError, OSError):
    """The operating system or a server refused a call."""


class PathNotFoundError(StorageError, FileNotFoundError):
    """Nothing exists at a path."""


# In the other order, tblib could not unpickle it, and Dask sends errors that way.
class OutOfMemoryError(MemoryError, AnnfeedError):
    """The work needs more memory than this process may use."""


class MixingWarning(UserWarning):
    """The rows lie in runs of one class, and a window has too few chunks to mix the classes."""
