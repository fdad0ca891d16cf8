"""Puts ops under sampled stacks by the exact totals of each line.

A sample's time is known to a few milliseconds, and most ops take microseconds. But the agent knows
which lines run ops, and for how long. So a line that runs none is between ops, and one that does
is divided as its totals say.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from opprof.analysis.stacks.files import FRAMEWORK, STANDARD, package_of, rank_of
from opprof.model.stacks import (
    BETWEEN,
    IN_BACKWARD,
    ROOT,
    UNKNOWN,
    UNKNOWN_END,
    Activity,
    Frame,
    SampleKey,
    Stacks,
)

_AUTOGRAD_FILE = re.compile(r"/(torch|paddle)/(autograd|base/dygraph)/")
# With more op time than this share at no known line, any line may run ops.
_MAX_SHARE_WITHOUT_SITE = 0.1
# With more than this share of a line's time in libraries, it is not known where its ops are.
_MAX_SHARE_IN_LIBRARIES = 0.05
# Decorators and private functions say nothing about what a line has asked a library for.
_WRAPPER = re.compile(r"<locals>|(^|\.)(_(?!_)\w*|__call__|wrapper|wrapped|inner)$")


class _Context(NamedTuple):
    """What the frames of a stack say about it."""

    caller: int = ROOT  # the stack up to the frame that an op would have as its site
    rank: int = FRAMEWORK  # of that frame
    site: str | None = None  # its line, if that runs a framework's ops
    is_in_library: bool = False  # whether there are frames above it that are no framework's
    passed: frozenset[str] = frozenset()  # all lines in the stack that run ops
    mark: Activity | None = None  # of the innermost marked line or block
    call: int = ROOT  # the stack up to the library function that the caller calls, if any
    is_call_final: bool = False  # false while that may be a wrapper of the function


def placed(stacks: Stacks, *, keep_libraries: bool = True) -> Counter[SampleKey]:
    """Returns the sampled time with each "mixed" sample resolved, or else made "unknown".

    The totals do not tell which of the frames above a line ran its ops, so those frames go. Without
    `keep_libraries`, all frames above the user's own go, except the function that those call.
    """
    ops_at: dict[str, Counter[Activity]] = defaultdict(Counter)
    for (site, op, phase), ns in stacks.site_times_ns.items():
        if op.framework != "user":
            ops_at[site][Activity("op", op, phase)] += ns
    contexts = _Contexts(stacks, ops_at)
    samples_at: dict[str | None, Counter[SampleKey]] = defaultdict(Counter)
    for key, ns in stacks.times_ns.items():
        samples_at[None if key.is_idle else contexts.of(key.stack).site][key] = ns
    undivided = samples_at.pop(None, Counter())
    # Ops that took longer than their line was on top run Python themselves, as a custom op does.
    calling_python = {
        site
        for site, ops in ops_at.items()
        if ops.total() - samples_at[site].total() > _noise_ns(ops.total(), stacks.rate_hz)
    }
    result: Counter[SampleKey] = Counter()
    for site, ops in ops_at.items():
        samples = samples_at[site]
        kept = Counter(
            {
                key: ns
                for key, ns in samples.items()
                if keep_libraries and contexts.of(key.stack).is_in_library
            }
        )
        doubtful_ns = sum(ns for key, ns in kept.items() if key.activity != BETWEEN)
        if doubtful_ns > _MAX_SHARE_IN_LIBRARIES * samples.total():
            kept = samples
        undivided.update(kept)
        in_calls = {} if keep_libraries else _shares_in_calls(samples, ops.total(), contexts)
        for key, activity, ns in _divided(samples - kept, ops, stacks.rate_hz):
            context = contexts.of(key.stack)
            leaf = (context.mark or BETWEEN) if activity == BETWEEN else activity
            of_ops, of_the_rest = in_calls.get(context.call, (0, 0))
            in_call_ns = round(ns * (of_ops if activity.kind == "op" else of_the_rest))
            result[SampleKey(key.thread, context.call, leaf)] += in_call_ns
            result[SampleKey(key.thread, context.caller, leaf)] += ns - in_call_ns

    knows_all_sites = _knows_all_sites(stacks)
    for key, ns in undivided.items():
        context, activity = contexts.of(key.stack), key.activity
        runs_no_ops = knows_all_sites and not (
            context.mark or context.site or context.passed & calling_python
        )
        # py-spy may lose the outer frames of a stack that changes while it reads.
        runs_no_ops &= context.rank != FRAMEWORK and bool(contexts.frame(key.stack).path)
        if activity.kind == "mixed":
            activity = BETWEEN if runs_no_ops else context.mark or UNKNOWN
        elif activity.kind == "op" and runs_no_ops and not context.passed:
            activity = UNKNOWN  # py-spy was late in noting this sample
        stack = key.stack if keep_libraries else context.call
        result[key._replace(stack=stack, activity=activity)] += ns
    return +result


def calling_lines(stacks: Stacks) -> Callable[[int], str]:
    """Returns a function that gives the "PATH:LINE" of the user's innermost frame in a stack."""
    contexts = _Contexts(stacks, {})
    return lambda stack: contexts.frame(contexts.of(stack).caller).site


