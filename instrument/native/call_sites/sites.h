// Finds the line of the user's code that an op is called from.
#pragma once

#include "call_sites/python_frames.h"
#include "core/threads.h"

namespace opprof {

// True only once the frames' layout has passed its self-test.
inline bool records_sites = false;

// Calls the function unless the interpreter may be freeing the thread's frames.
template <typename Function>
void with_frames(ThreadState& thread, Function read) {
  publish(thread.is_reading_frames, true);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (load(records_sites) && Py_IsInitialized()) read();
  publish(thread.is_reading_frames, false);
}

// Returns the calling thread's line, or kNoBreakdown. It needs no GIL, and takes about 0.2 µs.
BreakdownId current_line(ThreadState& thread);

// Returns the code of the calling thread's innermost Python frame, or 0.
uintptr_t innermost_code(ThreadState& thread);

// Sets the line and the layer of the thread's op, which is about to begin or has just ended.
[[gnu::noinline]] void locate_op(ThreadState& thread, OpFrame& frame);

// Returns the calling thread's line, or kNoBreakdown. No other thread may be able to take the GIL.
BreakdownId site_under_gil();

}  // namespace opprof
