// Converts CUPTI's timestamps to CLOCK_MONOTONIC.
//
// CUPTI accepts a custom clock, but once CUDA is running some kernels stay on the previous one, and
// the choice cannot be undone for the next tool. So the collector measures CUPTI's clock instead.
// That is CLOCK_REALTIME by default, and the processor's counter after torch.profiler has run.
#pragma once

#include <cstdint>
#include <optional>

namespace opprof {

struct Interval {
  uint64_t start_ns, end_ns;
};

class CuptiClock {
 public:
  // Measures the clock. Call it before tracing starts. Takes 10 ms unless the clock is the default.
  static void start();

  // Measures the clock again, since CLOCK_REALTIME can be set. This function and `start` need the
  // collector's lock.
  static void update();

  // Returns a copy as of the last update. Any thread may call it.
  static CuptiClock current();

  bool is_default() const { return is_default_; }

  // Returns nothing if the times are missing, or too far from the present to be right.
  std::optional<Interval> convert(uint64_t start, uint64_t end) const;

 private:
  // One moment on both clocks.
  struct Anchor {
    uint64_t ticks, monotonic_ns;
    double ns_per_tick;
  };

  static Anchor read(uint64_t (*clock)());
  std::optional<Interval> convert_by(const Anchor& anchor, uint64_t start, uint64_t end) const;

  Anchor first_, newest_, realtime_, realtime_before_step_;
  bool is_default_;
  uint64_t now_ns_;
};

}  // namespace opprof
