// Additive per-op counters. To add one, give it a member of layout.OpCounter and a row in
// analysis/metrics.py, and call these two functions.
#pragma once

#include <cstring>

#include "core/recording.h"
#include "core/segment.h"
#include "core/threads.h"

namespace opprof {

// Tells readers that the counter is measured in this epoch. Only an epoch's first call clears it.
inline void start_op_counter(OpCounter counter) {
  CounterSums& sums = segment->op_counters[static_cast<size_t>(counter)];
  const uint64_t epoch = load(segment->header.epoch);
  if (load(sums.epoch) == epoch) return;
  memset(sums.by_op, 0, sizeof sums.by_op);
  publish(sums.epoch, epoch);
}

// Adds to the sum of the calling thread's innermost op, or to the sum for outside any op.
inline void add_to_op_counter(OpCounter counter, uint64_t amount) {
  if (load(recording.counting_epoch) == 0) return;
  NameId op = kNoRange;
  if (ThreadState* thread = opprof_thread; thread != nullptr && thread->depth > 0) {
    if (!is_counting(thread->top().epoch)) return;
    op = thread->top().name;
  }
  uint64_t& sum = segment->op_counters[static_cast<size_t>(counter)].by_op[op];
  __atomic_fetch_add(&sum, amount, __ATOMIC_RELAXED);
}

}  // namespace opprof
