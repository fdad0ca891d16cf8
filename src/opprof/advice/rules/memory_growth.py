"""Memory grows with each step, and will run out."""

from __future__ import annotations

from collections import defaultdict

from opprof.advice.measures import judged_process, wall_ns
from opprof.advice.proposal import Proposal
from opprof.advice.rules import recompiles
from opprof.advice.rules.autograd_in_inference import SWITCH_OFF
from opprof.analysis.memory.growth import Growth
from opprof.analysis.memory.summary import LiveTensors, MemoryUse, steady_rate
from opprof.analysis.profile import Profile
from opprof.analysis.steady.bounds import is_set_up, last_op_ns
from opprof.formats import text
from opprof.formats.text.memory import describe_time_left, rate_in_words
from opprof.model.process import Process

_MAX_SECONDS_LEFT = 24 * 3600
_MIN_FOLLOWED_NS = 300_000_000
_MIN_SHARE_IN_TENSORS = 0.05  # a graph of tiny tensors takes far more than their bytes
_MAX_SHARE_IN_TENSORS = 2  # tensors that grow faster than the process are freed again later
_MAX_SHARE_AFTER_EXIT = 0.1
_MIN_COMPILING = 0.25  # of the time
_KEEP_NUMBERS = "results.append(loss.item())  # or .tolist(): even tiny tensors pin memory"


def find(profile: Profile) -> Proposal | None:
    judged = judged_process(profile)
    if _is_loading(judged):
        return None
    uses = [use for use in profile.memory_use if _lasts_as_long(use.process, judged)]
    is_recompiling = sum(recompiles.times_ns(profile).values()) > _MIN_COMPILING * wall_ns(profile)
    return _on_a_gpu(uses) or _on_the_cpu(uses, judged, is_recompiling)


def _on_a_gpu(uses: list[MemoryUse]) -> Proposal | None:
    """Gives no time until the memory runs out, as a GPU's capacity is not recorded."""
    for use in uses:
        for device in use.tensors.devices if use.tensors else ():
            if device.device is not None and (leak := use.tensor_leak(device.device)):
                evidence = f"The tensors on GPU {device.device} grow by {rate_in_words(leak)}."
                if rows := _kept_tensors(use, device.device, leak):
                    return _for_tensors(evidence, use, rows)
    return None


def _on_the_cpu(uses: list[MemoryUse], judged: Process, is_recompiling: bool) -> Proposal | None:
    leaks = [(use, use.leak) for use in uses if use.leak]
    if not leaks:
        return None
    use, leak = max(leaks, key=lambda each: each[1].bytes_per_second)
    neighbours = [each for other, each in leaks if other.process.host == use.process.host]
    all_rates = sum(each.bytes_per_second for each in neighbours)
    available_bytes = use.memory.available_bytes
    if available_bytes is None or available_bytes / all_rates > _MAX_SECONDS_LEFT:
        return None
    whose = "Memory" if use.process.id == judged.id else f"The memory of pid {use.process.pid}"
    evidence = f"{whose} grows by {rate_in_words(leak)}"
    if len(neighbours) > 1:
        evidence += f", and {len(neighbours)} processes grow by {text.size(all_rates)} a second"
    evidence += f". {describe_time_left(use.memory, all_rates)}"
    if rows := _kept_tensors(use, None, leak):
        return _for_tensors(evidence, use, rows)
    # A compiler keeps all that it has compiled, so the rule `recompiles` has the cause and the fix.
    if is_recompiling and use.process.id == judged.id:
        return None
    if row := _small_kept_tensors(use, leak):
        return _for_small_tensors(evidence, row)
    if not _were_tensors_followed(use):
        return Proposal(
            evidence=f"{evidence} Tensors were not followed for long enough to name a line.",
            action="Memory keeps growing. Record with --memory to see which line's tensors stay.",
            fix="opprof record --memory -o run.opprof -- COMMAND  # in top, press m",
            costs_ns=None,
        )
    return Proposal(
        evidence=f"{evidence} No line's tensors were seen to grow with it.",
        action="Find the list, dict or cache that keeps growing.",
        fix=(
            "import tracemalloc; tracemalloc.start()  # before the loop\n"
            'print(*tracemalloc.take_snapshot().statistics("lineno")[:5], sep="\\n")  # after it'
        ),
        costs_ns=None,
    )


