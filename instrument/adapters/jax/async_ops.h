// Ends the XLA ops that go on in the thread pool after their Execute has returned.
#pragma once

#include "core/threads.h"

namespace opprof::jax {

// Each takes the address of the tsl::AsyncValue that Execute has returned.

// Checks, without faulting, that it looks like one.
bool is_async_value(uintptr_t value);

bool is_ready(uintptr_t value);

// Takes the thread's innermost op off its stack, and ends it once the value is ready.
void end_when_ready(ThreadState& thread, uintptr_t value);

// Ends the ops whose values have become ready. XLA tells its executor so before it tells us, and
// the executor goes straight on to the next ops. So call this before each of those.
void end_ready_ops();

}  // namespace opprof::jax
