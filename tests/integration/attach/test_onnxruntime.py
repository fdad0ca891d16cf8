"""Attaching to a program whose ONNX Runtime session exists already."""

from tests.programs import onnx_models
from tests.support.helpers import calls
from tests.support.running import hooked_slots


def test_nodes_and_runs_are_seen_until_the_viewer_leaves(start, attach):
    program = start()
    program.do(
        "os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import numpy, onnxruntime",
        f"session = onnxruntime.InferenceSession({onnx_models.chain('Neg', 'abc')!r})",
        "def run(): return session.run(None, {'v0': numpy.ones(4, 'f')})[0].tolist()",
        "run()",
    )
    viewer = attach(program.pid, "--frameworks", "onnxruntime")
    assert hooked_slots(program.pid, "onnxruntime_pybind") > 300
    assert program.do("[run() for _ in range(10)]") == [[-1.0] * 4] * 10
    profile = viewer.detach()
    assert calls(profile) == {"Neg": 30} and not profile.warnings
    assert profile.ranges["InferenceSession.run"].calls == 10
    assert hooked_slots(program.pid, "onnxruntime_pybind") == 0
    assert program.do("run()") == [-1.0] * 4
    program.assert_ends_well()