def _for_tensors(evidence: str, use: MemoryUse, rows: list[LiveTensors]) -> Proposal:
    growths = [each.growth for each in rows if each.growth]
    per_step = sum(each.bytes_per_step or 0 for each in growths)
    per_second = sum(each.bytes_per_second for each in growths)
    kept = rate_in_words(Growth(per_second, per_step or None, 0, is_steady=True))
    is_in_layer = rows[0].layer and growths[0].bytes_per_second > per_second / 2
    layer = f", most of them in the layer {rows[0].layer}" if is_in_layer else ""
    if use.process.frameworks.keys() & {"torch", "paddle"}:
        things, action = "tensors", "Stop keeping these tensors, or the graph that holds them."
        fix = (
            "total += loss.item()  # not the tensor, which keeps its whole graph\n"
            "results.append(output.detach().clone())  # a view keeps all of its base"
        )
        counters = use.process.op_counters
        if counters.get("nodes_made") and not counters.get("nodes_run"):
            framework = "torch" if "torch" in use.process.frameworks else "paddle"
            fix = f"{SWITCH_OFF[framework]}\n    {_KEEP_NUMBERS}"
    else:
        things, action = "arrays", "Stop keeping these arrays, or views of them."
        fix = "results.append(array.copy())  # a view keeps all of its base"
    return Proposal(
        evidence=f"{evidence} Of the {things} from this line, {kept} stay{layer}.",
        action=action,
        fix=fix,
        line=rows[0].line,
        source=rows[0].source,
        costs_ns=None,
    )


def _for_small_tensors(evidence: str, row: LiveTensors) -> Proposal:
    assert row.growth
    return Proposal(
        evidence=(
            f"{evidence} The tensors that stay from this line are only {rate_in_words(row.growth)}"
            ", but they can stop the allocator from reusing the memory around them."
        ),
        action="Keep numbers instead of these small tensors.",
        fix=f"{_KEEP_NUMBERS}\n# If it still grows, look for another list, dict or cache.",
        line=row.line,
        source=row.source,
        costs_ns=None,
    )


def _small_kept_tensors(use: MemoryUse, leak: Growth) -> LiveTensors | None:
    """Returns the fastest growing of the CPU's rows that are too small to explain the leak."""
    if use.tensors is None or not use.process.frameworks.keys() & {"torch", "paddle"}:
        return None
    small = (
        row
        for row in use.tensors.lines
        if row.line and row.device is None
        if 0 < steady_rate(row.growth) < _MIN_SHARE_IN_TENSORS * leak.bytes_per_second
    )
    return next(small, None)


def _kept_tensors(use: MemoryUse, device: int | None, leak: Growth) -> list[LiveTensors]:
    """Returns the rows of the line whose tensors grow fastest, if tensors explain the leak."""
    rows: dict[str, list[LiveTensors]] = defaultdict(list)
    shares: dict[str, float] = defaultdict(float)
    for row in use.tensors.lines if use.tensors else ():
        if row.line and row.device == device and row.growth and row.keeps_growing:
            rows[row.line].append(row)
            if row.growth.bytes_per_step and leak.bytes_per_step:
                shares[row.line] += row.growth.bytes_per_step / leak.bytes_per_step
            else:
                shares[row.line] += row.growth.bytes_per_second / leak.bytes_per_second
    fitting = {line: share for line, share in shares.items() if share <= _MAX_SHARE_IN_TENSORS}
    if sum(fitting.values()) < _MIN_SHARE_IN_TENSORS:
        return []
    return rows[max(fitting, key=fitting.__getitem__)]


def _were_tensors_followed(use: MemoryUse) -> bool:
    if (tensors := use.memory.tensors) is None:
        return False
    start_ns, end_ns = max(tensors.start_ns, use.process.start_ns), last_op_ns(use.process)
    return min(end_ns, tensors.end_ns or end_ns) - start_ns >= _MIN_FOLLOWED_NS


def _is_loading(process: Process) -> bool:
    return process.steps is None and all(is_set_up(key.op) for key in process.ops)


def _lasts_as_long(process: Process, judged: Process) -> bool:
    """A worker that ends with each epoch gives its memory back."""
    early_ns = judged.end_ns + judged.wall_offset_ns - process.end_ns - process.wall_offset_ns
    return early_ns <= _MAX_SHARE_AFTER_EXIT * (judged.end_ns - judged.start_ns)
