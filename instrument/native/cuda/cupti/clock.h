// Converts CUPTI's timestamps to CLOCK_MONOTONIC.
//
// CUPTI could be given a clock, but once CUDA is running some kernels stay on the former one, and
// the choice cannot be taken back for the next tool. So its clock is left alone, and measured. By
// default that is CLOCK_REALTIME. After torch.profiler has run, it is the processor's counter.
#pragma once

#include <cstdint>
#include <optional>

namespace opprof {

struct Interval {
  uint64_t start_ns, end_ns;
};

class CuptiClock {
 public:
  // Before any record can come. It takes 10 ms unless the clock is the default one.
  static void start();

  // Now and then, since CLOCK_REALTIME can be set. One thread at a time may be in these two.
  static void update();

  // As of the last update. For any thread.
  static CuptiClock current();

  bool is_default() const { return is_default_; }

  // Nothing if the times are absent, or cannot be those of something that has happened lately.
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
