"""Gets each signal to the program exactly once.

Ctrl-C and `kill -- -PGID` reach the whole process group, the program included; `kill PID` reaches
opprof alone. A signal does not say which it was, and a second SIGINT would break into the program's
clean-up. So an idle witness sits in the group with these signals blocked: if one is pending there,
the program has had it too.
"""

from __future__ import annotations

import re
import signal
import subprocess
import time
from pathlib import Path

_RELAYED = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
)
# `timeout` and service managers signal one process first, and the others a moment later.
_GRACE_S = 0.05


class SignalRelay:
    def __init__(self) -> None:
        self._received: dict[int, float] = {}
        self._witness = _start_witness()
        # An ignored signal, as under nohup, must stay ignored for the program to inherit that.
        self._previous_handlers = {
            number: signal.signal(number, self._note)
            for number in _RELAYED
            if signal.getsignal(number) != signal.SIG_IGN
        }

    def take(self, program_is_in_group: bool) -> list[int]:
        """The signals that have come, and that the program has not had."""
        if not self._received or time.monotonic() - min(list(self._received.values())) < _GRACE_S:
            return []
        old_witness, self._witness = self._witness, _start_witness()
        received, self._received = self._received, {}
        sent_to_group = _pending_signals(old_witness) if program_is_in_group else 0
        _end(old_witness)
        return [number for number in received if not sent_to_group >> (number - 1) & 1]

    def close(self) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        _end(self._witness)

    def _note(self, number: int, frame: object) -> None:
        self._received.setdefault(number, time.monotonic())


def _start_witness() -> subprocess.Popen[bytes] | None:
    """It ends with its input, and so with opprof, however that ends."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
    try:
        silent = subprocess.DEVNULL
        return subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=silent, stderr=silent)
    except OSError:
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _pending_signals(witness: subprocess.Popen[bytes] | None) -> int:
    """A bit for each. Without a witness, the terminal's signals are taken to be the group's."""
    try:
        status = Path(f"/proc/{witness.pid}/status").read_text() if witness else ""
    except OSError:
        status = ""
    found = re.search(r"^ShdPnd:\s*(\w+)", status, re.MULTILINE)
    return int(found[1], 16) if found else 1 << signal.SIGINT - 1 | 1 << signal.SIGQUIT - 1


def _end(witness: subprocess.Popen[bytes] | None) -> None:
    if witness is not None:
        witness.kill()
        witness.communicate()
