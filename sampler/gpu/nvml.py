"""Samples a whole device's memory and load through NVML, which does not disturb the device."""

from __future__ import annotations

import contextlib
import time
import uuid
from functools import cache
from typing import Any

from opprof.model.counters import DRAM, GPU_BUSY, MEMORY_BUSY, MEMORY_USED, SM, TENSOR
from opprof.sampler.gpu.counters import Series, SeriesKey

GPM, UTILISATION = "NVML GPM", "NVML utilisation"

_PERIOD_S = 0.2  # GPM needs 0.1 s between samples


@cache
def library() -> Any:  # noqa: ANN401
    """Returns the initialised pynvml module, or None without a driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


class NvmlReader:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._devices: dict[int, NvmlDevice | None] = {}
        self._next_sample = 0.0
        self.sources: dict[int, str] = {}

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_sample

    def sample(self, ordinal: int, digits: str, now_ns: int, *, with_load: bool) -> None:
        self._next_sample = time.monotonic() + _PERIOD_S
        if ordinal not in self._devices:
            self._devices[ordinal] = NvmlDevice.find(digits)
        if (device := self._devices[ordinal]) is None:
            return
        if (used := device.memory_used()) is not None:
            self._series.add(SeriesKey(MEMORY_USED, "bytes", ordinal, "NVML"), now_ns, used)
        source, percents = device.load() if with_load else ("", {})
        for name, percent in percents.items():
            self.sources[ordinal] = source
            # NVML's figure covers the past period, and a counter's sample applies from its time on.
            since_ns = now_ns - int(_PERIOD_S * 1e9)
            self._series.add(SeriesKey(name, "%", ordinal, source), since_ns, percent)


class NvmlDevice:
    def __init__(self, handle: object) -> None:
        self._nvml, self._handle = library(), handle
        self._samples: list[object] = []
        self._may_have_gpm = True

    @classmethod
    def find(cls, digits: str) -> NvmlDevice | None:
        if (nvml := library()) is None:
            return None
        for kind in ("GPU", "MIG"):
            with contextlib.suppress(nvml.NVMLError, ValueError):
                return cls(nvml.nvmlDeviceGetHandleByUUID(f"{kind}-{uuid.UUID(digits)}"))
        return None

    def memory_used(self) -> int | None:
        with contextlib.suppress(self._nvml.NVMLError):
            # Version 1 includes memory that the driver reserves, which nvidia-smi leaves out.
            return int(
                self._nvml.nvmlDeviceGetMemoryInfo(self._handle, self._nvml.nvmlMemory_v2).used
            )
        return None

    def load(self) -> tuple[str, dict[str, float]]:
        """Returns the source, and percentages by name. GPM gives none on the first call."""
        if self._may_have_gpm:
            try:
                return GPM, self._gpm()
            except self._nvml.NVMLError:
                self._may_have_gpm = False
        with contextlib.suppress(self._nvml.NVMLError):
            rates = self._nvml.nvmlDeviceGetUtilizationRates(self._handle)
            return UTILISATION, {GPU_BUSY: rates.gpu, MEMORY_BUSY: rates.memory}
        return "", {}

    def _gpm(self) -> dict[str, float]:
        nvml, is_first = self._nvml, not self._samples
        if is_first:
            if not nvml.nvmlGpmQueryDeviceSupport(self._handle).isSupportedDevice:
                raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)
            self._samples = [nvml.nvmlGpmSampleAlloc() for _ in range(2)]
        self._samples.reverse()
        nvml.nvmlGpmSampleGet(self._handle, self._samples[1])
        if is_first:
            return {}
        wanted = {
            SM: nvml.NVML_GPM_METRIC_SM_UTIL,
            TENSOR: nvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
            DRAM: nvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
        }
        request = nvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = nvml.NVML_GPM_METRICS_GET_VERSION, len(wanted)
        request.sample1, request.sample2 = self._samples
        for metric, number in zip(request.metrics, wanted.values(), strict=False):
            metric.metricId = number
        nvml.nvmlGpmMetricsGet(request)
        return {
            name: metric.value
            for name, metric in zip(wanted, request.metrics, strict=False)
            if metric.nvmlReturn == nvml.NVML_SUCCESS and 0 <= metric.value <= 100
        }
