import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from opprof.analysis.profile import Profile
from opprof.analysis.spans.nesting import NONE, Nesting, depths, nesting_order
from tests.support import builders
from tests.support.builders import OnGpu, Span


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12)), min_size=1, max_size=40))
def test_nesting_equals_a_plain_search_even_with_overlaps_and_ties(starts_and_lengths):
    starts, lengths = np.array(starts_and_lengths).T
    ends = starts + lengths
    order = nesting_order(starts, ends)
    spans = list(zip(starts[order], ends[order], strict=True))

    def last_around(start, end, candidates):
        around = (n for n, each in enumerate(candidates) if each[0] <= start and end <= each[1])
        return max(around, default=NONE)

    nesting = Nesting(starts[order], ends[order])
    parents = [last_around(*each, spans[:n]) for n, each in enumerate(spans)]
    assert nesting.parents.tolist() == parents
    depth = depths(nesting.parents)
    assert depth.tolist() == [0 if each == NONE else depth[each] + 1 for each in parents]
    found = nesting.innermost(starts + 1, ends + 1)
    assert found.tolist() == [
        last_around(*each, spans) for each in zip(starts + 1, ends + 1, strict=True)
    ]


def test_work_goes_to_the_innermost_op_and_range_on_the_launching_thread():
    spans = [
        *(Span("step", 0, 100, "range"), Span("outer", 10, 50), Span("inner", 20, 10)),
        *(Span("part", 40, 10, "range"), Span("elsewhere", 0, 100, thread=1)),
    ]
    work = [OnGpu("k", 200, 1, launch_ns) for launch_ns in (25, 45, 70)] + [OnGpu("k", 200, 1)]
    gpu = builders.traced_process(spans, work).gpu
    origins = [gpu.origins[index] for index in gpu.events["origin"]]
    assert [(each.op and each.op.op.name, each.range) for each in origins] == [
        *(("inner", "step"), ("outer", "part"), (None, "step"), (None, None))
    ]
    assert origins[1].op.range == "step"


def test_a_window_has_only_the_later_gpu_work():
    spans = [Span("a", 0, 10), Span("a", 100, 10)]
    work = [OnGpu("k", 5, 20, 1), OnGpu("k", 105, 30, 101)]
    earlier, now = (Profile((builders.traced_process(spans[:n], work[:n]),)) for n in (1, 2))
    window = now.since(earlier)
    assert (window.ops["a"].gpu_ns, window.gpu.kernels.calls) == (30, 1)
    assert window.processes[0].gpu.events["start_ns"].tolist() == [105]
