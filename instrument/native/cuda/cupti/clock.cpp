#include "cuda/cupti/clock.h"

#include <unistd.h>

#include <cstdlib>
#include <ctime>

#include "base/atomics.h"
#include "base/clock.h"
#include "cuda/cupti/library.h"

namespace opprof {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr int64_t kMinStepNs = 2'000;              // a smaller change is measurement noise
constexpr int64_t kOldestWorkNs = 60 * kSecondNs;  // before tracing began
constexpr useconds_t kMeasuringUs = 10'000;
constexpr int kReadings = 5;

CuptiClock shared;  // under the TableLock

uint64_t realtime_ns() {
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return static_cast<uint64_t>(now.tv_sec * kSecondNs + now.tv_nsec);
}

uint64_t cupti_ticks() {
  uint64_t ticks = 0;
  OPPROF_CALL(cuptiGetTimestamp, &ticks);
  return ticks;
}

int64_t difference(uint64_t later, uint64_t earlier) {
  return static_cast<int64_t>(later - earlier);
}

bool is_within(uint64_t one, uint64_t other, int64_t distance) {
  return difference(one, other) > -distance && difference(one, other) < distance;
}

}  // namespace

// Uses the quickest of several readings, since the thread may be preempted during one.
CuptiClock::Anchor CuptiClock::read(uint64_t (*clock)()) {
  Anchor best{};
  uint64_t shortest_ns = UINT64_MAX;
  for (int reading = 0; reading < kReadings; ++reading) {
    const uint64_t before_ns = monotonic_ns();
    const uint64_t ticks = clock();
    const uint64_t took_ns = monotonic_ns() - before_ns;
    if (took_ns >= shortest_ns) continue;
    shortest_ns = took_ns;
    best = {ticks, before_ns + took_ns / 2, 1.0};
  }
  return best;
}

void CuptiClock::start() {
  CuptiClock clock{};
  clock.first_ = clock.newest_ = read(cupti_ticks);
  clock.realtime_ = clock.realtime_before_step_ = read(realtime_ns);
  clock.is_default_ = is_within(clock.first_.ticks, clock.realtime_.ticks, 60 * kSecondNs);
  {
    TableLock lock;
    shared = clock;
  }
  if (clock.is_default_) return;
  usleep(kMeasuringUs);
  update();
}

void CuptiClock::update() {
  CuptiClock clock = current();
  const Anchor realtime = read(realtime_ns);
  if (!is_within(realtime.ticks - realtime.monotonic_ns,
                 clock.realtime_.ticks - clock.realtime_.monotonic_ns, kMinStepNs)) {
    clock.realtime_before_step_ = clock.realtime_;
    clock.realtime_ = realtime;
  }
  if (!clock.is_default_) {
    Anchor newest = read(cupti_ticks);
    if (newest.ticks > clock.first_.ticks) {
      newest.ns_per_tick = static_cast<double>(newest.monotonic_ns - clock.first_.monotonic_ns) /
                           static_cast<double>(newest.ticks - clock.first_.ticks);
      clock.newest_ = newest;
    }
  }
  TableLock lock;
  shared = clock;
}

CuptiClock CuptiClock::current() {
  TableLock lock;
  CuptiClock clock = shared;
  clock.now_ns_ = monotonic_ns();
  return clock;
}

// Device work can be timed on the default clock even after CUPTI has been given another.
std::optional<Interval> CuptiClock::convert(uint64_t start, uint64_t end) const {
  if (start == 0 || end < start) return std::nullopt;
  if (!is_default_) {
    if (const auto interval = convert_by(newest_, start, end)) return interval;
  }
  if (const auto interval = convert_by(realtime_, start, end)) return interval;
  return convert_by(realtime_before_step_, start, end);
}

std::optional<Interval> CuptiClock::convert_by(const Anchor& anchor, uint64_t start,
                                               uint64_t end) const {
  // A long double holds any 64-bit count exactly.
  const long double scale = anchor.ns_per_tick;
  const long double start_ns = anchor.monotonic_ns + difference(start, anchor.ticks) * scale;
  const long double end_ns = start_ns + (end - start) * scale;
  const int64_t earliest_ns = difference(first_.monotonic_ns, kOldestWorkNs);
  if (start_ns < 1 || start_ns < earliest_ns || end_ns > now_ns_ + kSecondNs) return std::nullopt;
  return Interval{static_cast<uint64_t>(start_ns), static_cast<uint64_t>(end_ns)};
}

}  // namespace opprof
