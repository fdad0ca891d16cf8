// What the native core needs to know about aarch64.
#pragma once

#include <cstdint>

extern "C" const char opprof_trampolines[];

namespace opprof::cpu {

// Time comes from the kernel: reading the counter directly has not been tried on hardware.
constexpr const char* kClockSource = "none";

inline uint64_t ticks() { return 0; }

inline const void* trampoline(uint32_t index) { return opprof_trampolines + 12 * index; }

}  // namespace opprof::cpu
