// Records how many threads each framework's kernels may use. OpenMP keeps that count for each
// calling thread, and a program can change it at any time, so the threads that run ops ask for it.
#pragma once

#include "core/threads.h"

namespace opprof {

// Stores the count of the op's framework in the thread's record. Only a thread that has run an op
// of a framework may ask, because some OpenMP runtimes adopt and pin every thread that calls them.
[[gnu::cold, gnu::noinline]] void read_thread_count(ThreadState& thread, NameId op);

}  // namespace opprof
