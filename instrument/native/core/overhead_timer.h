// Estimates the overhead by timing a sample of the hooks' own calls. A hook's cost depends on what
// the program has left in the caches, so a calibration beforehand would be wrong.
#pragma once

#include "core/threads.h"

namespace opprof {

// Timers must not nest. A sample includes one clock read, which approximates the cost of entering
// the hook.
class OverheadTimer {
 public:
  // A weight above 1 accounts for related work that no hook can time.
  explicit OverheadTimer(ThreadState& thread, uint32_t weight = 1)
      : thread_(thread),
        weight_(weight),
        start_ns_(rarely(is_due(++thread.hook_calls)) ? read_clock(thread) : 0) {}

  OverheadTimer(const OverheadTimer&) = delete;

  ~OverheadTimer() {
    if (rarely(start_ns_ != 0)) add_sample(thread_, start_ns_, weight_);
  }

 private:
  // Calls are sampled in bursts, since a single sample would mostly time its own mispredicted
  // branches.
  static constexpr uint32_t kPeriod = 1 << 12, kBurst = 1 << 6;
  // A longer call was interrupted, or did something that is done only once.
  static constexpr uint64_t kMaxSampleNs = 5'000;

  // A burst is in the middle of its period, so that the first calls, with cold caches, are not
  // sampled.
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
