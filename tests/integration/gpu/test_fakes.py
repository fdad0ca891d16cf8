"""The fake is worth something only if it does fail on a breach."""

import pytest

from tests.support.gpu.building import PRELUDE, environment
from tests.support.helpers import python, run

CLIENT = """
from ctypes import *
cupti = cuda.cupti()
memory, lock = create_string_buffer(1 << 14), threading.Lock()
def register(address=addressof(memory), size=4096, completed=lambda *_: None):
    def requested(buffer, given_size, most):
        buffer[0], given_size[0] = address, size
    global callbacks
    callbacks = (
        CFUNCTYPE(None, POINTER(c_size_t), POINTER(c_size_t), c_void_p)(requested),
        CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(completed),
    )
    cupti.cuptiActivityRegisterCallbacks(*callbacks)
def trace(**options):
    cuda.init(); register(**options); cupti.cuptiActivityEnable(cuda.KERNEL)
def walk_under_a_lock(context, stream, buffer, size, used):
    with lock:
        arguments = c_void_p(buffer), c_size_t(used), byref(c_void_p())
        while not cupti.cuptiActivityGetNextRecord(*arguments): pass
"""
BREACHES = {
    "cupti.cuptiActivityFlushAll(0)": "left alone until the process uses CUDA",
    "cuda.init(); os.wait() if os.fork() else cupti.cuptiActivityFlushAll(0)": "forked child",
    "trace(); cupti.cuptiActivityEnable(3)": "not serialised",
    "trace(); cupti.cuptiActivityEnable(51)": "graphs are not hidden",
    "cuda.init(); cupti.cuptiActivityEnable(10)": "callbacks come before",
    "trace(); cupti.cuptiActivityRegisterTimestampCallback(None)": "clock is registered before",
    "trace(); cupti.cuptiSetThreadIdType(1)": "during a session",
    "trace(); cupti.cuptiActivityFlushAll(1)": "forced only",
    "cupti.cuptiFinalize()": "only as a call returns",
    "trace(); cuda.driver.fake_set_capturing(1); cupti.cuptiActivityFlushAll(0)": "capture",
    "cuda.init(); cupti.cuptiProfilerDeInitialize((c_size_t * 2)(16))": "deinitialised once",
    "cuda.driver.cuCtxSynchronize()": "no synchronisation",
    "trace(size=0); cuda.launch('k')": "declined",
    "trace(address=addressof(memory) + 4); cuda.launch('k')": "aligned",
    "trace(size=1024); [cuda.launch('k', ns=10**12) for _ in range(9)]": "owns a buffer",
    "trace(); cuda.cupti(PyDLL).fake_deliver_while_caller_waits()": "never take the GIL",
    "trace(completed=walk_under_a_lock); cuda.launch('k', ns=0); cupti.cuptiActivityFlushAll(0)": (
        "no lock is held"
    ),
    "cuda.init(); cupti.cuptiDeviceGetChipName((c_size_t * 4)(32))": "failed to initialise",
    "cuda.init(); cupti.cuptiProfilerInitialize((c_size_t * 2)())": "size is filled in",
}


@pytest.mark.parametrize(("code", "rule"), BREACHES.items(), ids=BREACHES.values())
def test_a_breach_ends_the_program(fakes, code, rule):
    result = run(python(PRELUDE + CLIENT + code), env=environment(fakes, patience_ms=300))
    assert result.stderr.startswith("BREACH") and rule in result.stderr, result.stderr
