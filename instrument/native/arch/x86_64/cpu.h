// What the native core needs to know about x86-64.
#pragma once

#include <xmmintrin.h>

#include <cstdint>

#include "hooks/trampolines.h"

extern "C" const char opprof_phase_trampolines[], opprof_op_trampolines[];

namespace opprof::cpu {

// The counter is trusted only where the kernel keeps its own time by it.
constexpr const char* kClockSource = "tsc\n";

// __rdtsc needs <x86intrin.h>, which takes longer to parse than all else in a file.
inline uint64_t ticks() { return __builtin_ia32_rdtsc(); }

// The bit of MXCSR that an instruction sets if one of its operands is denormal.
constexpr uint32_t kDenormalFlag = _MM_EXCEPT_DENORM;

// The clobbers keep the compiler from moving these past arithmetic whose result is stored.
inline uint32_t float_status() {
  uint32_t status;
  asm volatile("stmxcsr %0" : "=m"(status) : : "memory");
  return status;
}

inline void set_float_status(uint32_t status) {
  asm volatile("ldmxcsr %0" : : "m"(status) : "memory");
}

inline const void* trampoline(uint32_t index) {
  if (index < OPPROF_MAX_PHASE_HOOKS) {
    return opprof_phase_trampolines + OPPROF_PHASE_TRAMPOLINE_BYTES * index;
  }
  return opprof_op_trampolines + OPPROF_OP_TRAMPOLINE_BYTES * (index - OPPROF_MAX_PHASE_HOOKS);
}

}  // namespace opprof::cpu
