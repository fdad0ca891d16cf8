// Tracks which layer of a model each thread is running.
#pragma once

#include "core/breakdowns.h"

namespace opprof {

// Returns the path of the innermost layer that the calling thread is in, or kNoBreakdown. It needs
// no GIL, but reads the thread's Python frames, so `is_reading_frames` must be set.
BreakdownId current_layer(ThreadState& thread);

}  // namespace opprof
