// Times the waits for the GIL.
//
// CPython waits on the GIL's condition variables only when another thread has the GIL. So hooks for
// the interpreter's own calls of pthread_cond_* see every wait, whatever released the GIL, and read
// no clock when the GIL is free.
#pragma once

namespace opprof {

// A forked child has none of the threads that were waiting.
void forget_gil_waiters();

}  // namespace opprof
