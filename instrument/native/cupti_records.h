// Turns CUPTI's activity records into the segment's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

// Returns false if the library cannot walk a buffer.
bool prepare_record_reading();

// Runs on any of the program's threads, or CUPTI's, and never with the GIL.
void read_records(uint8_t* buffer, size_t valid_bytes);

}  // namespace opprof
