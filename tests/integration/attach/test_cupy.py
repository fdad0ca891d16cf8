"""Attaching to a program that uses CuPy, on the simulated device."""

from opprof.target.attach.process_tree import candidates
from tests.support.cupy_device import Cases
from tests.support.helpers import assert_adds_up, calls, cli


def test_after_the_import_every_phase_is_seen(keep, attach):
    program = keep(Cases("a @ a", "simulated_cupy.take_launches()"))
    assert {each.pid: each.frameworks for each in candidates()}[program.pid] == ("cupy",)
    for flags, expected in (((), {"ptp": 1}), (("--nested",), {"ptp": 1, "max": 1, "min": 1})):
        viewer = attach(program.pid, *flags)
        assert program.value("hooked_words()") > 30
        program.run("in_threads(lambda: [twice(a) @ a for _ in range(100)], 2); a.ptp(axis=0)")
        profile = viewer.detach()
        launches = program.value("simulated_cupy.take_launches()")
        assert launches["twice"] == launches["cublasGemmEx:99"] == 200
        assert calls(profile).items() >= ({"twice": 200, "matmul": 200} | expected).items()
        twice = profile.ops["twice"]
        assert twice.infershape_ns and twice.compute_ns and twice.alloc_ns
        assert profile.ops["matmul"].compute_ns and profile.ops["matmul"].infershape_ns is None
        assert_adds_up(profile)
        assert program.value("hooked_words()") == 0

    program.run(
        "done = threading.Event()",
        "def work():\n  while not done.is_set(): a + a",
        "worker = threading.Thread(target=work); worker.start()",
    )
    findings = cli("doctor", "--pid", program.pid).stdout.splitlines()
    (finding,) = [line for line in findings if line.startswith("ok   cupy 1")]
    assert finding.endswith("Seen: ops, infershape, compute, alloc.")
    program.run("done.set(); worker.join()")
    program.assert_ends_well()
