// Finds the call site: the line of the user's code that an op is called from.
#pragma once

#include "core/threads.h"

namespace opprof {

// True only once the frames' layout has passed its self-test.
inline bool records_sites = false;

// Sets the site and the layer of an op that is about to begin.
[[gnu::noinline]] void locate_op(ThreadState& thread, OpFrame& frame);

}  // namespace opprof
