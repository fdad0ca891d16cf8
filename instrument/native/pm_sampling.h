// A device's hardware counters, by CUPTI's PM sampling. One thread at a time may be in these.
#pragma once

#include <cstddef>

namespace opprof {

constexpr size_t kMostDevices = 64;

// If it is refused, a note says why.
void start_sampling(size_t device);

// Moves the samples of all devices into the ring.
void collect_samples();

void stop_sampling();

}  // namespace opprof
