from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Snapshot(_message.Message):
    __slots__ = ["magic", "format_version", "opprof_version", "nested", "processes", "warnings", "exit_code", "warning_codes", "saved_ns", "end_marker"]
    MAGIC_FIELD_NUMBER: _ClassVar[int]
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    OPPROF_VERSION_FIELD_NUMBER: _ClassVar[int]
    NESTED_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    WARNING_CODES_FIELD_NUMBER: _ClassVar[int]
    SAVED_NS_FIELD_NUMBER: _ClassVar[int]
    END_MARKER_FIELD_NUMBER: _ClassVar[int]
    magic: str
    format_version: int
    opprof_version: str
    nested: bool
    processes: _containers.RepeatedCompositeFieldContainer[Process]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    exit_code: int
    warning_codes: _containers.RepeatedCompositeFieldContainer[WarningCode]
    saved_ns: int
    end_marker: str
    def __init__(self, magic: _Optional[str] = ..., format_version: _Optional[int] = ..., opprof_version: _Optional[str] = ..., nested: bool = ..., processes: _Optional[_Iterable[_Union[Process, _Mapping]]] = ..., warnings: _Optional[_Iterable[str]] = ..., exit_code: _Optional[int] = ..., warning_codes: _Optional[_Iterable[_Union[WarningCode, _Mapping]]] = ..., saved_ns: _Optional[int] = ..., end_marker: _Optional[str] = ...) -> None: ...

class Process(_message.Message):
    __slots__ = ["id", "epoch", "pid", "host", "command", "rank", "exit_code", "frameworks", "wall_offset_ns", "start_ns", "end_ns", "threads", "ops", "ranges", "slices", "timeline", "lost_events", "warnings", "gpu", "counters", "devices", "why_no_gpu", "gpu_is_partial", "breakdowns", "tensor_memory", "steps", "thread_times", "stacks", "complete", "gpu_unobserved", "gpu_was_interrupted", "warning_codes", "op_counters", "cpu_use", "environment", "is_whole_run", "startup_ns", "steady_start", "steady_end", "at_round_times", "main_thread", "unseen_frameworks", "loaders", "open_calls", "collectives_made", "stall", "world_size", "memory", "compiled"]
    ID_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORKS_FIELD_NUMBER: _ClassVar[int]
    WALL_OFFSET_NS_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    RANGES_FIELD_NUMBER: _ClassVar[int]
    SLICES_FIELD_NUMBER: _ClassVar[int]
    TIMELINE_FIELD_NUMBER: _ClassVar[int]
    LOST_EVENTS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    GPU_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    WHY_NO_GPU_FIELD_NUMBER: _ClassVar[int]
    GPU_IS_PARTIAL_FIELD_NUMBER: _ClassVar[int]
    BREAKDOWNS_FIELD_NUMBER: _ClassVar[int]
    TENSOR_MEMORY_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    THREAD_TIMES_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    GPU_UNOBSERVED_FIELD_NUMBER: _ClassVar[int]
    GPU_WAS_INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
    WARNING_CODES_FIELD_NUMBER: _ClassVar[int]
    OP_COUNTERS_FIELD_NUMBER: _ClassVar[int]
    CPU_USE_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    IS_WHOLE_RUN_FIELD_NUMBER: _ClassVar[int]
    STARTUP_NS_FIELD_NUMBER: _ClassVar[int]
    STEADY_START_FIELD_NUMBER: _ClassVar[int]
    STEADY_END_FIELD_NUMBER: _ClassVar[int]
    AT_ROUND_TIMES_FIELD_NUMBER: _ClassVar[int]
    MAIN_THREAD_FIELD_NUMBER: _ClassVar[int]
    UNSEEN_FRAMEWORKS_FIELD_NUMBER: _ClassVar[int]
    LOADERS_FIELD_NUMBER: _ClassVar[int]
    OPEN_CALLS_FIELD_NUMBER: _ClassVar[int]
    COLLECTIVES_MADE_FIELD_NUMBER: _ClassVar[int]
    STALL_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    COMPILED_FIELD_NUMBER: _ClassVar[int]
    id: str
    epoch: int
    pid: int
    host: str
    command: _containers.RepeatedScalarFieldContainer[str]
    rank: int
    exit_code: int
    frameworks: _containers.RepeatedCompositeFieldContainer[Framework]
    wall_offset_ns: int
    start_ns: int
    end_ns: int
    threads: _containers.RepeatedCompositeFieldContainer[Thread]
    ops: _containers.RepeatedCompositeFieldContainer[OpRow]
    ranges: _containers.RepeatedCompositeFieldContainer[RangeRow]
    slices: Slices
    timeline: Timeline
    lost_events: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    gpu: Gpu
    counters: _containers.RepeatedCompositeFieldContainer[Counter]
    devices: _containers.RepeatedCompositeFieldContainer[Device]
    why_no_gpu: str
    gpu_is_partial: bool
    breakdowns: Breakdowns
    tensor_memory: TensorMemory
    steps: Steps
    thread_times: _containers.RepeatedCompositeFieldContainer[ThreadTime]
    stacks: Stacks
    complete: bool
    gpu_unobserved: _containers.RepeatedCompositeFieldContainer[Interval]
    gpu_was_interrupted: bool
    warning_codes: _containers.RepeatedCompositeFieldContainer[WarningCode]
    op_counters: _containers.RepeatedCompositeFieldContainer[OpCounter]
    cpu_use: CpuUse
    environment: Environment
    is_whole_run: bool
    startup_ns: int
    steady_start: Process
    steady_end: Process
    at_round_times: _containers.RepeatedCompositeFieldContainer[Process]
    main_thread: MainThread
    unseen_frameworks: _containers.RepeatedScalarFieldContainer[str]
    loaders: _containers.RepeatedCompositeFieldContainer[Loader]
    open_calls: _containers.RepeatedCompositeFieldContainer[OpenCall]
    collectives_made: int
    stall: Stall
    world_size: int
    memory: Memory
    compiled: Compiled
    def __init__(self, id: _Optional[str] = ..., epoch: _Optional[int] = ..., pid: _Optional[int] = ..., host: _Optional[str] = ..., command: _Optional[_Iterable[str]] = ..., rank: _Optional[int] = ..., exit_code: _Optional[int] = ..., frameworks: _Optional[_Iterable[_Union[Framework, _Mapping]]] = ..., wall_offset_ns: _Optional[int] = ..., start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ..., threads: _Optional[_Iterable[_Union[Thread, _Mapping]]] = ..., ops: _Optional[_Iterable[_Union[OpRow, _Mapping]]] = ..., ranges: _Optional[_Iterable[_Union[RangeRow, _Mapping]]] = ..., slices: _Optional[_Union[Slices, _Mapping]] = ..., timeline: _Optional[_Union[Timeline, _Mapping]] = ..., lost_events: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ..., gpu: _Optional[_Union[Gpu, _Mapping]] = ..., counters: _Optional[_Iterable[_Union[Counter, _Mapping]]] = ..., devices: _Optional[_Iterable[_Union[Device, _Mapping]]] = ..., why_no_gpu: _Optional[str] = ..., gpu_is_partial: bool = ..., breakdowns: _Optional[_Union[Breakdowns, _Mapping]] = ..., tensor_memory: _Optional[_Union[TensorMemory, _Mapping]] = ..., steps: _Optional[_Union[Steps, _Mapping]] = ..., thread_times: _Optional[_Iterable[_Union[ThreadTime, _Mapping]]] = ..., stacks: _Optional[_Union[Stacks, _Mapping]] = ..., complete: bool = ..., gpu_unobserved: _Optional[_Iterable[_Union[Interval, _Mapping]]] = ..., gpu_was_interrupted: bool = ..., warning_codes: _Optional[_Iterable[_Union[WarningCode, _Mapping]]] = ..., op_counters: _Optional[_Iterable[_Union[OpCounter, _Mapping]]] = ..., cpu_use: _Optional[_Union[CpuUse, _Mapping]] = ..., environment: _Optional[_Union[Environment, _Mapping]] = ..., is_whole_run: bool = ..., startup_ns: _Optional[int] = ..., steady_start: _Optional[_Union[Process, _Mapping]] = ..., steady_end: _Optional[_Union[Process, _Mapping]] = ..., at_round_times: _Optional[_Iterable[_Union[Process, _Mapping]]] = ..., main_thread: _Optional[_Union[MainThread, _Mapping]] = ..., unseen_frameworks: _Optional[_Iterable[str]] = ..., loaders: _Optional[_Iterable[_Union[Loader, _Mapping]]] = ..., open_calls: _Optional[_Iterable[_Union[OpenCall, _Mapping]]] = ..., collectives_made: _Optional[int] = ..., stall: _Optional[_Union[Stall, _Mapping]] = ..., world_size: _Optional[int] = ..., memory: _Optional[_Union[Memory, _Mapping]] = ..., compiled: _Optional[_Union[Compiled, _Mapping]] = ...) -> None: ...