def _shares_in_calls(
    samples: Counter[SampleKey], ops_ns: int, contexts: _Contexts
) -> dict[int, tuple[float, float]]:
    """Returns, for each call, the shares of its ops and other time that are surely within it."""
    calls_ns: Counter[int] = Counter()
    functions_ns: Counter[tuple[str, str]] = Counter()  # a call has a stack for each of its lines
    for key, ns in samples.items():
        if (context := contexts.of(key.stack)).call != context.caller:
            calls_ns[context.call] += ns
            functions_ns[contexts.frame(context.call)[:2]] += ns
    line_ns, shares = samples.total(), {}
    for call in calls_ns:
        # A framework's function adds nothing to the names of its ops, unless it mostly runs none.
        if contexts.is_frameworks(call) and 2 * ops_ns >= line_ns:
            continue
        ns = functions_ns[contexts.frame(call)[:2]]
        if ns >= (1 - _MAX_SHARE_IN_LIBRARIES) * line_ns:
            shares[call] = 1.0, 1.0
        elif ns > ops_ns:  # all the line's ops may be in this call, or none
            shares[call] = 0.0, (1 - ops_ns / ns) / (1 - ops_ns / line_ns)
    return shares


def _knows_all_sites(stacks: Stacks) -> bool:
    """Returns whether nearly all op time is at lines that the samples can name.

    A file that is in no sample may be one whose name py-spy spells differently.
    """
    paths, times_ns = {frame.path for frame in stacks.frames}, stacks.site_times_ns
    unseen_ns = sum(
        ns
        for key, ns in times_ns.items()
        if key.site != IN_BACKWARD and key.site.rpartition(":")[0] not in paths
    )
    return bool(times_ns) and stacks.unsited_ns + unseen_ns <= _MAX_SHARE_WITHOUT_SITE * sum(
        times_ns.values()
    )


def _divided(
    samples: Counter[SampleKey], ops: Counter[Activity], rate_hz: int
) -> Iterator[tuple[SampleKey, Activity, int]]:
    """Divides one line's samples among its ops and the time between them."""
    sampled_ns, exact_ns = samples.total(), ops.total()
    certain_ns = sum(ns for key, ns in samples.items() if key.activity.kind == "op")
    others_ns = sampled_ns - certain_ns
    share = min(max(exact_ns - certain_ns, 0) / max(others_ns, 1), 1)
    has_python = others_ns * (1 - share) > _noise_ns(exact_ns, rate_hz)
    for key, ns in samples.items():
        in_ops_ns = ns if key.activity.kind == "op" else round(ns * share)
        given_ns = running_ns = 0
        for activity, op_ns in ops.items():
            running_ns += op_ns
            part_ns = in_ops_ns * running_ns // max(exact_ns, 1) - given_ns
            given_ns += part_ns
            yield key, activity, part_ns
        is_between = key.activity == BETWEEN or (has_python and key.activity != UNKNOWN)
        yield key, BETWEEN if is_between else UNKNOWN, ns - given_ns


