"""What a Chrome export says about each process besides its events, so that opprof can open it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from opprof.formats.traces import fields
from opprof.model.gpu import Collective, Gpu, Origin
from opprof.model.keys import OpKey, OpName
from opprof.model.process import Process
from opprof.model.thread_time import ThreadTime
from opprof.model.timeline import Missing, Timeline
from opprof.model.totals import MAX_FIGURE
from opprof.model.warnings import CodedWarning

KEY = "opprof"  # among the arguments of the event that names the process

_MAX_TEXT_BYTES = 1 << 16
_REASONS: dict[str, Literal["lost", "expired"]] = {"lost": "lost", "expired": "expired"}


class Description(NamedTuple):
    process: Process  # with its threads' times, its timeline's gaps and its GPU's origins
    nested: bool
    calls: int  # of ops, in the whole run
    open_calls: int


def describe(process: Process, *, nested: bool, shift_ns: int) -> dict[str, object]:
    """Returns the description as JSON values. `shift_ns` moves times to the export's clock."""

    def shifted(times_ns: Iterable[int]) -> list[int]:
        return [ns + shift_ns for ns in times_ns]

    return {
        "id": process.id,
        "epoch": str(process.epoch),  # tools that rewrite JSON would round so large a number
        "pid": process.pid,
        "host": process.host,
        "rank": process.rank,
        "command": process.command,
        "exit_code": process.exit_code,
        "frameworks": dict(process.frameworks),
        "unseen_frameworks": process.unseen_frameworks,
        "nested": nested,
        "complete": process.complete,
        "calls": sum(totals.whole.calls for totals in process.ops.values()),
        "open_calls": len(process.open_calls),
        "span_ns": shifted((process.start_ns, process.end_ns)),
        "threads": [
            (tid, process.thread_names.get(index)) for index, tid in enumerate(process.threads)
        ],
        "thread_times": [
            (thread, shifted(time[:2]), time.watched_ns, time.on_cpu_ns, time.runnable_ns)
            for thread, time in process.thread_times.items()
        ],
        "missing": [(*shifted(each[:2]), *each[2:]) for each in process.timeline.missing],
        "warnings": process.warnings,
        "devices": list(process.device_names.items()),
        "gpu_origins": process.gpu and process.gpu.origins,
        "gpu_is_partial": process.gpu_is_partial,
        "gpu_was_interrupted": process.gpu_was_interrupted,
        "gpu_unobserved": list(map(shifted, process.gpu_unobserved)),
    }


def parse(written: dict[str, Any]) -> Description:
    """Raises one of fields.BAD_VALUE if the description is damaged."""
    threads = written["threads"]
    start_ns, end_ns = _span(written["span_ns"])
    missing = tuple(
        Missing(*_span(span), _REASONS[reason], _thread(thread, len(threads)))
        for *span, reason, thread in written["missing"]
    )
    gpu = None
    if (origins := written["gpu_origins"]) is not None:
        gpu = Gpu(origins=tuple(_origin(each, len(threads)) for each in origins))
    exit_code = written["exit_code"]
    process = Process(
        id=_text(written["id"]),
        epoch=_integer(written["epoch"], 2**63),
        pid=_integer(written["pid"], 2**63),
        host=_text(written["host"]),
        rank=None if written["rank"] is None else _integer(written["rank"], 2**31),
        command=tuple(map(_text, written["command"])),
        exit_code=None if exit_code is None else _integer(exit_code, 2**31, -(2**31)),
        frameworks={_text(name): _text(version) for name, version in written["frameworks"].items()},
        unseen_frameworks=tuple(map(_text, written["unseen_frameworks"])),
        complete=_flag(written["complete"]),
        start_ns=start_ns,
        end_ns=end_ns,
        threads=tuple(
            None if tid is None else _integer(tid, 2**63, -(2**63)) for tid, _ in threads
        ),
        thread_names={index: _text(name) for index, (_, name) in enumerate(threads) if name},
        thread_times={
            _integer(thread, len(threads)): _thread_time(*time)
            for thread, *time in written["thread_times"]
        },
        timeline=Timeline(missing=missing),
        warnings=tuple(CodedWarning(*map(_text, each)) for each in written["warnings"]),
        device_names={_integer(index, 2**15): _text(name) for index, name in written["devices"]},
        gpu=gpu,
        gpu_is_partial=bool(written["gpu_is_partial"]),
        gpu_was_interrupted=bool(written["gpu_was_interrupted"]),
        gpu_unobserved=tuple(map(_span, written["gpu_unobserved"])),
    )
    counts = (_integer(written[name], 2**63) for name in ("calls", "open_calls"))
    return Description(process, bool(written["nested"]), *counts)


def _thread_time(
    span: list[object], watched_ns: object, on_cpu_ns: object, runnable_ns: object
) -> ThreadTime:
    return ThreadTime(
        *_span(span),
        watched_ns=_integer(watched_ns, MAX_FIGURE),
        on_cpu_ns=_integer(on_cpu_ns, MAX_FIGURE),
        runnable_ns=None if runnable_ns is None else _integer(runnable_ns, MAX_FIGURE),
    )


def _origin(written: list[Any], threads: int) -> Origin:
    thread, op, own_range, collective, is_captured = written
    if op is not None:
        (name, framework), op_thread, op_range = op
        op_name = OpName(_text(name), _text(framework))
        op = OpKey(op_name, _integer(op_thread, threads), _optional_text(op_range))
    if collective is not None:
        name, ranks = collective
        collective = Collective(_text(name), None if ranks is None else _integer(ranks, 2**31, 1))
    return Origin(
        _thread(thread, threads), op, _optional_text(own_range), collective, bool(is_captured)
    )


def _span(written: list[object]) -> tuple[int, int]:
    start_ns, end_ns = (_integer(ns, fields.MAX_TIME_NS, -fields.MAX_TIME_NS) for ns in written)
    return start_ns, max(start_ns, end_ns)


def _thread(written: object, count: int) -> int | None:
    return None if written is None else _integer(written, count)


def _flag(written: object) -> bool | None:
    return None if written is None else bool(written)


def _integer(written: object, limit: int, lowest: int = 0) -> int:
    number = fields.number(written)
    if number is None or not lowest <= number < limit:
        raise ValueError(written)
    return number


def _text(written: str) -> str:
    return fields.text(written, _MAX_TEXT_BYTES)


def _optional_text(written: str | None) -> str | None:
    return None if written is None else _text(written)
