// Tells the reader which GPUs the process uses.
#pragma once

#include <cstdint>

namespace opprof {

// A bit for each device.
uint64_t devices_with_a_context();

// Notes the UUID and name of each of these devices that has no note yet.
void note_devices(uint64_t devices);

void forget_devices();

}  // namespace opprof
