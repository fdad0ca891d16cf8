"""Hands the terminal to the screen, and tidies up after it."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import TypeVar

from textual.app import App

from opprof import log
from opprof.analysis.profile import Profile
from opprof.cli.console import FAILURE, say
from opprof.cli.recording import Plan
from opprof.session.feed import Feed
from opprof.session.launched import LaunchedSession
from opprof.target.launch.terminal import TerminalProgram
from opprof.tui.app import OpprofApp, Outcome

_INTERRUPT_TIMEOUT_S = 5.0
_OUTPUT_PERIOD_S = 0.1
# Answering a key takes the GIL several times, perhaps from a thread that analyses a reading.
_SWITCH_INTERVAL_S = 0.001
# A full collection walks a minute of readings, which holds up a key, and it finds little garbage.
_COLLECTIONS_BETWEEN_FULL_ONES = 100

_Result = TypeVar("_Result")


class _OutputPrinter:
    def __init__(self, program: TerminalProgram) -> None:
        self._program = program
        self._position = 0

    def catch_up(self) -> None:
        output, end = self._program.output_since(self._position)
        if dropped := end - self._position - len(output):
            say(f"the first {dropped:,} bytes of output were not kept; `opprof record` keeps all.")
        self._position = end
        with log.suppress(OSError):  # the terminal may be gone
            # Each terminal adds a carriage return to a newline.
            sys.stdout.buffer.write(output.replace(b"\r\n", b"\n"))
            sys.stdout.flush()

    def follow(self, timeout_s: float = float("inf")) -> bool:
        """Prints until the program ends, and returns whether it did in time."""
        while timeout_s > 0 and not self._program.wait(_OUTPUT_PERIOD_S):
            timeout_s -= _OUTPUT_PERIOD_S
            self.catch_up()
        return self._program.has_ended


def watch_command(command: Sequence[str], plan: Plan, baseline: Profile | None) -> int:
    """Runs a command on a terminal of its own, behind the screen. Returns the exit status."""
    session = LaunchedSession(TerminalProgram, command, plan.options, sinks=plan.sinks)
    program = session.program = session.child
    session.start()
    program.pass_signals_on()
    app = OpprofApp(session, baseline)
    outcome = run_screen(app)
    printer = _OutputPrinter(program)

    if outcome is Outcome.END_PROGRAM:
        _end_program(program, printer)
    elif outcome is None and not program.has_ended:
        signal.signal(signal.SIGINT, lambda *_: program.send_signal(signal.SIGINT))
        say("the screen has failed. The program runs on; Ctrl-C interrupts it.")
        printer.follow()

    # The snapshot comes first: printing may take long, and be interrupted.
    session.close()
    with contextlib.suppress(KeyboardInterrupt):
        if program.has_ended:
            program.wait_for_last_output()
        printer.catch_up()
    if not program.has_ended:
        say(f"the program runs on as process {program.pid}, and its output is discarded.")
        return plan.exit_status(-app.signal_number)
    if program.return_code is None:
        say("the process that kept the program's terminal was killed, so its status is unknown.")
        return plan.exit_status(FAILURE)
    if not (profile := session.latest.totals).ops:
        say(*profile.warnings)
    return plan.exit_status(program.return_code)


def watch_feed(feed: Feed, baseline: Profile | None) -> int:
    """Shows a feed that has no program of opprof's. Returns the exit status."""
    app = OpprofApp(feed, baseline)
    return FAILURE if run_screen(app) is None else -app.signal_number


def run_screen(app: App[_Result]) -> _Result | None:
    # Textual reads stdin and draws on stderr. Where those were redirected, they were the program's.
    saved = {stream: os.dup(stream) for stream in (0, 2) if not os.isatty(stream)}
    if saved:
        terminal = os.open("/dev/tty", os.O_RDWR)
        for stream in saved:
            os.dup2(terminal, stream)
        os.close(terminal)
    tune_interpreter()
    try:
        return app.run()
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def tune_interpreter() -> None:
    gc.freeze()  # or each full collection would walk all of Textual and NumPy again
    gc.set_threshold(*gc.get_threshold()[:2], _COLLECTIONS_BETWEEN_FULL_ONES)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)


def _end_program(program: TerminalProgram, printer: _OutputPrinter) -> None:
    """Sends SIGINT and then SIGTERM. SIGKILL follows only if the user presses Ctrl-C."""
    try:
        program.send_signal(signal.SIGINT)
        program.send_signal(signal.SIGCONT)
        if printer.follow(_INTERRUPT_TIMEOUT_S):
            return
        say(f"process {program.pid} has not ended, so it gets SIGTERM. Ctrl-C kills it.")
        program.send_signal(signal.SIGTERM)
        printer.follow()
    except KeyboardInterrupt:
        program.send_signal(signal.SIGKILL)
        program.wait()
