// A thread's ring of events is made of blocks from one pool, so memory goes to the threads that are
// busy. A ring grows until it is full, and then reuses its own oldest block. When the pool runs
// out, a growing ring takes a block that was filled long ago, whichever thread's it is.
#pragma once

#include "layout.h"

namespace opprof {

// Returns the block for the thread's next event, which must be the first of a block.
[[gnu::cold, gnu::noinline]] Event* take_block(Thread& thread);

// Copies the newest of the thread's events from number `first` up to `end`, as many as its ring
// still holds, and returns their count. The thread may be running.
uint64_t copy_events(const Thread& thread, uint64_t first, uint64_t end, Event* copy);

// Marks all blocks as free.
void forget_blocks();

}  // namespace opprof
