"""The report fits a terminal, and is whole anywhere else."""

import fcntl
import os
import struct
import termios

import pytest

from opprof.analysis.metrics import COLUMNS
from opprof.cli.console import terminal_width
from opprof.formats.report.fitting import Terminal, fitted
from opprof.formats.report.render import Report
from opprof.formats.report.sections import Table
from tests.support import builders

NAME = "aten::scaled_dot_product_attention"


def report(width, sort="ratio"):
    ops = {NAME: builders.totals([1_234_000] * 2000, compute=0.9)}
    return Report(builders.profile(ops), "op", COLUMNS[sort], None, (), width=width).table()


def titles(table):
    return next(line for line in table.splitlines() if line.startswith("Op ")).split()


@pytest.mark.parametrize("width", [80, 100])
def test_the_least_important_columns_are_left_out_and_named(width):
    table = report(width)
    assert max(map(len, table.splitlines())) <= width and NAME in table
    assert {"Calls", "Ave", "Ratio"} <= set(titles(table))
    left_out = [each for each in titles(report(None)) if each not in titles(table)]
    assert "Min" in left_out and f"to see {', '.join(left_out)}." in " ".join(table.split())


def test_the_sorted_column_stays():
    assert "Min" in titles(report(80, sort="min"))


def test_a_wide_terminal_gets_what_a_pipe_gets():
    assert report(300) == report(None)


def test_text_in_the_last_column_is_wrapped_and_code_is_not():
    source, code = "total = " + " + ".join(["loss"] * 30), "  Fix:  " + "x " * 60
    [table] = fitted([Table([["Line", "Source"], ["a.py:1", source]], (0, 1))], Terminal(80))
    lines, parts = zip(*table.cells[1:], strict=True)
    assert lines == ("a.py:1", "", "", "") and " ".join(map(str.strip, parts)) == source
    assert list(fitted([code], Terminal(80))) == [code]


def test_a_figure_stays_with_its_unit():
    assert list(fitted(["x" * 75 + " 1.25 ms"], Terminal(80))) == ["x" * 75, "  1.25 ms"]


def test_only_a_terminal_has_a_width(capfd):
    assert terminal_width() is None
    controller, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    captured = os.dup(1)
    try:
        os.dup2(terminal, 1)
        assert terminal_width() == 100
    finally:
        os.dup2(captured, 1)
        for descriptor in (controller, terminal, captured):
            os.close(descriptor)
