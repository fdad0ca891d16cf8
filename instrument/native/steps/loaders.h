// Sums each thread's time in data loaders, for each line that loops over one.
#pragma once

#include "base/vectorcall.h"
#include "steps/parts.h"

namespace opprof {

// A call into a loader that is under way. The thread holds the GIL.
struct LoaderCall {
  PartTicket part;
  Loader* loader = nullptr;  // null if the call is not being counted
  uint64_t start_ns = 0;
};

// Time the call that makes an iterator for a new epoch. The iterator is null if that failed.
LoaderCall begin_epoch_start(ThreadState& thread, PyObject* loader);
void end_epoch_start(const LoaderCall& call, PyObject* iterator);

LoaderCall begin_fetch(ThreadState& thread, PyObject* iterator);
void end_fetch(const LoaderCall& call, PyObject* iterator, bool has_batch);

// Time the finaliser of an iterator that was left before its epoch's end. It stops the workers.
LoaderCall begin_iterator_end(ThreadState& thread, PyObject* iterator);
void end_iterator_end(const LoaderCall& call);

}  // namespace opprof
