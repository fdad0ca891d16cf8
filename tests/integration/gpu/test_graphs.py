"""A replayed kernel belongs to the op that was captured. All simulated."""

import pytest

from tests.support.helpers import assert_adds_up, calls

CAPTURE = """
from tests.support.gpu.graphs import Graph
cuda.init()
graph = Graph()
with opprof.range("capture"):
    with opprof.op("linear"):
        graph.add("gemm", 5000)
        graph.add("", 100, cuda.MEMSET)
    with opprof.op("relu"): graph.add("elementwise", 700)
    graph.add("extension", 30)
    with opprof.op("instantiate"): graph.instantiate({})
"""
DECODE = """
for _ in range(4):
    with opprof.range("decode"): graph.replay()
time.sleep(0.01)
"""


def gpu_ns(rows):
    return {(row.name, row.group): row.gpu_ns for row in rows if row.gpu_ns}


@pytest.mark.parametrize("how", ["", "node_by_node=True"])
def test_the_op_is_the_captures_and_the_range_is_the_replays(simulate, how):
    profile = simulate(CAPTURE.format(how) + DECODE).profile
    assert calls(profile) == {"linear": 1, "relu": 1, "instantiate": 1, "graph replay": 4}
    assert gpu_ns(profile.rows("range")) == {
        ("linear", "decode"): 20_400,
        ("relu", "decode"): 2800,
        ("graph replay", "decode"): 120,
    }
    assert profile.gpu.unattributed_ns == 0 and not profile.warnings
    assert_adds_up(profile)


def test_a_capture_during_the_warm_up_still_names_the_ops(simulate):
    code = CAPTURE.format("") + "graph.replay(); time.sleep(0.7)" + DECODE
    profile = simulate(code, "--warmup", "0.5").profile
    assert calls(profile) == {"linear": 0, "relu": 0, "graph replay": 4}
    assert profile.ops["linear"].gpu_ns == 20_400


def test_a_replay_whose_capture_was_not_seen_has_a_row_unless_it_is_in_an_op(simulate):
    code = """
    cuda.init()
    for _ in range(3): cuda.replay("gemm", "softmax")
    with opprof.op("marked"): cuda.replay("gemm")
    time.sleep(0.01)
    """
    profile = simulate(code).profile
    assert calls(profile) == {"graph replay": 3, "marked": 1}
    assert {(row.op.name, row.work.name): row.gpu_ns for row in profile.kernels} == {
        ("graph replay", "gemm"): 3000,
        ("graph replay", "softmax"): 3000,
        ("marked", "gemm"): 1000,
    }
    timeline = profile.processes[0].timeline
    names = [timeline.labels[label].name for label in timeline.events["label"]]
    assert names.count("graph replay") == 3


def test_waiting_for_replays_is_not_time_between_ops(simulate):
    code = """
    cuda.init()
    with opprof.op("set-up"): pass
    watchdog = threading.Thread(target=cuda.synchronize, args=(0.5,))
    watchdog.start()
    for _ in range(5):
        cuda.work(cuda.call("cudaGraphLaunch"), name=b"gemm", graph=5, ns=50_000_000)
        cuda.synchronize(0.05)
    cuda.copy("DtoH", 4, blocks_s=0.05)
    cuda.copy("HtoD", 4, blocks_s=0.001)
    cuda.allocate(4, is_free=True)
    """
    profile = simulate(code).profile
    assert calls(profile) == {"set-up": 1, "graph replay": 5, "device wait": 6}
    wait_ns, wall = profile.ops["device wait"].wait_ns, profile.verdict.wall_time
    assert wait_ns >= 300e6 and wall.share("wait") * wall.wall_ns == pytest.approx(wait_ns)
    assert wall.share("between_ops") > 0, "the thread's time covers the calls and the gaps"
    assert_adds_up(profile)
