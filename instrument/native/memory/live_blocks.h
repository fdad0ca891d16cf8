// The sizes of the blocks of memory that are in use, by address. Any thread may call these.
#pragma once

#include <cstdint>

namespace opprof {

// Adds a block, and returns false if there is no room. If the address is known already, its free
// was missed, and `replaced_bytes` becomes the old size.
bool add_live_block(uintptr_t address, uint64_t bytes, uint64_t& replaced_bytes);

// Removes a block and returns its size, or 0 if it is not known.
uint64_t take_live_block(uintptr_t address);

// Empties the table. Call it once before the other functions. A forked child keeps the table, as it
// keeps the blocks.
void forget_live_blocks();

}  // namespace opprof
