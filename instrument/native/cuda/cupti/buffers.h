// The buffers that CUPTI fills with records.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>

namespace opprof {

// Call this before each session. A finalised CUPTI may never return the buffers that it held.
void prepare_buffers();

// CUPTI's two callbacks.
void on_buffer_requested(uint8_t** buffer, size_t* size, size_t* max_records);
void on_buffer_completed(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes);

// Shrinks future buffers if few were needed. Call it at each flush. Returns whether CUPTI has
// requested or returned a buffer since the last call.
bool adjust_buffer_size();

// Returns a time before which all launched work has been delivered. Right after a flush, that is
// UINT64_MAX if CUPTI is withholding no record.
uint64_t withheld_since_ns();

// Frees the pages of the buffers that CUPTI does not hold.
void release_idle_buffers();

}  // namespace opprof
