"""CUPTI's records as it writes them, taken without opprof, to compare the fake's with."""

import contextlib
import ctypes
import json
import sys
from collections.abc import Iterator
from pathlib import Path

_KINDS = (1, 2, 4, 5, 10, 22, 49)  # copy, memset, driver, runtime, kernel, peer copy, memory
_KERNEL, _KERNEL_NAME_OFFSET = 10, 104
_BUFFER_BYTES, _FORCED = 1 << 22, 1
_DEVICE_BUFFER_POOL_LIMIT = 2  # a CUpti_ActivityAttribute
_SIZE, _ADDRESS = ctypes.POINTER(ctypes.c_size_t), ctypes.c_void_p
_Request = ctypes.CFUNCTYPE(None, ctypes.POINTER(_ADDRESS), _SIZE, _SIZE)
_Complete = ctypes.CFUNCTYPE(
    None, _ADDRESS, ctypes.c_uint32, _ADDRESS, ctypes.c_size_t, ctypes.c_size_t
)

_held: list[object] = []  # CUPTI keeps the addresses of callbacks and buffers


def limit_buffer_pool(buffers: int) -> None:
    """Limits CUPTI's device buffers, so that a leak of them shows sooner."""
    value, size = ctypes.c_size_t(buffers), ctypes.c_size_t(ctypes.sizeof(ctypes.c_size_t))
    set_attribute = ctypes.CDLL(_library()).cuptiActivitySetAttribute
    if error := set_attribute(_DEVICE_BUFFER_POOL_LIMIT, ctypes.byref(size), ctypes.byref(value)):
        raise RuntimeError(f"cuptiActivitySetAttribute gives CUPTI error {error}")


@contextlib.contextmanager
def dumping(path: Path) -> Iterator[list[dict[str, object]]]:
    """Yields a list that, after the block, has each record's kind and bytes and a kernel's name."""
    cupti = ctypes.CDLL(_library())
    records: list[dict[str, object]] = []

    def request(buffer: list[int], size: list[int], max_records: list[int]) -> None:
        _held.append(memory := (ctypes.c_uint64 * (_BUFFER_BYTES // 8))())
        buffer[0], size[0], max_records[0] = ctypes.addressof(memory), _BUFFER_BYTES, 0

    def complete(_context: int, _stream: int, buffer: int, _size: int, valid_bytes: int) -> None:
        records.extend(_read(cupti, buffer, valid_bytes))

    def call(name: str, *arguments: object) -> None:
        if error := getattr(cupti, name)(*arguments):
            raise RuntimeError(f"{name} gives CUPTI error {error}")

    _held.append(callbacks := (_Request(request), _Complete(complete)))
    call("cuptiGetVersion", ctypes.byref(version := ctypes.c_uint32()))
    call("cuptiActivityRegisterCallbacks", *callbacks)
    for kind in _KINDS:
        call("cuptiActivityEnable", kind)
    yield records
    for kind in _KINDS:
        call("cuptiActivityDisable", kind)
    call("cuptiActivityFlushAll", _FORCED)
    path.write_text(json.dumps({"cupti_version": version.value, "records": records}, indent=0))


def _read(cupti: ctypes.CDLL, buffer: int, valid_bytes: int) -> Iterator[dict[str, object]]:
    record, starts = _ADDRESS(), []
    arguments = _ADDRESS(buffer), ctypes.c_size_t(valid_bytes), ctypes.byref(record)
    while cupti.cuptiActivityGetNextRecord(*arguments) == 0:
        starts.append(record.value or 0)
    for start, end in zip(starts, [*starts[1:], buffer + valid_bytes], strict=False):
        kind = ctypes.c_uint32.from_address(start).value
        name = None
        if kind == _KERNEL:
            name = ctypes.c_char_p.from_address(start + _KERNEL_NAME_OFFSET).value
        content = ctypes.string_at(start, end - start).hex()
        yield {"kind": kind, "bytes": content, "name": name.decode() if name else None}


def _library() -> str:
    """Finds the libcupti that the framework has loaded, or else one from a wheel or a toolkit."""
    # Of two copies, the one that was loaded first is in use. Linux maps it at the higher address.
    maps = Path("/proc/self/maps").read_text().splitlines()
    mapped = (line.split()[-1] for line in reversed(maps))
    wheels = (found for each in sys.path for found in Path(each).glob("nvidia/*/lib/libcupti.so*"))
    toolkit = Path("/usr/local/cuda").glob("**/libcupti.so")
    for paths in (mapped, wheels, toolkit):
        if found := next((str(path) for path in paths if "/libcupti.so" in str(path)), None):
            return found
    raise RuntimeError("there is no libcupti")
