"""float32 matrix products and convolutions, on a GPU whose tensor cores could do them."""

from __future__ import annotations

import re
from collections import Counter

from opprof.advice.measures import judged, judged_profile, main_line, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.keys import OpName

# The names of cuBLAS's and cuDNN's kernels give their precision, and many the GPU's generation.
# cuDNN may use TF32 by default, so on a GPU that has it only matrix products are left.
_WITHOUT_TF32 = re.compile(
    r"^ampere_sgemm|cutlass_\d+_simt_sgemm|^sm(8|9|1\d)\d_xmma_gemm_f32f32_f32f32_f32_.*ffma"
)
_WITH_TF32 = re.compile(r"tensorop_s1688gemm|xmma_gemm_\w*tf32")
_OF_VOLTA = re.compile(r"(volta|turing)_s(gemm|cudnn)")
_PLAIN_CONVOLUTION = re.compile(
    r"(convolve_sgemm|dgrad(2d)?_(alg1_1|engine)|wgrad_alg\d_engine)<float"
)

_PEAK_GAIN = 8  # of TF32 on an A100 or H100, and of float16 on a V100 or T4
_MIN_KERNEL_NS = 20_000  # a shorter kernel mostly waits for memory, or is just starting
_MIN_SHARE = 0.05

# By framework, and by whether the GPU has TF32.
_FIXES = {
    ("torch", True): "torch.set_float32_matmul_precision('high')",
    (
        "torch",
        False,
    ): "with torch.autocast('cuda', torch.float16):  # in training, add a GradScaler",
    ("paddle", False): "with paddle.amp.auto_cast():  # in training, add a GradScaler",
    ("cupy", True): "export CUPY_TF32=1",
}


def find(profile: Profile) -> Proposal | None:
    steady, wall = judged_profile(profile), judged(profile)
    if any("GTX" in name for name in wall.process.device_names.values()):
        return None
    kernels = [each for each in steady.kernels if each.work.kind == "kernel"]
    has_tf32 = not any(_OF_VOLTA.match(each.work.name) for each in kernels)
    if has_tf32:
        kernels = [each for each in kernels if not (each.op and "conv" in each.op.name.lower())]
        # Where TF32 is allowed already, cuBLAS has chosen the other kernels as the faster ones.
        if any(_WITH_TF32.search(each.work.name) for each in kernels):
            return None
    slow = [each for each in kernels if _could_use_them(each, has_tf32=has_tf32)]
    slow_ns = sum(each.gpu_ns for each in slow)
    if slow_ns < _MIN_SHARE * wall.wall_ns:
        return None
    saved_ns = slow_ns * (1 - 1 / _PEAK_GAIN)
    if not has_tf32:  # half precision also halves what all other kernels read and write
        saved_ns += (sum(each.gpu_ns for each in kernels) - slow_ns) / 2
    # A GPU that has time to spare delays the program only while the program waits for it.
    if profile.verdict.kind != "gpu":
        saved_ns = min(saved_ns, wall.share("wait") * wall.wall_ns)
    by_op: Counter[OpName | None] = Counter()
    for each in slow:
        by_op[each.op] += each.gpu_ns
    op = by_op.most_common(1)[0][0]
    framework = (
        op.framework if op and op.framework in ("paddle", "cupy", "onnxruntime") else "torch"
    )
    if (framework, has_tf32) not in _FIXES:
        return None
    name = text.printable(slow[0].work.name.removeprefix("void ").partition("(")[0][:80])
    return Proposal(
        evidence=(
            f"float32 kernels that use no tensor cores take {share_of_time(profile, slow_ns)} of "
            f"the time, above all {name}.{_rate(steady, op)}"
        ),
        action="Allow TF32 for matrix products." if has_tf32 else "Run the model under autocast.",
        fix=_FIXES[framework, has_tf32],
        line=main_line(profile, op),
        costs_ns={Place("gpu busy", "kernels"): saved_ns},
        changes_results=True,
    )


def _could_use_them(kernel: KernelStats, *, has_tf32: bool) -> bool:
    name = kernel.work.name
    if kernel.gpu_ns < _MIN_KERNEL_NS * kernel.totals.whole.calls:
        return False
    if has_tf32:
        return bool(_WITHOUT_TF32.search(name))
    return bool(_OF_VOLTA.match(name) or _PLAIN_CONVOLUTION.search(name))


def _rate(steady: Profile, op: OpName | None) -> str:
    row = steady.ops.get(f"{op.framework}:{op.name}") if op else None
    if row is None or row.gflops_per_second is None:
        return ""
    return f" {text.printable(row.name)} reaches {text.amount(row.gflops_per_second)} GFLOP/s."
