"""What the checks ask of a framework. Each module `with_NAME` has a class `Work` that does it."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

COPY_BYTES, REPEATS = 1 << 24, 50
CYCLES_A_SECOND = 1.7e9  # of a GPU, roughly

Step = Callable[[], object]


class Backend:
    """One framework's GPU work. The constructor allocates all that the steps need."""

    matmul_op: str
    add_op: str

    def warm_up(self) -> None:
        """Runs each implemented step once, which loads kernels and libraries."""
        for step in (self.tiny, self.mixed, self.large_matmul, self.large_copy, self.round_trip):
            with contextlib.suppress(NotImplementedError):
                step()
        self.synchronize()

    def mixed(self) -> None:
        """Runs one matmul, one addition and one sum, each long enough to time."""
        raise NotImplementedError

    def tiny(self) -> None:
        """Runs one addition that takes the GPU less time than its launch takes the CPU."""
        raise NotImplementedError

    def large_matmul(self) -> None:
        raise NotImplementedError

    def large_copy(self) -> None:
        """Copies a large array within the device."""
        raise NotImplementedError

    def round_trip(self) -> None:
        """Copies COPY_BYTES to the device and back."""
        raise NotImplementedError

    def on_two_streams(self) -> None:
        raise NotImplementedError

    def spin(self, seconds: float) -> None:
        """Launches one kernel that takes about so long."""
        raise NotImplementedError

    def capture(self, step: Step) -> Step:
        raise NotImplementedError

    def synchronize(self) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def peer(self) -> Iterator[Counter[str]]:
        """Runs torch.profiler, and then fills in the count and time of any framework's kernels."""
        import torch

        totals: Counter[str] = Counter()
        kinds = torch.profiler.ProfilerActivity
        with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profiler:
            yield totals
        for event in profiler.profiler.kineto_results.events():
            is_on_gpu = event.device_type() == torch.autograd.DeviceType.CUDA
            if is_on_gpu and not event.name().startswith(("Memcpy", "Memset")):
                totals.update(count=1, total_ns=event.duration_ns())
