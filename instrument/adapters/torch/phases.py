"""Which of torch's functions count as which phase."""

import re

from ... import _native
from ...hooking.abi_x86_64 import stack_words
from ...hooking.library import Library, read_pointer
from ...hooking.patches import Patches
from ...hooking.phase_hooks import PhaseRules, hook_phases
from ...layout import Phase

# ATen names the kernel that it registers for a backend after that backend. A function that only
# calls other ops, such as at::native::linear, has no such word in its name.
_BACKENDS = r"cpu|mkldnn|mkl|nnpack|quantized|fbgemm|sparse|QConvoneDNN|QLinearOnednn"
# These have the name of a backend too, but they touch no elements.
_BOOKKEEPING = (
    r"empty|resize|set_|is_|_is|new_|scalar_dense|assert|dep_token|_to_cpu|available|_args|_unsafe"
    r"|view|reshape|transpose_?\b|squeeze|permute|_dim_sparse|nnz|indices_sparse|values_sparse"
    r"|coalesced|tensor_from|from_mkldnn|get_|check|_default|cpublas"
)
# The kernels whose names do not follow that convention.
_OTHER_KERNELS = (
    r"cudnn_convolution(_transpose|_relu|_add_relu)?|convolution_backward|copy_|dot|vdot"
    r"|(arange|range|linspace|logspace)_out"
)
_CXX_FUNCTIONS = {
    Phase.INFERSHAPE: re.compile(
        r"at::(meta::structured_\w+::meta|TensorIteratorBase::build|infer_size\w*"
        r"|detail::computeStride|inferExpandGeometry\w*)"
    ),
    Phase.ALLOC: re.compile(
        r"at::(detail::empty(_strided)?_(cpu|cuda)|native::resize_bytes_(cpu|cuda))"
    ),
    Phase.COMPUTE: re.compile(
        r"at::native::structured_\w+::impl"
        r"|at::TensorIteratorBase::(for_each|serial_for_each|parallel_reduce)"
        rf"|at::native::(?!.*({_BOOKKEEPING}))\w*({_BACKENDS})[\w:]*"
        rf"|at::native::({_OTHER_KERNELS})"
        r"|at::Tensor&? Packed\w+::apply\w*<\w+>"  # quantized weights, as in an RNN
    ),
}
_CXX_PREFIXES = (
    "_ZN2at4meta",
    "_ZN2at6native",
    "_ZN2at6detail",
    "_ZN2at18TensorIteratorBase",
    "_ZNK2at18TensorIteratorBase",
    *(f"_ZN2at{length}infer" for length in range(10, 40)),
    *(f"_ZN{length}Packed" for length in range(10, 40)),
)
_CANDIDATE = re.compile(
    "structured_|TensorIteratorBase|infer|computeStride|[0-9]empty_|resize_bytes|Packed"
    f"|{_BACKENDS}|[0-9]({_OTHER_KERNELS})E"
)
_C_KERNELS = {
    **dict.fromkeys(("sgemm_", "dgemm_", "cgemm_", "zgemm_", "sgemv_", "dgemv_"), 15),
    **dict.fromkeys((f"cblas_{kind}gemm_batch" for kind in "sdcz"), 16),
    **dict.fromkeys(("cblas_gemm_bf16bf16f32", "cblas_gemm_f16f16f32"), 14),
    **dict.fromkeys(("cudaLaunchKernel", "__cudaLaunchKernel"), 8),
    "cudaLaunchKernelExC": 3,
}
_RULES = PhaseRules(_CXX_PREFIXES, _CANDIDATE, _CXX_FUNCTIONS, _C_KERNELS)

# A custom op or a tensor subclass runs Python, and a copy waits for the GPU. CUPTI marks such a
# wait as one, if it is on. All of these take their arguments in registers.
_NOT_COMPUTE = (
    *("PyObject_Call", "PyObject_CallObject", "PyObject_Vectorcall"),
    *("cudaMemcpyAsync", "cudaStreamSynchronize"),
)

_GET_CALL_PTR = "_ZN2at6native16DispatchStubImpl12get_call_ptrE"
_STUB_VARIABLES = "_ZN2at6native12DispatchStubIPF"
_STUB_PARAMETERS = re.compile(r"\(\*\)\((.*)\), at::native::(\w+)>::[A-Z0-9]+$")
_ONLY_PICKS_A_BACKEND = "_fused_sdp_choice_stub"


def add_phase_hooks(libraries: list[Library], patches: Patches) -> list[str]:
    """Hooks each library's slots, and returns warnings. The first library is the CPU one."""
    warnings = []
    for library in libraries:
        hooked = hook_phases(library, _RULES, patches)
        if missing := [phase.name.lower() for phase in _CXX_FUNCTIONS if not hooked[phase]]:
            warnings.append(
                f"{' and '.join(missing)} are not timed in {library.name}: this build calls its "
                "own functions directly. The stock wheels can be hooked."
            )
    _hook_stub_kernels(libraries[0], patches)
    return warnings


def exclude_from_compute(libraries: list[Library], patches: Patches) -> None:
    """Hooks the calls with which a kernel can spend time on something other than its own work."""
    for library in libraries:
        for slot in library.call_slots(_NOT_COMPUTE):
            callee = library.callee(slot) if slot.symbol in _NOT_COMPUTE else 0
            if callee and (trampoline := _native.trampolines.for_phase(callee, Phase.OTHER, 0)):
                patches.add(slot, trampoline)


def _hook_stub_kernels(cpu: Library, patches: Patches) -> None:
    """Hooks the CPU kernels that are called through a pointer from a dispatch stub.

    The stub's variables (one per instruction set) hold the kernels, and are named by their type.
    """
    chooser = next(cpu.call_slots((_GET_CALL_PTR,)), None)
    if chooser is None or cpu.demangle(chooser.symbol).count(",") > 4:
        return  # our hook passes on only the arguments in registers
    words_by_kernel: dict[int, list[int | None]] = {}
    for slot in cpu.data_slots((_STUB_VARIABLES,)):
        signature = _STUB_PARAMETERS.search(cpu.demangle(slot.symbol))
        if signature is None or signature[2].startswith(_ONLY_PICKS_A_BACKEND):
            continue
        if (variable := read_pointer(slot.address)) and (kernel := read_pointer(variable)):
            words_by_kernel.setdefault(kernel, []).append(stack_words(signature[1]))
    # The linker may have folded kernels of different signatures into one.
    for kernel, sizes in words_by_kernel.items():
        known = [words for words in sizes if words is not None]
        if len(known) == len(sizes) and (
            trampoline := _native.trampolines.for_phase(kernel, Phase.COMPUTE, max(known))
        ):
            _native.torch_kernels.add(kernel, trampoline)
    patches.add(chooser, _native.torch_kernels.chooser(cpu.callee(chooser)))
