"""Attaching to a program that uses NumPy."""

from tests.support.helpers import calls, wait_for
from tests.support.numpy_release import PYTHON
from tests.support.running import hooked_slots

WORDS = """
import ctypes, numpy as np
def words():
    spans = (np.add, 21), (np.sum, 3), (type(len), 16)
    return [ctypes.c_size_t.from_address(id(each) + 8 * (end - 1)).value for each, end in spans]
"""


def test_code_that_is_warm_already_is_seen_and_detaching_puts_all_back(start, attach):
    program = start(interpreter=PYTHON)
    before = program.do(
        WORDS,
        "a, reduce = np.ones(8), np.add.reduce",
        "def work():\n for _ in range(500): a + a; a.dot(a); np.mean(a); reduce(a); np.zeros(1)",
        "work(); keys = {np.zeros, np.add.reduce, a.dot, len}",
        "words(), len(sys.meta_path)",
    )
    has_keys = "keys >= {np.zeros, np.add.reduce, a.dot, len}"
    names = "add", "ndarray.dot", "mean", "add.reduce", "zeros"
    for _ in range(2):
        viewer = attach(program.pid)
        assert hooked_slots(program.pid, "_multiarray_umath") > 40
        assert not set(program.do("words()")) & set(before[0])
        assert program.do("work(); np.fft.fft(a); later = {np.array, a.sum}", has_keys)
        profile = viewer.detach()
        assert calls(profile) == {f"numpy.{name}": 500 for name in names} | {"numpy.fft.fft": 1}
        assert profile.ops["numpy.add"].compute_ns and not profile.warnings
        wait_for(lambda: program.do("words(), len(sys.meta_path)") == before)
        assert hooked_slots(program.pid, "_multiarray_umath") == 0
        assert program.do(f"{has_keys} and later == {{np.array, a.sum}}")
    program.assert_ends_well()


def test_calls_in_flight_and_an_import_under_way_outlast_the_viewer(start, attach, tmp_path):
    (tmp_path / "endless.py").write_text(
        "import sys, time, numpy\nwhile not sys.done: numpy.sin(1); time.sleep(0.001)"
    )
    program = start(interpreter=PYTHON, cwd=tmp_path)
    program.do(
        "import numpy as np; sys.done = False; sys.path.append('.')",
        "large, sums = np.ones((30_000, 3)), set()",
        "def work():\n while not sys.done: sums.add(float(np.add.reduce(large)[0]))",
        "threads = [threading.Thread(target=f) for f in (work, lambda: __import__('endless'))]",
        "[each.start() for each in threads]",
        "while 'endless' not in sys.modules: time.sleep(0.01)",
        "0",
    )
    assert set(attach(program.pid, "--duration", "0.3").result().ops) == {"numpy.add.reduce"}
    assert program.do("sys.done = True; [each.join() for each in threads]", "sums") == {30_000}
    program.assert_ends_well()
