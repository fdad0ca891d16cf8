"""A mark in a generator applies while that generator runs, and only then."""

import asyncio
import sys
import time

import numpy as np
import pytest

import opprof
from tests.support.helpers import PROGRAMS, find_python
from tests.support.tallies import assert_matches_tally, by_range, with_marks


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def test_ops_and_labels_are_those_of_the_programs_tally(record, tmp_path, version):
    command = [find_python(version), PROGRAMS / "generator_cases.py"]
    assert_matches_tally(*record(command, env=with_marks(tmp_path))[:2])


def test_the_consumers_time_is_in_total_but_not_in_self():
    def produce():
        with opprof.op("produce"), opprof.phase("compute"):
            yield
            time.sleep(0.01)

    with opprof.profile() as run:
        for _ in produce():
            time.sleep(0.05)
    op = run.result().ops["produce"]
    assert op.calls == 1 and 0.0099e9 < op.phases["compute"].total_ns <= op.self_ns
    assert op.total_ns - op.self_ns > 0.0499e9


@pytest.fixture
def run_in_range():
    with opprof.profile() as run:
        yield run


@pytest.fixture
def fixture_range(run_in_range):
    with opprof.range("fixture"):
        yield


def test_a_fixtures_mark_covers_the_test(run_in_range, fixture_range):
    np.sin(0)
    assert by_range(run_in_range.result()) == {"numpy.sin/fixture": 1}


def test_a_yield_that_cannot_be_seen_gives_a_warning():
    """Before Python 3.12, that is the first after hooks have gone in under a running generator."""

    def produce():
        with opprof.profile() as run, opprof.range("stream"):
            yield run

    (run,) = (each for each in produce() if np.sin(0) == 0)
    if sys.version_info >= (3, 12):
        assert by_range(run.result()) == {"numpy.sin/None": 1} and not run.result().warnings
    else:
        assert ["1 marks stayed on across a `yield`" in each for each in run.result().warnings] == [
            True
        ]


def test_a_decorated_async_generator_behaves_as_before():
    closed = []

    @opprof.op("echo")
    async def echo():
        try:
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, error: closed.append(error))
        generator = echo()
        assert await anext(generator) == 1
        assert await generator.asend("sent") == "sent"
        assert await generator.athrow(KeyError()) == "caught"
        assert await anext(generator, "ended") == "ended"
        await anext(left_to_the_loop)

    left_to_the_loop = echo()
    with opprof.profile() as run:
        asyncio.run(main())
    assert run.result().ops["echo"].calls == 5 and closed == [True, True]
