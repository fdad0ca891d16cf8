// Processors without a port: time comes from the kernel, and there are no phase hooks.
#pragma once

#include <cstdint>

namespace opprof::cpu {

constexpr const char* kClockSource = "none";

inline uint64_t ticks() { return 0; }

constexpr uint32_t kDenormalFlag = 0;

inline uint32_t float_status() { return 0; }

inline void set_float_status(uint32_t) {}

inline const void* trampoline(uint32_t) { return nullptr; }

}  // namespace opprof::cpu
