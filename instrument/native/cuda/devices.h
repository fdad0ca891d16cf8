// Tells the sampler which GPUs the process uses.
#pragma once

#include <cstdint>

namespace opprof {

// Returns a bit mask of the devices whose primary context is active.
uint64_t devices_with_a_context();

// Adds a note with the UUID and name of each device in the mask that has none yet.
void note_devices(uint64_t devices);

void forget_devices();

}  // namespace opprof
