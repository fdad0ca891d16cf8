"""`opprof top` on a terminal, with a process that it did not start."""

import contextlib
import re

from tests.support.helpers import OPPROF, wait_for
from tests.support.terminal import Terminal


def test_a_process_is_listed_and_shown_and_quitting_leaves_it_running(start):
    program = start()
    program.mark(1)
    with contextlib.closing(Terminal([*OPPROF, "top"], size=(120, 200))) as picker:
        picker.wait_for("Choose a process", f" {program.pid} ")
        picker.type("q")
        assert picker.finish()[0] == 0

    with contextlib.closing(Terminal([*OPPROF, "top", "--pid", program.pid])) as terminal:
        terminal.wait_for("● attached")
        program.mark(12)
        wait_for(lambda: re.search(r"work +12 ", terminal.text))
        terminal.type("q")
        assert terminal.finish()[0] == 0
    assert program.do("sys.__spec__._opprof_agent.module('agent').is_on()") is False
    program.assert_ends_well()
