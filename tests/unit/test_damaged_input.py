"""A reader must refuse damaged input, or give a profile that every output accepts.

scripts/fuzz runs these tests with many more examples, and different ones each time.
"""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opprof
from tests.support.fuzz.readers import READERS, write_every_output


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_refused_or_harmless(name, tmp_path):
    weight = {"snapshot": 6, "trace": 3}.get(name, 1)
    read_damaged, was_opened = READERS[name](tmp_path), []

    @settings(max_examples=weight * settings.default.max_examples)
    @given(st.randoms(use_true_random=True))
    def check(random):
        try:
            profile = read_damaged(random)
        except opprof.OpprofError:
            was_opened.append(False)
        else:
            was_opened.append(True)
            write_every_output(profile)

    check()
    # A reader that refused everything would leave the outputs untested.
    assert sum(was_opened) > len(was_opened) // 4
