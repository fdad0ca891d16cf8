import ctypes.util

import pytest

from tests.support.helpers import python, run


def test_demangling_survives_the_heap_checks_of_glibc():
    if not (checks := ctypes.util.find_library("c_malloc_debug")):
        pytest.skip("this C library has no libc_malloc_debug")
    code = """
from opprof.instrument.hooking.library import Library
demangle = Library("libstdc++.so.6").demangle
names = [demangle("_ZN2at3addE" + "i" * count) for count in range(1, 500)]
print(names[0])
"""
    result = run(python(code), env={"LD_PRELOAD": f"{checks} libstdc++.so.6", "MALLOC_CHECK_": "3"})
    assert (result.returncode, result.stdout) == (0, "at::add(int)\n")