def _noise_ns(time_ns: int, rate_hz: int) -> float:
    """Returns two standard deviations of a sampled time. Random intervals double the variance."""
    return 2 * math.sqrt(2 * time_ns * 1e9 / rate_hz)


class _Contexts:
    def __init__(self, stacks: Stacks, ops_at: Mapping[str, object]) -> None:
        self._stacks, self._ops_at = stacks, ops_at
        self._known = {ROOT: _Context()}
        self._ranks = _ranks_of_files(stacks)
        self._marks = _marked_lines(stacks)

    def frame(self, stack: int) -> Frame:
        return self._stacks.frames[self._stacks.nodes[stack].frame]

    def is_frameworks(self, stack: int) -> bool:
        return self._ranks[self.frame(stack).path] == FRAMEWORK

    def of(self, stack: int) -> _Context:
        unknown = []
        while stack not in self._known:
            unknown.append(stack)
            stack = self._stacks.nodes[stack].parent
        context = self._known[stack]
        for each in reversed(unknown):
            context = self._known[each] = self._on_top_of(context, each)
        return context

    def _on_top_of(self, below: _Context, stack: int) -> _Context:
        frame = self.frame(stack)
        rank = self._ranks[frame.path]
        if IN_BACKWARD in self._ops_at and _begins_backward(frame):
            below = below._replace(site=IN_BACKWARD, passed=below.passed | {IN_BACKWARD})
        if rank < below.rank and (rank, below.rank) != (FRAMEWORK, STANDARD):
            context = below._replace(is_in_library=below.is_in_library or rank != FRAMEWORK)
            if below.is_call_final:
                return context
            is_named = frame.path.startswith("<frozen import") or not _WRAPPER.search(
                frame.function
            )
            if is_named or below.call == below.caller:
                return context._replace(call=stack, is_call_final=is_named)
            return context
        mark = self._marks.get((frame.path, frame.line))
        # A further mark begins or ends here, but the block around that is still an op.
        if mark == UNKNOWN and below.mark and below.mark.kind == "op":
            mark = Activity("op")
        site = frame.site if frame.site in self._ops_at else None
        if below.site == IN_BACKWARD:
            site = IN_BACKWARD
        passed = below.passed | {site} if site else below.passed
        return _Context(stack, rank, site, False, passed, mark or below.mark, call=stack)


def _begins_backward(frame: Frame) -> bool:
    return frame.function in ("backward", "grad") and bool(_AUTOGRAD_FILE.search(frame.path))


def _ranks_of_files(stacks: Stacks) -> dict[str, int]:
    """Ranks each file. An installed package counts as the user's own if it has call sites."""
    with_sites = {key.site.rpartition(":")[0] for key in stacks.site_times_ns}
    files = {frame.path: frame for frame in stacks.frames}
    own_packages = {package_of(files.get(path) or Frame("", path, 0)) for path in with_sites}
    return {path: rank_of(frame, own_packages) for path, frame in files.items()}


def _marked_lines(stacks: Stacks) -> dict[tuple[str, int], Activity]:
    """Maps lines to their marks. A `with` body is all op, but its first line only in part."""
    names = defaultdict(set)
    for site, op, _ in stacks.site_times_ns:
        path, _, line = site.rpartition(":")
        if op.framework == "user" and line.isdecimal() and len(line) < 10:
            names[path, int(line)].add(op)
    lines: dict[tuple[str, int], Activity] = {}
    sampled = {(frame.path, frame.line) for frame in stacks.frames}
    for (path, first), ops in sorted(names.items()):  # so inner blocks come later
        last = stacks.block_ends.get(f"{path}:{first}", first)
        inside = Activity("op", min(ops) if len(ops) == 1 else None)
        if last == UNKNOWN_END:
            inside = UNKNOWN
        lines |= {each: inside for each in sampled if each[0] == path and first < each[1] <= last}
        lines[path, first] = UNKNOWN
    return lines
