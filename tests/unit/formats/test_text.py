import pytest
from rich.cells import cell_len

from opprof.formats import text


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (text.duration(None), "–"),
        (text.duration(0), "0 ns"),
        (text.duration(999.6), "1.00 µs"),
        (text.duration(9_996), "10.0 µs"),
        (text.duration(999_600), "1.00 ms"),
        (text.duration(7.2e12), "7200 s"),
        (text.count(99_999), "99,999"),
        (text.count(999_700), "1.00M"),
        (text.percent(0.0), "0.0%"),
        (text.percent(0.0001), "<0.1%"),
        (text.clock(3_725 * 10**9), "1:02:05"),
        (text.printable("a\x1b[2J\n\u202e矩"), "a\\x1b[2J\\n\\u202e矩"),
    ],
)
def test_formatting(shown, expected):
    assert shown == expected


@pytest.mark.parametrize("name", ["short", "evaluate_function: AddmmBackward0", "矩阵乘法" * 9])
def test_fitting_takes_exactly_the_width(name):
    assert [cell_len(text.fit(name, width)) for width in range(1, 40)] == list(range(1, 40))
