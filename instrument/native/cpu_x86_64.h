// What the native core needs to know about x86-64.
#pragma once

#include <x86intrin.h>

#include <cstdint>

extern "C" const char opprof_trampolines[];

namespace opprof::cpu {

// The counter is trusted only where the kernel keeps its own time by it.
constexpr const char* kClockSource = "tsc\n";

inline uint64_t ticks() { return __rdtsc(); }

inline const void* trampoline(uint32_t index) { return opprof_trampolines + 64 * index; }

}  // namespace opprof::cpu
