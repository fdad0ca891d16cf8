"""GPU work finds its op on any thread, and in any task. The GPU is simulated."""

from tests.support.helpers import cli


def gpu_ns(profile):
    return {(row.name, row.group): row.gpu_ns for row in profile.rows("range") if row.gpu_ns}


def test_each_of_many_busy_threads_keeps_its_ops_gpu_time(simulate):
    profile = simulate(
        """
        cuda.init()
        barrier = threading.Barrier(16)
        def serve():
            with opprof.op("launching"):
                cuda.launch("kernel", ns=10)
            for _ in range(5000):
                with opprof.op("other"): pass
            barrier.wait()
        for _ in range(16):
            threading.Thread(target=serve).start()
        """
    ).profile
    assert gpu_ns(profile) == {("launching", None): 160}
    assert not profile.warnings and not profile.lost_events


def test_work_goes_to_the_marks_of_the_task_that_launched_it(simulate):
    profile = simulate(
        """
        import asyncio
        async def serve(name, ns):
            with opprof.range(name), opprof.op("serve"):
                for _ in range(10):
                    await asyncio.sleep(0.02)
                    cuda.launch("kernel", ns=ns)
        async def unmarked():
            await asyncio.sleep(0.05)
            cuda.launch("kernel", ns=7)
        async def main():
            await asyncio.gather(serve("first", 100), serve("second", 1000), unmarked())
        cuda.init()
        asyncio.run(main())
        """
    ).profile
    assert gpu_ns(profile) == {("serve", "first"): 1000, ("serve", "second"): 10_000}
    assert profile.gpu.unattributed_ns == 7 and not profile.warnings


def test_the_report_says_that_gpu_time_needs_the_lost_events(simulate, snapshot):
    simulate(
        """
        import signal
        cuda.init()
        os.kill(os.getppid(), signal.SIGSTOP)
        with opprof.op("lost"): cuda.launch("kernel")
        for _ in range(270_000):  # more than a ring holds
            with opprof.op("filler"): pass
        os.kill(os.getppid(), signal.SIGCONT)
        """
    )
    assert "Only the ops' GPU time depends on them" in cli("report", snapshot).stdout
