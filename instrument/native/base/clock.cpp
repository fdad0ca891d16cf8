#include "base/clock.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace opprof {
namespace {

constexpr uint64_t kCalibrationNs = 100'000;

struct Reading {
  uint64_t ticks;
  uint64_t ns;
};

Reading calibration_start{};
int64_t calibrated_scale = 0;

// Reads both clocks three times and keeps the closest pair, because an interrupt between them would
// skew a reading.
Reading read_both_clocks() {
  Reading best{};
  uint64_t tightest = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t before = cpu::ticks();
    const uint64_t ns = monotonic_ns();
    const uint64_t width = cpu::ticks() - before;
    if (width < tightest) {
      tightest = width;
      best = {before + width / 2, ns};
    }
  }
  return best;
}

int64_t scale_between(Reading from, Reading to) {
  if (to.ticks <= from.ticks) return 0;
  const auto elapsed = static_cast<unsigned __int128>(to.ns - from.ns);
  return static_cast<int64_t>((elapsed << 32) / (to.ticks - from.ticks));
}

bool kernel_trusts_counter() {
  const int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                      O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  char source[32] = {};
  const ssize_t length = read(fd, source, sizeof source - 1);
  close(fd);
  return length > 0 && strcmp(source, cpu::kClockSource) == 0;
}

}  // namespace

uint64_t monotonic_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

void calibrate_clock() {
  if (calibrated_scale != 0 || !kernel_trusts_counter()) return;
  const Reading first = read_both_clocks();
  Reading last = first;
  while (last.ns - first.ns < kCalibrationNs) last = read_both_clocks();
  calibration_start = first;
  calibrated_scale = scale_between(first, last);
}

void ThreadClock::start() {
  const Reading reading = read_both_clocks();
  anchor_ticks_ = reading.ticks;
  anchor_ns_ = kernel_time_ns_ = reading.ns;
  // The short calibration is off by microseconds within 10 ms, which would put GPU launches outside
  // their ops. The time since then gives a far better rate, unless the machine was suspended.
  const int64_t refined = scale_between(calibration_start, reading);
  const bool is_plausible = std::llabs(refined - calibrated_scale) < calibrated_scale / 500;
  scale_ = is_plausible ? refined : calibrated_scale;
}

void ThreadClock::correct(bool may_step_back) {
  const Reading reading = read_both_clocks();
  const int64_t measured = scale_between({anchor_ticks_, kernel_time_ns_}, reading);
  anchor_ns_ = may_step_back || scale_ == 0 ? reading.ns : std::max(reading.ns, at(reading.ticks));
  anchor_ticks_ = reading.ticks;
  kernel_time_ns_ = reading.ns;
  // A rate that is far off comes from a suspend or a migration, and is ignored.
  if (std::llabs(measured - scale_) < scale_ / 100) scale_ = measured;
}

}  // namespace opprof
