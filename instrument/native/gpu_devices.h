// Tells the reader which GPUs the process uses.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

// A bit for each device.
uint64_t devices_with_a_context();

// Notes the UUID and name of each of these devices that has no note yet, and calls `function` on
// it.
void for_new_devices(uint64_t devices, void (*function)(size_t device));

void forget_devices();

}  // namespace opprof
