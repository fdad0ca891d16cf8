// The sizes of the blocks of memory that are in use, by address. Any thread may call these.
#pragma once

#include <cstdint>

namespace opprof {

// Returns false if there is no room for it. If the address is known already, its free was missed,
// and `replaced_bytes` becomes the old size.
bool add_live_block(uintptr_t address, uint64_t bytes, uint64_t& replaced_bytes);

// Returns the block's size, or 0 if it is not known.
uint64_t take_live_block(uintptr_t address);

// Must be called once before the others. A forked child keeps the table, as it does the blocks.
void forget_live_blocks();

}  // namespace opprof
