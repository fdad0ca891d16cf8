"""The recording options. The command line, the viewer and the agent all follow this file.

It imports nothing but the table of frameworks, because the agent and `--help` must start quickly.
"""

from .frameworks import FRAMEWORKS

DEFAULT_RATE_HZ, MAX_RATE_HZ = 100, 1000

# The options that are on, or that a viewer requests, are these bits of a word in the segment.
SITES, SHAPES, MEMORY, STACKS, GPU_COUNTERS = 1, 2, 4, 8, 16


class Options:
    """What to record. The class attributes are the defaults."""

    nested: bool = False
    gpu: bool = True
    gpu_counters: bool = False
    warmup_s: float = 0.0
    sites: bool = False
    shapes: bool = False
    memory: bool = False
    stacks: bool = False
    rate_hz: int = DEFAULT_RATE_HZ
    frameworks: tuple[str, ...] = tuple(FRAMEWORKS)
    # These two have no flag. The viewer fills them in from its environment.
    ignore_ulimit: bool = False
    viewers_packages: str = ""  # a folder where opprof's extras may have installed CUPTI

    def __init__(self, **chosen: object) -> None:
        if unknown := [name for name in chosen if not hasattr(Options, name)]:
            raise TypeError(f"there is no recording option {unknown[0]!r}")
        vars(self).update(chosen)
        self.stacks = self.stacks or "rate_hz" in chosen
        # Short ops are placed among the sampled stacks by the totals of their lines.
        self.sites = self.sites or self.stacks

    def replace(self, **changes: object) -> "Options":
        return Options(**(vars(self) | changes))

    @property
    def requested(self) -> int:
        """The bits of those options that can also be added to a running recording."""
        return sum(flag.bit for name, flag in FLAGS.items() if getattr(self, name) is True)


class Flag:
    """How the command line spells an option."""

    def __init__(self, text: str, summary: str, *, metavar: str = "", bit: int = 0) -> None:
        self.text = text
        self.summary = summary
        self.metavar = metavar  # for a flag that takes a value; cli/values.py reads each kind
        self.bit = bit  # for an option that can be added to a running recording


FLAGS = {
    "nested": Flag("--nested", "give ops inside other ops rows of their own"),
    "gpu": Flag("--no-gpu", "leave CUPTI off, and record no GPU work"),
    "gpu_counters": Flag(
        "--gpu-counters",
        "sample the GPU's counters every 10 ms; this locks its clocks, for all its users",
        bit=GPU_COUNTERS,
    ),
    "warmup_s": Flag(
        "--warmup",
        "leave out this much time, counted from each process's first op",
        metavar="SECONDS",
    ),
    "sites": Flag(
        "--sites",
        "record the line and layer of every call, not of a sample of short ones",
        bit=SITES,
    ),
    "shapes": Flag(
        "--shapes",
        "record the input shapes of every call, not of a sample of short ones",
        bit=SHAPES,
    ),
    "memory": Flag(
        "--memory",
        "follow the tensor memory of each op, line and layer (torch, Paddle, NumPy)",
        bit=MEMORY,
    ),
    "stacks": Flag("--stacks", "sample Python stacks with py-spy; implies --sites", bit=STACKS),
    "rate_hz": Flag(
        "--rate",
        f"stack samples a second; implies --stacks (default: {DEFAULT_RATE_HZ})",
        metavar="HZ",
    ),
    "frameworks": Flag(
        "--frameworks",
        f"record only these, of {','.join(FRAMEWORKS)}; or none, for marks alone",
        metavar="LIST",
    ),
}
