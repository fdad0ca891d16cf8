// A device's hardware counters, by CUPTI's PM sampling. One thread at a time may be in these.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

constexpr size_t kMostDevices = 64;

// Has a bit for each device. Sampling locks a device's clocks, so it runs only on request. If it is
// refused, a note says why, and it is not tried again until it is requested anew.
void sample_devices(uint64_t wanted);

// Moves the samples of all devices into the ring.
void collect_samples();

void stop_sampling();

// Calls nothing in CUPTI, which has been finalised or has nothing running.
void forget_sampling();

}  // namespace opprof
