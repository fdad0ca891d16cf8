"""What a process ran on and with, as far as that bears on its speed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Environment:
    """None means "not known". The frameworks' versions are in `Process.frameworks`."""

    python: str | None = None  # its version
    cpu: str | None = None  # the model's name
    affinity: int | None = None  # how many CPUs its threads may run on
    cpu_quota: float | None = None  # in CPUs, from its cgroup; infinite where there is none
    thread_counts: Mapping[str, int] = field(default_factory=dict)  # in effect, by framework
    variables: Mapping[str, str] | None = None  # those of instrument/notes.py's list that are set
    cores: int | None = None  # how many physical cores the CPUs of its affinity are
    thread_names: Mapping[int, str] = field(default_factory=dict)  # Python's, by OS id

    @property
    def usable_cpus(self) -> float | None:
        """The lesser of the affinity and the quota."""
        if self.affinity is None or self.cpu_quota is None:
            return self.affinity
        return min(self.affinity, self.cpu_quota)
