// The hooks time a sample of their own calls, which gives the estimate of the overhead. What a hook
// costs depends on what the program has left in the caches, so no calibration would do.
#pragma once

#include "core/threads.h"

namespace opprof {

// Timers must not nest. A sample includes one clock read, which stands for the way into the hook.
class OverheadTimer {
 public:
  // A weight above 1 stands for work nearby that no hook can time.
  explicit OverheadTimer(ThreadState& thread, uint32_t weight = 1)
      : thread_(thread),
        weight_(weight),
        start_ns_(rarely(is_due(++thread.hook_calls)) ? read_clock(thread) : 0) {}

  OverheadTimer(const OverheadTimer&) = delete;

  ~OverheadTimer() {
    if (rarely(start_ns_ != 0)) add_sample(thread_, start_ns_, weight_);
  }

 private:
  // In bursts, since a lone sample would mostly time its own mispredicted branches.
  static constexpr uint32_t kPeriod = 1 << 12, kBurst = 1 << 6;
  // A longer call was interrupted, or did something that is done only once.
  static constexpr uint64_t kMaxSampleNs = 5'000;

  // A burst is in the middle of the calls that it stands for, and so the first is not a cold one.
  static bool is_due(uint32_t calls) { return (calls + kPeriod / 2) % kPeriod < kBurst; }

  [[gnu::noinline]] static uint64_t read_clock(ThreadState& thread) { return thread.clock.now(); }

  [[gnu::noinline]] static void add_sample(ThreadState& thread, uint64_t start_ns,
                                           uint32_t weight) {
    const uint64_t duration_ns = thread.clock.now() - start_ns;
    if (duration_ns <= kMaxSampleNs)
      thread.record->hook_ns += duration_ns * weight * (kPeriod / kBurst);
  }

  ThreadState& thread_;
  const uint32_t weight_;
  const uint64_t start_ns_;
};

}  // namespace opprof
