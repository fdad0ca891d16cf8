"""What processes, threads and devices are called in an export."""

from __future__ import annotations

from opprof.formats import text
from opprof.model.process import Process


def process_name(process: Process) -> str:
    rank = "" if process.rank is None else f"rank {process.rank}"
    place = ", ".join(filter(None, (process.host, rank, f"pid {process.pid}")))
    return f"{text.command_line(process.command)} ({place})".lstrip()


def thread_name(process: Process, thread: int) -> str:
    tid, name = process.threads[thread], process.thread_names.get(thread)
    if tid is None:
        return name or "several threads"
    return f"thread {tid} ({name})" if name else f"thread {tid}"


def device_name(device: int) -> str:
    return f"GPU {device}" if device >= 0 else "GPU"
