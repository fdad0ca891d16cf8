"""Warnings about a profile: the record, and the code and wording of every kind."""

from __future__ import annotations

from enum import Enum, unique
from typing import NamedTuple


class CodedWarning(NamedTuple):
    """Programs go by the code, which never changes. The text is for people, and may."""

    code: str
    text: str
    framework: str = ""  # set where the warning is about one framework's hooks


@unique
class Warn(Enum):
    """Each name gives a code, such as "too-deep", and each value is a template for its text."""

    @property
    def code(self) -> str:
        return self.name.lower().replace("_", "-")

    def of(self, **evidence: object) -> CodedWarning:
        """Returns a warning of this kind, with the evidence filled into its text."""
        framework = str(evidence.get("framework", ""))
        return CodedWarning(self.code, self.value.format(**evidence), framework)

    # The recording as a whole
    UNSPECIFIED = "{text}"  # from a snapshot that has no codes
    PARTIAL = (
        "The recording{where} is partial: it ends before the program did or lacks a process, so "
        "calls are missing."
    )
    INTERNAL_ERROR = (
        "opprof failed while recording ({error}), so processes or calls may be missing. "
        "Please report this."
    )
    UNREADABLE_PROCESS = (
        "opprof failed to read process {pid} ({error}), so its later calls are not counted. "
        "Please report this."
    )
    AGENT_NOT_LOADED = "The agent could not load in process {pids}: {cause}."
    MORE_AGENTS_NOT_LOADED = "The agent could not load in process {pids} either."
    BACKLOG_FULL = (
        "More processes started than can wait while opprof is stopped or busy, so some may be "
        "missing."
    )
    OUTLIVED = (
        "Process {pids} outlived the command, and later ops are not counted. Keep the program in "
        "the foreground, or attach with `opprof top --pid {pid}`."
    )
    TOO_MANY_PROCESSES = (
        "Of the processes that have ended, only the {limit:,} with the most time in ops are kept. "
        "Left out: {count:,}, with {calls:,} calls. Record for less time, with --duration."
    )
    OTHER_OPTIONS = "Process {pid} is shown as it was found: {cause}."
    JOINED_NESTING = "This block joined a running profile, which has nested={nested}."
    WARMUP_MOVED = (
        "The first {used:.1f} s are left out, because this file cannot be cut at {asked:g} s. "
        "`opprof record --warmup` cuts at any time."
    )
    WARMUP_BY_EVENTS = (
        "The ops after the warm-up were summed from the timeline, so steps, lines and layers may "
        "be missing. A --warmup of 0.5, 1, 2, 5, 10, 30, 60 or 300 keeps them in a new recording."
    )
    JOINED_WARMUP = (
        "This block joined a running profile that was not counting yet, because of its --warmup. "
        "Calls are missing."
    )
    NOT_SAVED = "{error}"
    SAVED_ELSEWHERE = "{error} This recording is in {path} instead."
    FILES_SKIPPED = "Passed over what is neither a snapshot nor a trace: {names}."
    PARTIAL_REPLAY = (
        "The replay counts only the {held:,} of {made:,} calls that the timeline holds in full. "
        "Open the file without --replay for the exact totals."
    )

    # Why there are no ops
    WARMING_UP = "Warming up: ops are running, and will be counted once --warmup is over."
    ENDED_IN_WARMUP = (
        "No op was counted: the program ended during the warm-up. Use a shorter --warmup."
    )
    NO_OPS = "{opening}: the program imported {imported}, but {ran} no op while it was watched."
    NO_NUMPY_OPS = NO_OPS + " What it calls in NumPy while importing a module is not counted."
    NO_FRAMEWORK = (
        "{opening}: the program {has}imported no framework that opprof knows ({known}), or none "
        'that --frameworks names. Other code can be marked with `with opprof.op("name"):`.'
    )
    NO_AGENT = (
        "{opening}: no Python process under this command has loaded the agent. The command must "
        "start CPython 3.10 or newer on this machine, without -I, -E or -S, and keep PYTHONPATH "
        "and the OPPROF_ variables in its environment."
    )

    # The agent words these itself, and passes them on in the segment's notes.
    NOT_HOOKED = "{failure}"
    PARTLY_HOOKED = "{limitation}"
    AGENT = "{note}"

    # The agent's limits. Each member of layout.Loss needs a kind of the same name.
    TOO_DEEP = (
        "{count:,} calls began with {limit} ops open on their thread. Their Self and phases are "
        "in another op's row, and only the marks among them are counted."
    )
    TOO_MANY_THREADS = (
        "{count:,} calls are not counted, because over {limit} threads were running ops at once."
    )
    INTERLEAVED = (
        "{count:,} ops overlapped others in one thread or task, so Self and phases may be in the "
        "wrong op's row. End op marks in the reverse of the order in which they began."
    )
    CHANGED_THREAD = (
        "{count:,} op marks ended on another thread than they began on, and are not counted. "
        "Use opprof.range for such work."
    )
    NAME_CUT = "{count:,} calls had names over {limit} bytes, which are cut."
    TOO_MANY_BLOCKS = (
        "{count:,} tensors are missing from the lane of live bytes, and torch's also from the "
        "bytes freed, because about {limit} others were alive."
    )
    UNSIZED_FREE = (
        "{count:,} frees of torch tensors are not counted: their sizes are unknown, as for all "
        "that were made before the recording began."
    )
    NOTES_FULL = (
        "{count:,} warnings or other notes about this process are left out, because those before "
        "them took {limit} KiB."
    )
    UNSEEN_CHILD = (
        "{count:,} forked children could not reach opprof, and their calls are not counted. They "
        "had no descriptor to spare (raise `ulimit -n`), or too many started at once."
    )
    MISSED_YIELD = (
        "{count:,} marks stayed on across a `yield`, and may have hidden or labelled the "
        "consumer's ops. Start recording before the generator runs, or decorate it with the mark."
    )
    TOTALS_FULL = (
        'The table of totals is full, so some calls are counted under "{row}". Each name takes a '
        "row on each thread: keep values such as step numbers out of names."
    )
    BREAKDOWN_FULL = (
        'Some calls are counted under "{row}": there is room for {limit}. The ops\' own totals '
        "are exact."
    )
    BREAKDOWN_LOST = "{count:,} lines, layers or shapes of calls found no room at all."

    # Python stacks
    STACKS_NOT_SAMPLED = "Stacks are not sampled: {cause}"
    STACKS_TOO_MANY_PROCESSES = (
        "Stacks are sampled in {limit} processes at a time, so some have none. Attach to one of "
        "those with --pid."
    )
    STACKS_FULL = (
        "There are too many different stacks, so the inner frames of rare ones are left out."
    )
    STACKS_RATE_LOWERED = "The stacks are deep and change fast, so --rate is down to {rate_hz}."
    STACKS_MISSED = "{seconds:.0f} s have no stacks, as py-spy failed or lagged."

    # Hangs
    MAYBE_STUCK = (
        "Process {pid} may be stuck: each of its threads waits for another. Only its stacks could "
        "tell, and there are none: {cause}"
    )

    # GPUs
    GPU_NOT_RECORDED = "{reason}"  # the process's `why_no_gpu`, where that is a fault
    GPU_CUT_OFF = "The process ended abruptly, so its last 0.1 s or so of GPU work is in no figure."
    GPU_DROPPED = (
        "{count:,} GPU records were dropped by CUPTI, whose buffers were full, so GPU figures are "
        "too low. Fewer launches a second, as with CUDA graphs, avoid that."
    )
    GPU_UNTIMED = (
        "{count:,} kernels, copies or memsets came without a valid time, as do those still "
        "running when recording ends. They are in no GPU figure."
    )
    GPU_WITHOUT_GRAPH_LAUNCH = (
        "{count:,} kernels, copies or memsets of CUDA graphs are in no op's figures: once it has "
        "been used before in a process, this CUPTI mixes up the launches of graphs. That of "
        "CUDA 13.1 Update 1 does not."
    )
    GPU_BROKEN_BUFFERS = (
        "{count:,} of CUPTI's buffers had a record that it could not read. The rest of each is in "
        "no GPU figure."
    )
    GPU_WORK_OVERWRITTEN = (
        "{count:,} kernels, copies or memsets were overwritten before opprof read them. They are "
        "in the GPU's totals, but in no op's."
    )
    GPU_OPS_OVERWRITTEN = (
        "The ops around {count:,} calls into CUDA were overwritten before opprof read them. That "
        "work is in the GPU's totals, but in no op's."
    )
    GPU_STARTED_LATE = (
        "CUDA started before CUPTI was ready, so its first work may be in no GPU figure."
    )
    GPU_SILENT = (
        "CUPTI delivered nothing for a while though the program waited for the GPU, so GPU "
        "figures are too low. Another profiler has probably taken its records; run without it."
    )
    GPU_FAILED = "GPU figures lack the end of the run: {cause}. Attach again to start it afresh."
    GPU_PAUSED = (
        "GPU figures lack {seconds:.1f} s of the run: another profiler in the program used CUPTI, "
        "which serves one tool at a time. Recording goes on whenever that tool is done."
    )
    GPU_NO_WAITS = (
        "Time blocked on the GPU is not told apart as `wait` since another profiler has run and "
        "kept CUPTI's callbacks. For torch.profiler, TEARDOWN_CUPTI=1 releases them."
    )
    GPU_NO_COUNTERS = "CUPTI's counters are off for GPU {device}: {cause}."
    GPU_OTHER_COUNTERS = GPU_NO_COUNTERS + " {source} is shown instead."

    # Traces
    EXPORT_PARTIAL = (
        "These are the totals of the exported timeline, not of the whole run: {reason}. Open the "
        "snapshot that it was made from for the run's."
    )
    EXPORT_OPEN_CALLS = (
        "Process {pid} was still in a call, as in a hang. An export has only the calls that ended, "
        "so open the snapshot that it was made from."
    )
    TRACE_CUT_OFF = "The trace is cut off, and was read as far as it goes.{lost}"
    TRACE_FULL = (
        "ONNX Runtime's profiler stopped at its limit of {limit:,} events, so later calls are "
        "missing. Profile fewer runs, or record the program with opprof."
    )
    TRACE_EMPTY = "The trace has no ops and no GPU work. Check the profiler's schedule."
    TRACE_BAD_EVENTS = "Left out {events} with a missing or impossible name, time or duration."
    TRACE_OPEN_CALLS = "{calls} had not ended when the profiler stopped, and counted until then."
    TRACE_TOO_MANY_NAMES = (
        'There is room for {limit:,} names, so "{row}" has the other {calls}. Keep values such as '
        "step numbers out of names."
    )
    TRACE_NAME_CUT = "{calls} had names over {limit} bytes, which are cut."
    TRACE_UNKNOWN_CATEGORIES = (
        "Passed over timed events of categories that opprof does not read: {counts}. No figure "
        "includes their time."
    )
    TRACE_TOO_MANY_KERNELS = (
        'There is no room for the names of {events}, which are listed as "{row}" and the like.'
    )
    TRACE_TOO_MANY_COUNTERS = (
        "There is room for {limit:,} counters, so {samples} of further ones are left out."
    )
    TRACE_UNTIMED_METRICS = (
        "The kernel metrics are in the kernels' order, but their times were not measured: the "
        "profiler spreads them evenly over the run."
    )
    TRACE_UNTIMED_WORK = "Left out {events} that the profiler could not time."
    TRACE_NO_GPU_WORK = (
        "The program called the GPU, but the trace has no kernels, copies or memsets, so GPU time "
        "is unknown. {remedy}"
    )
    TRACE_SHARED_IDS = (
        "No op is known for {events}, as several processes use the same ids. Open each rank's "
        "own trace instead of a merged one."
    )


class NoGpu:
    """The sentences for a process's `why_no_gpu`."""

    FAILED = "GPU work is not recorded: {cause}."
    PAUSED = FAILED.format(
        cause="another tool holds CUPTI, such as torch.profiler, Nsight or cuda-gdb, and it serves "
        "one at a time. Recording goes on whenever that tool is done"
    )
    OFF = FAILED.format(cause="it is switched off, or the process is a fork of a CUDA one")
    UNNOTICED = FAILED.format(
        cause="the driver did not tell opprof when CUDA started. Attach with --pid instead"
    )
    OUT_OF_REACH = FAILED.format(
        cause="the program cannot reach the NVIDIA driver. In a container, add --gpus all"
    )
    NOT_REPORTED = "The program has started CUDA, but CUPTI has reported no GPU work."
    NO_DRIVER = "No GPU: this machine has no NVIDIA driver."
    NOT_USED = "No GPU work: the program has not used CUDA."