class Compiled(_message.Message):
    __slots__ = ["functions", "graph_breaks", "kernels"]
    class Function(_message.Message):
        __slots__ = ["function", "framework", "site", "compiles", "total_ns", "reasons", "eager"]
        FUNCTION_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        SITE_FIELD_NUMBER: _ClassVar[int]
        COMPILES_FIELD_NUMBER: _ClassVar[int]
        TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
        REASONS_FIELD_NUMBER: _ClassVar[int]
        EAGER_FIELD_NUMBER: _ClassVar[int]
        function: str
        framework: str
        site: str
        compiles: int
        total_ns: int
        reasons: _containers.RepeatedScalarFieldContainer[str]
        eager: str
        def __init__(self, function: _Optional[str] = ..., framework: _Optional[str] = ..., site: _Optional[str] = ..., compiles: _Optional[int] = ..., total_ns: _Optional[int] = ..., reasons: _Optional[_Iterable[str]] = ..., eager: _Optional[str] = ...) -> None: ...
    class GraphBreak(_message.Message):
        __slots__ = ["site", "reason"]
        SITE_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        site: str
        reason: str
        def __init__(self, site: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
    class Kernel(_message.Message):
        __slots__ = ["name", "ops", "sites"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        OPS_FIELD_NUMBER: _ClassVar[int]
        SITES_FIELD_NUMBER: _ClassVar[int]
        name: str
        ops: _containers.RepeatedScalarFieldContainer[str]
        sites: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., ops: _Optional[_Iterable[str]] = ..., sites: _Optional[_Iterable[str]] = ...) -> None: ...
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    GRAPH_BREAKS_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    functions: _containers.RepeatedCompositeFieldContainer[Compiled.Function]
    graph_breaks: _containers.RepeatedCompositeFieldContainer[Compiled.GraphBreak]
    kernels: _containers.RepeatedCompositeFieldContainer[Compiled.Kernel]
    def __init__(self, functions: _Optional[_Iterable[_Union[Compiled.Function, _Mapping]]] = ..., graph_breaks: _Optional[_Iterable[_Union[Compiled.GraphBreak, _Mapping]]] = ..., kernels: _Optional[_Iterable[_Union[Compiled.Kernel, _Mapping]]] = ...) -> None: ...

class OpenCall(_message.Message):
    __slots__ = ["name", "kind", "tid", "start_ns", "site", "number"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    TID_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    tid: int
    start_ns: int
    site: str
    number: int
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., tid: _Optional[int] = ..., start_ns: _Optional[int] = ..., site: _Optional[str] = ..., number: _Optional[int] = ...) -> None: ...

class Stall(_message.Message):
    __slots__ = ["start_ns", "seen_ns", "threads", "calls", "children", "is_busy", "are_children_busy", "usual_ns", "began_unseen", "why_no_stacks", "outcome", "worked_ns"]
    class Thread(_message.Message):
        __slots__ = ["tid", "wait", "since_ns", "is_main", "lock", "is_lock_shared", "name", "holds_gil", "frames"]
        TID_FIELD_NUMBER: _ClassVar[int]
        WAIT_FIELD_NUMBER: _ClassVar[int]
        SINCE_NS_FIELD_NUMBER: _ClassVar[int]
        IS_MAIN_FIELD_NUMBER: _ClassVar[int]
        LOCK_FIELD_NUMBER: _ClassVar[int]
        IS_LOCK_SHARED_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        HOLDS_GIL_FIELD_NUMBER: _ClassVar[int]
        FRAMES_FIELD_NUMBER: _ClassVar[int]
        tid: int
        wait: str
        since_ns: int
        is_main: bool
        lock: int
        is_lock_shared: bool
        name: str
        holds_gil: bool
        frames: _containers.RepeatedCompositeFieldContainer[Stacks.Frame]
        def __init__(self, tid: _Optional[int] = ..., wait: _Optional[str] = ..., since_ns: _Optional[int] = ..., is_main: bool = ..., lock: _Optional[int] = ..., is_lock_shared: bool = ..., name: _Optional[str] = ..., holds_gil: bool = ..., frames: _Optional[_Iterable[_Union[Stacks.Frame, _Mapping]]] = ...) -> None: ...
    class Child(_message.Message):
        __slots__ = ["pid", "name", "state", "exit_code"]
        PID_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        STATE_FIELD_NUMBER: _ClassVar[int]
        EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
        pid: int
        name: str
        state: str
        exit_code: int
        def __init__(self, pid: _Optional[int] = ..., name: _Optional[str] = ..., state: _Optional[str] = ..., exit_code: _Optional[int] = ...) -> None: ...
    START_NS_FIELD_NUMBER: _ClassVar[int]
    SEEN_NS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    IS_BUSY_FIELD_NUMBER: _ClassVar[int]
    ARE_CHILDREN_BUSY_FIELD_NUMBER: _ClassVar[int]
    USUAL_NS_FIELD_NUMBER: _ClassVar[int]
    BEGAN_UNSEEN_FIELD_NUMBER: _ClassVar[int]
    WHY_NO_STACKS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    WORKED_NS_FIELD_NUMBER: _ClassVar[int]
    start_ns: int
    seen_ns: int
    threads: _containers.RepeatedCompositeFieldContainer[Stall.Thread]
    calls: _containers.RepeatedCompositeFieldContainer[OpenCall]
    children: _containers.RepeatedCompositeFieldContainer[Stall.Child]
    is_busy: bool
    are_children_busy: bool
    usual_ns: int
    began_unseen: bool
    why_no_stacks: str
    outcome: str
    worked_ns: int
    def __init__(self, start_ns: _Optional[int] = ..., seen_ns: _Optional[int] = ..., threads: _Optional[_Iterable[_Union[Stall.Thread, _Mapping]]] = ..., calls: _Optional[_Iterable[_Union[OpenCall, _Mapping]]] = ..., children: _Optional[_Iterable[_Union[Stall.Child, _Mapping]]] = ..., is_busy: bool = ..., are_children_busy: bool = ..., usual_ns: _Optional[int] = ..., began_unseen: bool = ..., why_no_stacks: _Optional[str] = ..., outcome: _Optional[str] = ..., worked_ns: _Optional[int] = ...) -> None: ...

class WarningCode(_message.Message):
    __slots__ = ["code", "framework"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    code: str
    framework: str
    def __init__(self, code: _Optional[str] = ..., framework: _Optional[str] = ...) -> None: ...

class MainThread(_message.Message):
    __slots__ = ["watched_ns", "on_cpu_ns", "runnable_ns", "blocked_ns", "idle_ns", "idle_after_ns", "serving_from_ns", "sampling_error_ns"]
    WATCHED_NS_FIELD_NUMBER: _ClassVar[int]
    ON_CPU_NS_FIELD_NUMBER: _ClassVar[int]
    RUNNABLE_NS_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_NS_FIELD_NUMBER: _ClassVar[int]
    IDLE_NS_FIELD_NUMBER: _ClassVar[int]
    IDLE_AFTER_NS_FIELD_NUMBER: _ClassVar[int]
    SERVING_FROM_NS_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_ERROR_NS_FIELD_NUMBER: _ClassVar[int]
    watched_ns: int
    on_cpu_ns: int
    runnable_ns: int
    blocked_ns: int
    idle_ns: int
    idle_after_ns: int
    serving_from_ns: int
    sampling_error_ns: int
    def __init__(self, watched_ns: _Optional[int] = ..., on_cpu_ns: _Optional[int] = ..., runnable_ns: _Optional[int] = ..., blocked_ns: _Optional[int] = ..., idle_ns: _Optional[int] = ..., idle_after_ns: _Optional[int] = ..., serving_from_ns: _Optional[int] = ..., sampling_error_ns: _Optional[int] = ...) -> None: ...

class Interval(_message.Message):
    __slots__ = ["start_ns", "end_ns"]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    start_ns: int
    end_ns: int
    def __init__(self, start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ...) -> None: ...

class Framework(_message.Message):
    __slots__ = ["name", "version"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class Environment(_message.Message):
    __slots__ = ["python", "cpu", "affinity", "cpu_quota", "thread_counts", "are_variables_known", "variables", "cores", "thread_names"]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    AFFINITY_FIELD_NUMBER: _ClassVar[int]
    CPU_QUOTA_FIELD_NUMBER: _ClassVar[int]
    THREAD_COUNTS_FIELD_NUMBER: _ClassVar[int]
    ARE_VARIABLES_KNOWN_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    THREAD_NAMES_FIELD_NUMBER: _ClassVar[int]
    python: str
    cpu: str
    affinity: int
    cpu_quota: float
    thread_counts: _containers.RepeatedCompositeFieldContainer[ThreadCount]
    are_variables_known: bool
    variables: _containers.RepeatedCompositeFieldContainer[Variable]
    cores: int
    thread_names: _containers.RepeatedCompositeFieldContainer[ThreadName]
    def __init__(self, python: _Optional[str] = ..., cpu: _Optional[str] = ..., affinity: _Optional[int] = ..., cpu_quota: _Optional[float] = ..., thread_counts: _Optional[_Iterable[_Union[ThreadCount, _Mapping]]] = ..., are_variables_known: bool = ..., variables: _Optional[_Iterable[_Union[Variable, _Mapping]]] = ..., cores: _Optional[int] = ..., thread_names: _Optional[_Iterable[_Union[ThreadName, _Mapping]]] = ...) -> None: ...

class ThreadName(_message.Message):
    __slots__ = ["tid", "name"]
    TID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    tid: int
    name: str
    def __init__(self, tid: _Optional[int] = ..., name: _Optional[str] = ...) -> None: ...

class CpuUse(_message.Message):
    __slots__ = ["watched_ns", "on_cpu_ns", "runnable_ns", "idle_ns", "observer_ns"]
    WATCHED_NS_FIELD_NUMBER: _ClassVar[int]
    ON_CPU_NS_FIELD_NUMBER: _ClassVar[int]
    RUNNABLE_NS_FIELD_NUMBER: _ClassVar[int]
    IDLE_NS_FIELD_NUMBER: _ClassVar[int]
    OBSERVER_NS_FIELD_NUMBER: _ClassVar[int]
    watched_ns: int
    on_cpu_ns: int
    runnable_ns: int
    idle_ns: int
    observer_ns: int
    def __init__(self, watched_ns: _Optional[int] = ..., on_cpu_ns: _Optional[int] = ..., runnable_ns: _Optional[int] = ..., idle_ns: _Optional[int] = ..., observer_ns: _Optional[int] = ...) -> None: ...

class ThreadCount(_message.Message):
    __slots__ = ["framework", "count"]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    framework: str
    count: int
    def __init__(self, framework: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...

class Variable(_message.Message):
    __slots__ = ["name", "value"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class Thread(_message.Message):
    __slots__ = ["tid", "name"]
    TID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    tid: int
    name: str
    def __init__(self, tid: _Optional[int] = ..., name: _Optional[str] = ...) -> None: ...

class OpRow(_message.Message):
    __slots__ = ["name", "framework", "thread", "range", "totals"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    name: str
    framework: str
    thread: int
    range: str
    totals: Totals
    def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., thread: _Optional[int] = ..., range: _Optional[str] = ..., totals: _Optional[_Union[Totals, _Mapping]] = ...) -> None: ...

class RangeRow(_message.Message):
    __slots__ = ["name", "thread", "totals"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    name: str
    thread: int
    totals: Totals
    def __init__(self, name: _Optional[str] = ..., thread: _Optional[int] = ..., totals: _Optional[_Union[Totals, _Mapping]] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ["calls", "total_ns", "min_ns", "max_ns"]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
    MIN_NS_FIELD_NUMBER: _ClassVar[int]
    MAX_NS_FIELD_NUMBER: _ClassVar[int]
    calls: int
    total_ns: int
    min_ns: int
    max_ns: int
    def __init__(self, calls: _Optional[int] = ..., total_ns: _Optional[int] = ..., min_ns: _Optional[int] = ..., max_ns: _Optional[int] = ...) -> None: ...

class Totals(_message.Message):
    __slots__ = ["whole", "infershape", "compute", "alloc", "wait", "other", "first_bucket", "bucket_counts", "approximate", "flops"]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    INFERSHAPE_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_FIELD_NUMBER: _ClassVar[int]
    ALLOC_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    FIRST_BUCKET_FIELD_NUMBER: _ClassVar[int]
    BUCKET_COUNTS_FIELD_NUMBER: _ClassVar[int]
    APPROXIMATE_FIELD_NUMBER: _ClassVar[int]
    FLOPS_FIELD_NUMBER: _ClassVar[int]
    whole: Timing
    infershape: Timing
    compute: Timing
    alloc: Timing
    wait: Timing
    other: Timing
    first_bucket: int
    bucket_counts: _containers.RepeatedScalarFieldContainer[int]
    approximate: bool
    flops: float
    def __init__(self, whole: _Optional[_Union[Timing, _Mapping]] = ..., infershape: _Optional[_Union[Timing, _Mapping]] = ..., compute: _Optional[_Union[Timing, _Mapping]] = ..., alloc: _Optional[_Union[Timing, _Mapping]] = ..., wait: _Optional[_Union[Timing, _Mapping]] = ..., other: _Optional[_Union[Timing, _Mapping]] = ..., first_bucket: _Optional[int] = ..., bucket_counts: _Optional[_Iterable[int]] = ..., approximate: bool = ..., flops: _Optional[float] = ...) -> None: ...

class Slices(_message.Message):
    __slots__ = ["ends_ns", "ops"]
    ENDS_NS_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    ends_ns: _containers.RepeatedScalarFieldContainer[int]
    ops: _containers.RepeatedCompositeFieldContainer[OpSlices]
    def __init__(self, ends_ns: _Optional[_Iterable[int]] = ..., ops: _Optional[_Iterable[_Union[OpSlices, _Mapping]]] = ...) -> None: ...

class OpSlices(_message.Message):
    __slots__ = ["name", "framework", "calls", "total_ns", "self_ns"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
    SELF_NS_FIELD_NUMBER: _ClassVar[int]
    name: str
    framework: str
    calls: _containers.RepeatedScalarFieldContainer[int]
    total_ns: _containers.RepeatedScalarFieldContainer[int]
    self_ns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., calls: _Optional[_Iterable[int]] = ..., total_ns: _Optional[_Iterable[int]] = ..., self_ns: _Optional[_Iterable[int]] = ...) -> None: ...

class Timeline(_message.Message):
    __slots__ = ["labels", "start_deltas_ns", "durations_ns", "label_indexes", "threads", "depths", "missing"]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    START_DELTAS_NS_FIELD_NUMBER: _ClassVar[int]
    DURATIONS_NS_FIELD_NUMBER: _ClassVar[int]
    LABEL_INDEXES_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    DEPTHS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    start_deltas_ns: _containers.RepeatedScalarFieldContainer[int]
    durations_ns: _containers.RepeatedScalarFieldContainer[int]
    label_indexes: _containers.RepeatedScalarFieldContainer[int]
    threads: _containers.RepeatedScalarFieldContainer[int]
    depths: _containers.RepeatedScalarFieldContainer[int]
    missing: _containers.RepeatedCompositeFieldContainer[Missing]
    def __init__(self, labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., start_deltas_ns: _Optional[_Iterable[int]] = ..., durations_ns: _Optional[_Iterable[int]] = ..., label_indexes: _Optional[_Iterable[int]] = ..., threads: _Optional[_Iterable[int]] = ..., depths: _Optional[_Iterable[int]] = ..., missing: _Optional[_Iterable[_Union[Missing, _Mapping]]] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ["name", "kind", "framework"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
        OP: _ClassVar[Label.Kind]
        RANGE: _ClassVar[Label.Kind]
        PHASE: _ClassVar[Label.Kind]
        CALL: _ClassVar[Label.Kind]
        PAUSE: _ClassVar[Label.Kind]
    OP: Label.Kind
    RANGE: Label.Kind
    PHASE: Label.Kind
    CALL: Label.Kind
    PAUSE: Label.Kind
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: Label.Kind
    framework: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[Label.Kind, str]] = ..., framework: _Optional[str] = ...) -> None: ...

class Missing(_message.Message):
    __slots__ = ["start_ns", "end_ns", "reason", "thread"]
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
        LOST: _ClassVar[Missing.Reason]
        EXPIRED: _ClassVar[Missing.Reason]
    LOST: Missing.Reason
    EXPIRED: Missing.Reason
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    start_ns: int
    end_ns: int
    reason: Missing.Reason
    thread: int
    def __init__(self, start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ..., reason: _Optional[_Union[Missing.Reason, str]] = ..., thread: _Optional[int] = ...) -> None: ...

class Device(_message.Message):
    __slots__ = ["index", "name"]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    index: int
    name: str
    def __init__(self, index: _Optional[int] = ..., name: _Optional[str] = ...) -> None: ...

class Gpu(_message.Message):
    __slots__ = ["works", "origins", "rows", "events", "allocations", "collective_bytes"]
    WORKS_FIELD_NUMBER: _ClassVar[int]
    ORIGINS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    COLLECTIVE_BYTES_FIELD_NUMBER: _ClassVar[int]
    works: _containers.RepeatedCompositeFieldContainer[Work]
    origins: _containers.RepeatedCompositeFieldContainer[Origin]
    rows: _containers.RepeatedCompositeFieldContainer[GpuRow]
    events: GpuEvents
    allocations: _containers.RepeatedCompositeFieldContainer[Allocations]
    collective_bytes: _containers.RepeatedCompositeFieldContainer[CollectiveBytes]
    def __init__(self, works: _Optional[_Iterable[_Union[Work, _Mapping]]] = ..., origins: _Optional[_Iterable[_Union[Origin, _Mapping]]] = ..., rows: _Optional[_Iterable[_Union[GpuRow, _Mapping]]] = ..., events: _Optional[_Union[GpuEvents, _Mapping]] = ..., allocations: _Optional[_Iterable[_Union[Allocations, _Mapping]]] = ..., collective_bytes: _Optional[_Iterable[_Union[CollectiveBytes, _Mapping]]] = ...) -> None: ...

class Collective(_message.Message):
    __slots__ = ["name", "ranks"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    name: str
    ranks: int
    def __init__(self, name: _Optional[str] = ..., ranks: _Optional[int] = ...) -> None: ...

class CollectiveBytes(_message.Message):
    __slots__ = ["collective", "bytes"]
    COLLECTIVE_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    collective: Collective
    bytes: int
    def __init__(self, collective: _Optional[_Union[Collective, _Mapping]] = ..., bytes: _Optional[int] = ...) -> None: ...

class Allocations(_message.Message):
    __slots__ = ["origin", "allocations", "allocated_bytes", "frees", "freed_bytes"]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    ALLOCATED_BYTES_FIELD_NUMBER: _ClassVar[int]
    FREES_FIELD_NUMBER: _ClassVar[int]
    FREED_BYTES_FIELD_NUMBER: _ClassVar[int]
    origin: int
    allocations: int
    allocated_bytes: int
    frees: int
    freed_bytes: int
    def __init__(self, origin: _Optional[int] = ..., allocations: _Optional[int] = ..., allocated_bytes: _Optional[int] = ..., frees: _Optional[int] = ..., freed_bytes: _Optional[int] = ...) -> None: ...

class Work(_message.Message):
    __slots__ = ["name", "kind", "direction"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
        KERNEL: _ClassVar[Work.Kind]
        MEMCPY: _ClassVar[Work.Kind]
        MEMSET: _ClassVar[Work.Kind]
    KERNEL: Work.Kind
    MEMCPY: Work.Kind
    MEMSET: Work.Kind
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: Work.Kind
    direction: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[Work.Kind, str]] = ..., direction: _Optional[str] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ["thread", "op", "range", "collective", "is_captured"]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    COLLECTIVE_FIELD_NUMBER: _ClassVar[int]
    IS_CAPTURED_FIELD_NUMBER: _ClassVar[int]
    thread: int
    op: OpRow
    range: str
    collective: Collective
    is_captured: bool
    def __init__(self, thread: _Optional[int] = ..., op: _Optional[_Union[OpRow, _Mapping]] = ..., range: _Optional[str] = ..., collective: _Optional[_Union[Collective, _Mapping]] = ..., is_captured: bool = ...) -> None: ...

class GpuRow(_message.Message):
    __slots__ = ["work", "origin", "device", "stream", "totals"]
    WORK_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    work: int
    origin: int
    device: int
    stream: int
    totals: Totals
    def __init__(self, work: _Optional[int] = ..., origin: _Optional[int] = ..., device: _Optional[int] = ..., stream: _Optional[int] = ..., totals: _Optional[_Union[Totals, _Mapping]] = ...) -> None: ...

class GpuEvents(_message.Message):
    __slots__ = ["start_deltas_ns", "durations_ns", "launch_deltas_ns", "work_indexes", "origin_indexes", "devices", "streams", "sizes", "sources", "destinations", "grids", "blocks"]
    START_DELTAS_NS_FIELD_NUMBER: _ClassVar[int]
    DURATIONS_NS_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_DELTAS_NS_FIELD_NUMBER: _ClassVar[int]
    WORK_INDEXES_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_INDEXES_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    DESTINATIONS_FIELD_NUMBER: _ClassVar[int]
    GRIDS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    start_deltas_ns: _containers.RepeatedScalarFieldContainer[int]
    durations_ns: _containers.RepeatedScalarFieldContainer[int]
    launch_deltas_ns: _containers.RepeatedScalarFieldContainer[int]
    work_indexes: _containers.RepeatedScalarFieldContainer[int]
    origin_indexes: _containers.RepeatedScalarFieldContainer[int]
    devices: _containers.RepeatedScalarFieldContainer[int]
    streams: _containers.RepeatedScalarFieldContainer[int]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    sources: _containers.RepeatedScalarFieldContainer[int]
    destinations: _containers.RepeatedScalarFieldContainer[int]
    grids: _containers.RepeatedScalarFieldContainer[int]
    blocks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, start_deltas_ns: _Optional[_Iterable[int]] = ..., durations_ns: _Optional[_Iterable[int]] = ..., launch_deltas_ns: _Optional[_Iterable[int]] = ..., work_indexes: _Optional[_Iterable[int]] = ..., origin_indexes: _Optional[_Iterable[int]] = ..., devices: _Optional[_Iterable[int]] = ..., streams: _Optional[_Iterable[int]] = ..., sizes: _Optional[_Iterable[int]] = ..., sources: _Optional[_Iterable[int]] = ..., destinations: _Optional[_Iterable[int]] = ..., grids: _Optional[_Iterable[int]] = ..., blocks: _Optional[_Iterable[int]] = ...) -> None: ...

class Counter(_message.Message):
    __slots__ = ["name", "unit", "device", "time_deltas_ns", "values", "source"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    TIME_DELTAS_NS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    unit: str
    device: int
    time_deltas_ns: _containers.RepeatedScalarFieldContainer[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    source: str
    def __init__(self, name: _Optional[str] = ..., unit: _Optional[str] = ..., device: _Optional[int] = ..., time_deltas_ns: _Optional[_Iterable[int]] = ..., values: _Optional[_Iterable[float]] = ..., source: _Optional[str] = ...) -> None: ...

class Breakdowns(_message.Message):
    __slots__ = ["kinds", "rows", "source_lines", "sampled", "size_ranges"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
        SITE: _ClassVar[Breakdowns.Kind]
        MODULE: _ClassVar[Breakdowns.Kind]
        SHAPE: _ClassVar[Breakdowns.Kind]
    SITE: Breakdowns.Kind
    MODULE: Breakdowns.Kind
    SHAPE: Breakdowns.Kind
    class Unseen(_message.Message):
        __slots__ = ["millicalls", "total_ns", "phases_ns"]
        MILLICALLS_FIELD_NUMBER: _ClassVar[int]
        TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
        PHASES_NS_FIELD_NUMBER: _ClassVar[int]
        millicalls: int
        total_ns: int
        phases_ns: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, millicalls: _Optional[int] = ..., total_ns: _Optional[int] = ..., phases_ns: _Optional[_Iterable[int]] = ...) -> None: ...
    class Denormals(_message.Message):
        __slots__ = ["total_ns", "calls", "bucket_sum", "other_calls", "other_bucket_sum"]
        TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
        CALLS_FIELD_NUMBER: _ClassVar[int]
        BUCKET_SUM_FIELD_NUMBER: _ClassVar[int]
        OTHER_CALLS_FIELD_NUMBER: _ClassVar[int]
        OTHER_BUCKET_SUM_FIELD_NUMBER: _ClassVar[int]
        total_ns: int
        calls: int
        bucket_sum: int
        other_calls: int
        other_bucket_sum: int
        def __init__(self, total_ns: _Optional[int] = ..., calls: _Optional[int] = ..., bucket_sum: _Optional[int] = ..., other_calls: _Optional[int] = ..., other_bucket_sum: _Optional[int] = ...) -> None: ...
    class Row(_message.Message):
        __slots__ = ["name", "framework", "kind", "value", "totals", "lead_ns", "unseen_short", "unseen_long", "denormals", "is_backward"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        TOTALS_FIELD_NUMBER: _ClassVar[int]
        LEAD_NS_FIELD_NUMBER: _ClassVar[int]
        UNSEEN_SHORT_FIELD_NUMBER: _ClassVar[int]
        UNSEEN_LONG_FIELD_NUMBER: _ClassVar[int]
        DENORMALS_FIELD_NUMBER: _ClassVar[int]
        IS_BACKWARD_FIELD_NUMBER: _ClassVar[int]
        name: str
        framework: str
        kind: Breakdowns.Kind
        value: str
        totals: Totals
        lead_ns: int
        unseen_short: Breakdowns.Unseen
        unseen_long: Breakdowns.Unseen
        denormals: Breakdowns.Denormals
        is_backward: bool
        def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., kind: _Optional[_Union[Breakdowns.Kind, str]] = ..., value: _Optional[str] = ..., totals: _Optional[_Union[Totals, _Mapping]] = ..., lead_ns: _Optional[int] = ..., unseen_short: _Optional[_Union[Breakdowns.Unseen, _Mapping]] = ..., unseen_long: _Optional[_Union[Breakdowns.Unseen, _Mapping]] = ..., denormals: _Optional[_Union[Breakdowns.Denormals, _Mapping]] = ..., is_backward: bool = ...) -> None: ...
    class Sampled(_message.Message):
        __slots__ = ["name", "framework", "kind"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        name: str
        framework: str
        kind: Breakdowns.Kind
        def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., kind: _Optional[_Union[Breakdowns.Kind, str]] = ...) -> None: ...
    class SizeRange(_message.Message):
        __slots__ = ["name", "framework", "family", "lowest", "highest", "has_one_variable", "rises", "falls", "line"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        FAMILY_FIELD_NUMBER: _ClassVar[int]
        LOWEST_FIELD_NUMBER: _ClassVar[int]
        HIGHEST_FIELD_NUMBER: _ClassVar[int]
        HAS_ONE_VARIABLE_FIELD_NUMBER: _ClassVar[int]
        RISES_FIELD_NUMBER: _ClassVar[int]
        FALLS_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        name: str
        framework: str
        family: str
        lowest: _containers.RepeatedScalarFieldContainer[int]
        highest: _containers.RepeatedScalarFieldContainer[int]
        has_one_variable: bool
        rises: int
        falls: int
        line: str
        def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., family: _Optional[str] = ..., lowest: _Optional[_Iterable[int]] = ..., highest: _Optional[_Iterable[int]] = ..., has_one_variable: bool = ..., rises: _Optional[int] = ..., falls: _Optional[int] = ..., line: _Optional[str] = ...) -> None: ...
    class SourceLine(_message.Message):
        __slots__ = ["site", "text"]
        SITE_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        site: str
        text: str
        def __init__(self, site: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...
    KINDS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_LINES_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_FIELD_NUMBER: _ClassVar[int]
    SIZE_RANGES_FIELD_NUMBER: _ClassVar[int]
    kinds: _containers.RepeatedScalarFieldContainer[Breakdowns.Kind]
    rows: _containers.RepeatedCompositeFieldContainer[Breakdowns.Row]
    source_lines: _containers.RepeatedCompositeFieldContainer[Breakdowns.SourceLine]
    sampled: _containers.RepeatedCompositeFieldContainer[Breakdowns.Sampled]
    size_ranges: _containers.RepeatedCompositeFieldContainer[Breakdowns.SizeRange]
    def __init__(self, kinds: _Optional[_Iterable[_Union[Breakdowns.Kind, str]]] = ..., rows: _Optional[_Iterable[_Union[Breakdowns.Row, _Mapping]]] = ..., source_lines: _Optional[_Iterable[_Union[Breakdowns.SourceLine, _Mapping]]] = ..., sampled: _Optional[_Iterable[_Union[Breakdowns.Sampled, _Mapping]]] = ..., size_ranges: _Optional[_Iterable[_Union[Breakdowns.SizeRange, _Mapping]]] = ...) -> None: ...

class Memory(_message.Message):
    __slots__ = ["rss_bytes", "peak_rss_bytes", "held", "available_bytes", "is_limited_by_cgroup", "tensors"]
    class Level(_message.Message):
        __slots__ = ["time_ns", "step_index", "low_bytes", "high_bytes", "reserved_bytes"]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        STEP_INDEX_FIELD_NUMBER: _ClassVar[int]
        LOW_BYTES_FIELD_NUMBER: _ClassVar[int]
        HIGH_BYTES_FIELD_NUMBER: _ClassVar[int]
        RESERVED_BYTES_FIELD_NUMBER: _ClassVar[int]
        time_ns: int
        step_index: int
        low_bytes: int
        high_bytes: int
        reserved_bytes: int
        def __init__(self, time_ns: _Optional[int] = ..., step_index: _Optional[int] = ..., low_bytes: _Optional[int] = ..., high_bytes: _Optional[int] = ..., reserved_bytes: _Optional[int] = ...) -> None: ...
    RSS_BYTES_FIELD_NUMBER: _ClassVar[int]
    PEAK_RSS_BYTES_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_BYTES_FIELD_NUMBER: _ClassVar[int]
    IS_LIMITED_BY_CGROUP_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    rss_bytes: int
    peak_rss_bytes: int
    held: _containers.RepeatedCompositeFieldContainer[Memory.Level]
    available_bytes: int
    is_limited_by_cgroup: bool
    tensors: Tensors
    def __init__(self, rss_bytes: _Optional[int] = ..., peak_rss_bytes: _Optional[int] = ..., held: _Optional[_Iterable[_Union[Memory.Level, _Mapping]]] = ..., available_bytes: _Optional[int] = ..., is_limited_by_cgroup: bool = ..., tensors: _Optional[_Union[Tensors, _Mapping]] = ...) -> None: ...

class Tensors(_message.Message):
    __slots__ = ["start_ns", "is_partial", "is_leak_check", "periods", "groups", "end_ns"]
    class Period(_message.Message):
        __slots__ = ["start_ns", "step_index"]
        START_NS_FIELD_NUMBER: _ClassVar[int]
        STEP_INDEX_FIELD_NUMBER: _ClassVar[int]
        start_ns: int
        step_index: int
        def __init__(self, start_ns: _Optional[int] = ..., step_index: _Optional[int] = ...) -> None: ...
    class Group(_message.Message):
        __slots__ = ["device", "line", "layer", "source", "live_bytes", "bytes_at_peak", "floors"]
        DEVICE_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        LAYER_FIELD_NUMBER: _ClassVar[int]
        SOURCE_FIELD_NUMBER: _ClassVar[int]
        LIVE_BYTES_FIELD_NUMBER: _ClassVar[int]
        BYTES_AT_PEAK_FIELD_NUMBER: _ClassVar[int]
        FLOORS_FIELD_NUMBER: _ClassVar[int]
        device: int
        line: str
        layer: str
        source: str
        live_bytes: int
        bytes_at_peak: int
        floors: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, device: _Optional[int] = ..., line: _Optional[str] = ..., layer: _Optional[str] = ..., source: _Optional[str] = ..., live_bytes: _Optional[int] = ..., bytes_at_peak: _Optional[int] = ..., floors: _Optional[_Iterable[int]] = ...) -> None: ...
    START_NS_FIELD_NUMBER: _ClassVar[int]
    IS_PARTIAL_FIELD_NUMBER: _ClassVar[int]
    IS_LEAK_CHECK_FIELD_NUMBER: _ClassVar[int]
    PERIODS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    start_ns: int
    is_partial: bool
    is_leak_check: bool
    periods: _containers.RepeatedCompositeFieldContainer[Tensors.Period]
    groups: _containers.RepeatedCompositeFieldContainer[Tensors.Group]
    end_ns: int
    def __init__(self, start_ns: _Optional[int] = ..., is_partial: bool = ..., is_leak_check: bool = ..., periods: _Optional[_Iterable[_Union[Tensors.Period, _Mapping]]] = ..., groups: _Optional[_Iterable[_Union[Tensors.Group, _Mapping]]] = ..., end_ns: _Optional[int] = ...) -> None: ...

class OpCounter(_message.Message):
    __slots__ = ["name", "rows"]
    class Row(_message.Message):
        __slots__ = ["name", "framework", "amount"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        AMOUNT_FIELD_NUMBER: _ClassVar[int]
        name: str
        framework: str
        amount: int
        def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., amount: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    name: str
    rows: _containers.RepeatedCompositeFieldContainer[OpCounter.Row]
    def __init__(self, name: _Optional[str] = ..., rows: _Optional[_Iterable[_Union[OpCounter.Row, _Mapping]]] = ...) -> None: ...

class TensorMemory(_message.Message):
    __slots__ = ["rows"]
    class Row(_message.Message):
        __slots__ = ["name", "framework", "allocations", "allocated_bytes", "frees", "freed_bytes"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
        ALLOCATED_BYTES_FIELD_NUMBER: _ClassVar[int]
        FREES_FIELD_NUMBER: _ClassVar[int]
        FREED_BYTES_FIELD_NUMBER: _ClassVar[int]
        name: str
        framework: str
        allocations: int
        allocated_bytes: int
        frees: int
        freed_bytes: int
        def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., allocations: _Optional[int] = ..., allocated_bytes: _Optional[int] = ..., frees: _Optional[int] = ..., freed_bytes: _Optional[int] = ...) -> None: ...
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedCompositeFieldContainer[TensorMemory.Row]
    def __init__(self, rows: _Optional[_Iterable[_Union[TensorMemory.Row, _Mapping]]] = ...) -> None: ...

class Steps(_message.Message):
    __slots__ = ["are_marked", "totals", "start_ns", "end_ns", "ops", "slowest", "typical", "kind", "parts", "thread", "prefill", "decode", "steps_without_ops"]
    class Op(_message.Message):
        __slots__ = ["name", "framework", "calls", "self_ns"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        CALLS_FIELD_NUMBER: _ClassVar[int]
        SELF_NS_FIELD_NUMBER: _ClassVar[int]
        name: str
        framework: str
        calls: int
        self_ns: int
        def __init__(self, name: _Optional[str] = ..., framework: _Optional[str] = ..., calls: _Optional[int] = ..., self_ns: _Optional[int] = ...) -> None: ...
    class Kept(_message.Message):
        __slots__ = ["number", "thread", "start_ns", "duration_ns", "timeline", "gpu", "parts"]
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        THREAD_FIELD_NUMBER: _ClassVar[int]
        START_NS_FIELD_NUMBER: _ClassVar[int]
        DURATION_NS_FIELD_NUMBER: _ClassVar[int]
        TIMELINE_FIELD_NUMBER: _ClassVar[int]
        GPU_FIELD_NUMBER: _ClassVar[int]
        PARTS_FIELD_NUMBER: _ClassVar[int]
        number: int
        thread: int
        start_ns: int
        duration_ns: int
        timeline: Timeline
        gpu: Gpu
        parts: Steps.Parts
        def __init__(self, number: _Optional[int] = ..., thread: _Optional[int] = ..., start_ns: _Optional[int] = ..., duration_ns: _Optional[int] = ..., timeline: _Optional[_Union[Timeline, _Mapping]] = ..., gpu: _Optional[_Union[Gpu, _Mapping]] = ..., parts: _Optional[_Union[Steps.Parts, _Mapping]] = ...) -> None: ...
    class Parts(_message.Message):
        __slots__ = ["input", "forward", "backward", "optimizer", "communication"]
        INPUT_FIELD_NUMBER: _ClassVar[int]
        FORWARD_FIELD_NUMBER: _ClassVar[int]
        BACKWARD_FIELD_NUMBER: _ClassVar[int]
        OPTIMIZER_FIELD_NUMBER: _ClassVar[int]
        COMMUNICATION_FIELD_NUMBER: _ClassVar[int]
        input: int
        forward: int
        backward: int
        optimizer: int
        communication: int
        def __init__(self, input: _Optional[int] = ..., forward: _Optional[int] = ..., backward: _Optional[int] = ..., optimizer: _Optional[int] = ..., communication: _Optional[int] = ...) -> None: ...
    ARE_MARKED_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    SLOWEST_FIELD_NUMBER: _ClassVar[int]
    TYPICAL_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    PREFILL_FIELD_NUMBER: _ClassVar[int]
    DECODE_FIELD_NUMBER: _ClassVar[int]
    STEPS_WITHOUT_OPS_FIELD_NUMBER: _ClassVar[int]
    are_marked: bool
    totals: Totals
    start_ns: int
    end_ns: int
    ops: _containers.RepeatedCompositeFieldContainer[Steps.Op]
    slowest: _containers.RepeatedCompositeFieldContainer[Steps.Kept]
    typical: Steps.Kept
    kind: str
    parts: Steps.Parts
    thread: int
    prefill: Totals
    decode: Totals
    steps_without_ops: int
    def __init__(self, are_marked: bool = ..., totals: _Optional[_Union[Totals, _Mapping]] = ..., start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ..., ops: _Optional[_Iterable[_Union[Steps.Op, _Mapping]]] = ..., slowest: _Optional[_Iterable[_Union[Steps.Kept, _Mapping]]] = ..., typical: _Optional[_Union[Steps.Kept, _Mapping]] = ..., kind: _Optional[str] = ..., parts: _Optional[_Union[Steps.Parts, _Mapping]] = ..., thread: _Optional[int] = ..., prefill: _Optional[_Union[Totals, _Mapping]] = ..., decode: _Optional[_Union[Totals, _Mapping]] = ..., steps_without_ops: _Optional[int] = ...) -> None: ...

class Loader(_message.Message):
    __slots__ = ["thread", "site", "workers", "is_persistent", "batches", "wait_ns", "epochs", "turnover_ns"]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    IS_PERSISTENT_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    WAIT_NS_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    TURNOVER_NS_FIELD_NUMBER: _ClassVar[int]
    thread: int
    site: str
    workers: int
    is_persistent: bool
    batches: int
    wait_ns: int
    epochs: int
    turnover_ns: int
    def __init__(self, thread: _Optional[int] = ..., site: _Optional[str] = ..., workers: _Optional[int] = ..., is_persistent: bool = ..., batches: _Optional[int] = ..., wait_ns: _Optional[int] = ..., epochs: _Optional[int] = ..., turnover_ns: _Optional[int] = ...) -> None: ...

class ThreadTime(_message.Message):
    __slots__ = ["thread", "start_ns", "end_ns", "watched_ns", "on_cpu_ns", "runnable_ns", "hook_ns", "minor_faults", "major_faults", "system_ns", "throttled_ns", "pauses"]
    class Pause(_message.Message):
        __slots__ = ["kind", "name", "site", "other_thread", "total_ns"]
        KIND_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        SITE_FIELD_NUMBER: _ClassVar[int]
        OTHER_THREAD_FIELD_NUMBER: _ClassVar[int]
        TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
        kind: str
        name: str
        site: str
        other_thread: int
        total_ns: int
        def __init__(self, kind: _Optional[str] = ..., name: _Optional[str] = ..., site: _Optional[str] = ..., other_thread: _Optional[int] = ..., total_ns: _Optional[int] = ...) -> None: ...
    THREAD_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    WATCHED_NS_FIELD_NUMBER: _ClassVar[int]
    ON_CPU_NS_FIELD_NUMBER: _ClassVar[int]
    RUNNABLE_NS_FIELD_NUMBER: _ClassVar[int]
    HOOK_NS_FIELD_NUMBER: _ClassVar[int]
    MINOR_FAULTS_FIELD_NUMBER: _ClassVar[int]
    MAJOR_FAULTS_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_NS_FIELD_NUMBER: _ClassVar[int]
    THROTTLED_NS_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    thread: int
    start_ns: int
    end_ns: int
    watched_ns: int
    on_cpu_ns: int
    runnable_ns: int
    hook_ns: int
    minor_faults: int
    major_faults: int
    system_ns: int
    throttled_ns: int
    pauses: _containers.RepeatedCompositeFieldContainer[ThreadTime.Pause]
    def __init__(self, thread: _Optional[int] = ..., start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ..., watched_ns: _Optional[int] = ..., on_cpu_ns: _Optional[int] = ..., runnable_ns: _Optional[int] = ..., hook_ns: _Optional[int] = ..., minor_faults: _Optional[int] = ..., major_faults: _Optional[int] = ..., system_ns: _Optional[int] = ..., throttled_ns: _Optional[int] = ..., pauses: _Optional[_Iterable[_Union[ThreadTime.Pause, _Mapping]]] = ...) -> None: ...

class Stacks(_message.Message):
    __slots__ = ["rate_hz", "sampled_ns", "frames", "stack_parents", "stack_frames", "threads", "activities", "sums", "site_times", "unsited_ns", "blocks", "start_deltas_ns", "durations_ns", "interval_stacks", "interval_threads", "problem"]
    class Frame(_message.Message):
        __slots__ = ["function", "path", "line", "package"]
        FUNCTION_FIELD_NUMBER: _ClassVar[int]
        PATH_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        PACKAGE_FIELD_NUMBER: _ClassVar[int]
        function: str
        path: str
        line: int
        package: str
        def __init__(self, function: _Optional[str] = ..., path: _Optional[str] = ..., line: _Optional[int] = ..., package: _Optional[str] = ...) -> None: ...
    class Thread(_message.Message):
        __slots__ = ["name", "tid", "entry"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        TID_FIELD_NUMBER: _ClassVar[int]
        ENTRY_FIELD_NUMBER: _ClassVar[int]
        name: str
        tid: int
        entry: int
        def __init__(self, name: _Optional[str] = ..., tid: _Optional[int] = ..., entry: _Optional[int] = ...) -> None: ...
    class Activity(_message.Message):
        __slots__ = ["kind", "op", "framework", "phase"]
        class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
            __slots__ = []
            UNKNOWN: _ClassVar[Stacks.Activity.Kind]
            MIXED: _ClassVar[Stacks.Activity.Kind]
            BETWEEN: _ClassVar[Stacks.Activity.Kind]
            OP: _ClassVar[Stacks.Activity.Kind]
        UNKNOWN: Stacks.Activity.Kind
        MIXED: Stacks.Activity.Kind
        BETWEEN: Stacks.Activity.Kind
        OP: Stacks.Activity.Kind
        KIND_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
        PHASE_FIELD_NUMBER: _ClassVar[int]
        kind: Stacks.Activity.Kind
        op: str
        framework: str
        phase: str
        def __init__(self, kind: _Optional[_Union[Stacks.Activity.Kind, str]] = ..., op: _Optional[str] = ..., framework: _Optional[str] = ..., phase: _Optional[str] = ...) -> None: ...
    class Sum(_message.Message):
        __slots__ = ["thread", "stack", "activity", "is_idle", "time_ns"]
        THREAD_FIELD_NUMBER: _ClassVar[int]
        STACK_FIELD_NUMBER: _ClassVar[int]
        ACTIVITY_FIELD_NUMBER: _ClassVar[int]
        IS_IDLE_FIELD_NUMBER: _ClassVar[int]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        thread: int
        stack: int
        activity: int
        is_idle: bool
        time_ns: int
        def __init__(self, thread: _Optional[int] = ..., stack: _Optional[int] = ..., activity: _Optional[int] = ..., is_idle: bool = ..., time_ns: _Optional[int] = ...) -> None: ...
    class SiteTime(_message.Message):
        __slots__ = ["site", "activity", "time_ns"]
        SITE_FIELD_NUMBER: _ClassVar[int]
        ACTIVITY_FIELD_NUMBER: _ClassVar[int]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        site: str
        activity: int
        time_ns: int
        def __init__(self, site: _Optional[str] = ..., activity: _Optional[int] = ..., time_ns: _Optional[int] = ...) -> None: ...
    class Block(_message.Message):
        __slots__ = ["site", "last_line"]
        SITE_FIELD_NUMBER: _ClassVar[int]
        LAST_LINE_FIELD_NUMBER: _ClassVar[int]
        site: str
        last_line: int
        def __init__(self, site: _Optional[str] = ..., last_line: _Optional[int] = ...) -> None: ...
    RATE_HZ_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_NS_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    STACK_PARENTS_FIELD_NUMBER: _ClassVar[int]
    STACK_FRAMES_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    ACTIVITIES_FIELD_NUMBER: _ClassVar[int]
    SUMS_FIELD_NUMBER: _ClassVar[int]
    SITE_TIMES_FIELD_NUMBER: _ClassVar[int]
    UNSITED_NS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    START_DELTAS_NS_FIELD_NUMBER: _ClassVar[int]
    DURATIONS_NS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_STACKS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_THREADS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    rate_hz: int
    sampled_ns: int
    frames: _containers.RepeatedCompositeFieldContainer[Stacks.Frame]
    stack_parents: _containers.RepeatedScalarFieldContainer[int]
    stack_frames: _containers.RepeatedScalarFieldContainer[int]
    threads: _containers.RepeatedCompositeFieldContainer[Stacks.Thread]
    activities: _containers.RepeatedCompositeFieldContainer[Stacks.Activity]
    sums: _containers.RepeatedCompositeFieldContainer[Stacks.Sum]
    site_times: _containers.RepeatedCompositeFieldContainer[Stacks.SiteTime]
    unsited_ns: int
    blocks: _containers.RepeatedCompositeFieldContainer[Stacks.Block]
    start_deltas_ns: _containers.RepeatedScalarFieldContainer[int]
    durations_ns: _containers.RepeatedScalarFieldContainer[int]
    interval_stacks: _containers.RepeatedScalarFieldContainer[int]
    interval_threads: _containers.RepeatedScalarFieldContainer[int]
    problem: str
    def __init__(self, rate_hz: _Optional[int] = ..., sampled_ns: _Optional[int] = ..., frames: _Optional[_Iterable[_Union[Stacks.Frame, _Mapping]]] = ..., stack_parents: _Optional[_Iterable[int]] = ..., stack_frames: _Optional[_Iterable[int]] = ..., threads: _Optional[_Iterable[_Union[Stacks.Thread, _Mapping]]] = ..., activities: _Optional[_Iterable[_Union[Stacks.Activity, _Mapping]]] = ..., sums: _Optional[_Iterable[_Union[Stacks.Sum, _Mapping]]] = ..., site_times: _Optional[_Iterable[_Union[Stacks.SiteTime, _Mapping]]] = ..., unsited_ns: _Optional[int] = ..., blocks: _Optional[_Iterable[_Union[Stacks.Block, _Mapping]]] = ..., start_deltas_ns: _Optional[_Iterable[int]] = ..., durations_ns: _Optional[_Iterable[int]] = ..., interval_stacks: _Optional[_Iterable[int]] = ..., interval_threads: _Optional[_Iterable[int]] = ..., problem: _Optional[str] = ...) -> None: ...

class TotalsColumns(_message.Message):
    __slots__ = ["whole", "infershape", "compute", "alloc", "wait", "other", "bucket_counts", "approximate", "flops"]
    class Timings(_message.Message):
        __slots__ = ["calls", "total_ns", "min_ns", "max_ns"]
        CALLS_FIELD_NUMBER: _ClassVar[int]
        TOTAL_NS_FIELD_NUMBER: _ClassVar[int]
        MIN_NS_FIELD_NUMBER: _ClassVar[int]
        MAX_NS_FIELD_NUMBER: _ClassVar[int]
        calls: _containers.RepeatedScalarFieldContainer[int]
        total_ns: _containers.RepeatedScalarFieldContainer[int]
        min_ns: _containers.RepeatedScalarFieldContainer[int]
        max_ns: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, calls: _Optional[_Iterable[int]] = ..., total_ns: _Optional[_Iterable[int]] = ..., min_ns: _Optional[_Iterable[int]] = ..., max_ns: _Optional[_Iterable[int]] = ...) -> None: ...
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    INFERSHAPE_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_FIELD_NUMBER: _ClassVar[int]
    ALLOC_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    BUCKET_COUNTS_FIELD_NUMBER: _ClassVar[int]
    APPROXIMATE_FIELD_NUMBER: _ClassVar[int]
    FLOPS_FIELD_NUMBER: _ClassVar[int]
    whole: TotalsColumns.Timings
    infershape: TotalsColumns.Timings
    compute: TotalsColumns.Timings
    alloc: TotalsColumns.Timings
    wait: TotalsColumns.Timings
    other: TotalsColumns.Timings
    bucket_counts: _containers.RepeatedScalarFieldContainer[int]
    approximate: _containers.RepeatedScalarFieldContainer[bool]
    flops: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, whole: _Optional[_Union[TotalsColumns.Timings, _Mapping]] = ..., infershape: _Optional[_Union[TotalsColumns.Timings, _Mapping]] = ..., compute: _Optional[_Union[TotalsColumns.Timings, _Mapping]] = ..., alloc: _Optional[_Union[TotalsColumns.Timings, _Mapping]] = ..., wait: _Optional[_Union[TotalsColumns.Timings, _Mapping]] = ..., other: _Optional[_Union[TotalsColumns.Timings, _Mapping]] = ..., bucket_counts: _Optional[_Iterable[int]] = ..., approximate: _Optional[_Iterable[bool]] = ..., flops: _Optional[_Iterable[float]] = ...) -> None: ...
