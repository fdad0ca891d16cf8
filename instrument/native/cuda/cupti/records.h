// Turns CUPTI's activity records into the segment's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

// Unless `trusts_graph_launches`, the work of graphs gets no correlation id, and so no launch.
void prepare_record_reading(bool trusts_graph_launches);

// Runs on any of the program's threads, or CUPTI's, and never with the GIL.
void read_records(uint8_t* buffer, size_t valid_bytes);

}  // namespace opprof
