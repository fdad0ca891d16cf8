// The blocks of memory that are in use, by address. Any thread may call these functions.
#pragma once

#include <cstdint>

#include "memory/tensor_groups.h"

namespace opprof {

struct LiveBlock {
  uint64_t bytes;  // 0 for a block that is not known
  GroupTag group;
};

// Adds a block, and returns false if there is no room. If the address is known already, its free
// was missed, and `replaced` becomes the old block.
bool add_live_block(uintptr_t address, LiveBlock live, LiveBlock& replaced);

// Removes a block and returns it.
LiveBlock take_live_block(uintptr_t address);

// Empties the table. Call it once before the other functions. A small table is an eighth of the
// whole. A forked child keeps the table, as it keeps the blocks.
void forget_live_blocks(bool use_small_table);

}  // namespace opprof
