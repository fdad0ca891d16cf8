"""Attaching to a process that uses a simulated GPU."""

import contextlib
import os
from pathlib import Path

from tests.support.gpu.building import build_fakes, environment
from tests.support.helpers import wait_for

WORK = "for _ in range({}):\n with opprof.op('work'): cuda.launch('kernel')"


def thread_names(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            yield (task / "comm").read_text()


def test_late_attach_and_detach_again_and_again(start, attach):
    program = start(env=os.environ | environment(build_fakes(), sampling_error=0))
    program.do(
        "import opprof", "from tests.support.gpu import cuda", "cuda.init()", "cuda.launch('old')"
    )
    for count in (3, 5):
        viewer = attach(program.pid, "--gpu-counters")
        program.do("cuda.work(999_999, name=b'queued before')", WORK.format(count), "time.sleep(1)")
        wait_for(lambda: program.do("cuda.cupti().fake_holds_counters()"))
        profile = viewer.detach()
        assert profile.ops["work"].gpu_ns == count * 1000 and profile.gpu.unattributed_ns == 1000
        wait_for(lambda: not program.do("cuda.cupti().fake_is_tracing()"))
        assert not program.do("cuda.cupti().fake_holds_counters()")
        is_attached = "cuda.synchronize_device() or cuda.driver.fake_is_attached()"
        wait_for(lambda code=is_attached: not program.do(code))

    viewer = attach(program.pid, "--no-gpu")
    program.do(WORK.format(1), "0")
    assert viewer.detach().gpu is None

    # With no op to notice it, the collector's own thread finds that the viewer is gone.
    viewer = attach(program.pid)
    assert program.do("cuda.cupti().fake_is_tracing()")
    viewer.kill()
    viewer.communicate()
    wait_for(lambda: not program.do("cuda.cupti().fake_is_tracing()"))
    wait_for(lambda: "opprof-gpu\n" not in list(thread_names(program.pid)))
    program.assert_ends_well()


def test_cuda_that_starts_after_the_attach(start, attach):
    program = start(env=os.environ | environment(build_fakes()))
    program.do("import opprof", "from tests.support.gpu import cuda", "0")
    viewer = attach(program.pid)
    program.do("cuda.init()", "cuda.launch('first')")
    wait_for(lambda: program.do("'cupti' in open('/proc/self/maps').read()"))
    program.do(
        "sys.__spec__._opprof_agent.module('agent').flush()", WORK.format(4), "time.sleep(1)"
    )
    assert viewer.detach().ops["work"].gpu_ns == 4000
