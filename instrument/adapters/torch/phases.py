"""Which of torch's functions count as which phase. docs/frameworks.md lists them for users."""

import re

from ... import _native
from ...hooking.abi_x86_64 import stack_words
from ...hooking.library import Library, read_pointer
from ...hooking.patches import Patches
from ...hooking.phase_hooks import PhaseRules, hook_phases
from ...layout import Phase

_CXX_FUNCTIONS = {
    Phase.INFERSHAPE: re.compile(
        r"at::(meta::structured_\w+::meta|TensorIteratorBase::build|infer_size\w*"
        r"|detail::computeStride|inferExpandGeometry\w*)"
    ),
    Phase.COMPUTE: re.compile(
        r"at::(native::structured_\w+::impl"
        r"|TensorIteratorBase::(for_each|serial_for_each|parallel_reduce)"
        # Kernels that torch calls directly, not through a dispatch stub.
        r"|native::(mkldnn_(convolution|matmul|rnn_layer(_backward)?)"
        r"|cudnn_convolution(_transpose|_relu|_add_relu)?"
        r"|index_select_out_cpu_|embedding_dense_backward_cpu))"
    ),
    Phase.ALLOC: re.compile(
        r"at::(detail::empty(_strided)?_(cpu|cuda)|native::resize_bytes_(cpu|cuda))"
    ),
}
_CXX_PREFIXES = (
    "_ZN2at4meta",
    "_ZN2at6native",
    "_ZN2at6detail",
    "_ZN2at18TensorIteratorBase",
    "_ZNK2at18TensorIteratorBase",
    *(f"_ZN2at{length}infer" for length in range(10, 40)),
)
_CANDIDATE = re.compile(
    "structured_|TensorIteratorBase|infer|computeStride|[0-9]empty_|resize_bytes"
    "|mkldnn_|cudnn_convolution|index_select_out|embedding_dense"
)
_C_KERNELS = {
    **dict.fromkeys(("sgemm_", "dgemm_", "cgemm_", "zgemm_", "sgemv_", "dgemv_"), 15),
    **dict.fromkeys((f"cblas_{kind}gemm_batch" for kind in "sdcz"), 16),
    **dict.fromkeys(("cblas_gemm_bf16bf16f32", "cblas_gemm_f16f16f32"), 14),
    **dict.fromkeys(("cudaLaunchKernel", "__cudaLaunchKernel"), 8),
    "cudaLaunchKernelExC": 3,
}
_RULES = PhaseRules(_CXX_PREFIXES, _CANDIDATE, _CXX_FUNCTIONS, _C_KERNELS)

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
