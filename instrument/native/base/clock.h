// A clock that follows CLOCK_MONOTONIC but only reads the CPU's cycle counter.
#pragma once

#include <cstdint>

#include "base/atomics.h"
#include OPPROF_CPU_HEADER

namespace opprof {

[[gnu::noinline]] uint64_t monotonic_ns();

// Measures the counter's rate, which takes 0.1 ms. Without a usable counter, clocks ask the kernel.
void calibrate_clock();

// Each thread has its own clock, so that it can be corrected without synchronisation.
class ThreadClock {
 public:
  void start();

  uint64_t now() const { return rarely(!uses_counter()) ? monotonic_ns() : at(cpu::ticks()); }

  bool uses_counter() const { return scale_ != 0; }

  uint64_t at(uint64_t ticks) const {
    const __int128 elapsed = static_cast<int64_t>(ticks - anchor_ticks_);
    return anchor_ns_ + static_cast<uint64_t>((elapsed * scale_) >> 32);
  }

  bool is_stale(uint64_t now_ns) const { return now_ns - anchor_ns_ > kCorrectionPeriodNs; }

  // Sets the clock by the kernel's and refines its rate. While ops are open, it must not step back.
  [[gnu::cold, gnu::noinline]] void correct(bool may_step_back);

 private:
  static constexpr uint64_t kCorrectionPeriodNs = 10'000'000;

  uint64_t anchor_ticks_;
  uint64_t anchor_ns_;
  int64_t scale_;            // nanoseconds per tick, times 2^32
  uint64_t kernel_time_ns_;  // what the kernel said at anchor_ticks_
};

}  // namespace opprof
