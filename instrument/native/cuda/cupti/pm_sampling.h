// Reads a device's hardware counters with CUPTI's PM sampling. All of these need the collector's
// lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

constexpr size_t kMaxGpus = 64;

// Starts or stops sampling to match a bit mask of devices. Sampling locks a device's clocks, so it
// runs only on request. If CUPTI refuses, a note says why, and that device is not tried again until
// it is requested again. Call `load_nvperf` first.
void sample_devices(uint64_t wanted);

// Moves the samples of all devices into the ring.
void collect_samples();

void stop_sampling();

// Resets the state without calling CUPTI, which has been finalised or has nothing running.
void forget_sampling();

}  // namespace opprof
