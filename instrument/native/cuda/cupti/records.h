// Turns CUPTI's activity records into the segment's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

// If `trusts_graph_launches` is false, graph launches and their work get no correlation id.
void prepare_record_reading(bool trusts_graph_launches);

// Copies one buffer's records into the ring. Runs on any of the program's threads or on CUPTI's,
// and must not take the GIL.
void read_records(uint8_t* buffer, size_t valid_bytes);

}  // namespace opprof
