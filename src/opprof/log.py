"""A log of the exceptions that opprof suppresses. The agent never uses it."""

from __future__ import annotations

import contextlib
import logging
import os
import traceback
from collections import Counter
from collections.abc import Iterator

from opprof.errors import OpprofError
from opprof.model.masking import masked

_MAX_REPEATS = 10  # an error in polling would otherwise be logged 25 times a second

# Not from getLogger, so that a program which uses the Python API gets none of it in its own log.
_logger = logging.Logger("opprof")
_repeats: Counter[tuple[str, ...]] = Counter()


def start() -> None:
    """Appends the log to the file that OPPROF_LOG names, if it names one."""
    if not (path := os.environ.get("OPPROF_LOG")):
        return
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600))
        handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise OpprofError(
            f"cannot write the log {path}: {error.strerror}. Set OPPROF_LOG to another file."
        ) from error
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(threadName)s %(message)s"))
    logging.raiseExceptions = False  # a full disk must not print over the screen
    _logger.handlers = [handler]


def exception(error: BaseException) -> None:
    """Logs an exception that the caller goes on from, with secrets masked."""
    if not _logger.handlers:
        return
    place = tuple(traceback.format_tb(error.__traceback__))
    _repeats[place] += 1
    if _repeats[place] <= _MAX_REPEATS:
        _logger.debug("%s", *masked(["".join(traceback.format_exception(error))]))


@contextlib.contextmanager
def suppress(*kinds: type[BaseException]) -> Iterator[None]:
    """Works like contextlib.suppress, and logs what it suppresses."""
    try:
        yield
    except kinds as error:
        exception(error)
