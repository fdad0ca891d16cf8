// The buffers that CUPTI fills with records.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>

namespace opprof {

// Before each session. A CUPTI that was finalised may never return those that it held.
void prepare_buffers();

// CUPTI's two callbacks.
void on_buffer_requested(uint8_t** buffer, size_t* size, size_t* most_records);
void on_buffer_completed(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes);

// To be called at each flush. Returns whether CUPTI has asked for or returned any since the last.
bool review_buffers();

// All work that was launched before this time has been delivered. Right after a flush, it is
// UINT64_MAX if no record is being kept back.
uint64_t withheld_since_ns();

// Gives the memory of those that CUPTI does not hold back to the system.
void release_idle_buffers();

}  // namespace opprof
