// Ranges label the ops within them. They need not nest, and may end on another thread.
#pragma once

#include <string_view>

#include "core/threads.h"

namespace opprof {

// Refers to an entry in a thread's open ranges. The reference is stale once the serials differ.
struct RangeLabel {
  OpenRange* entry;  // null if the range labels nothing
  uint64_t serial;
};

struct TaskRange;

struct RangeTicket {
  union {
    RangeLabel label;
    TaskRange* of_task;  // gets a new label each time that its task resumes
  };
  uint64_t start_ns;
  uint32_t epoch;
  NameId name;
  bool belongs_to_task;
};

enum class RangeUse { kLabelsOps, kRunsInBackground };

RangeTicket begin_range(ThreadState& thread, std::string_view name, RangeUse use);

// Returns the end time, or 0 if the range is not counted.
uint64_t end_range(const RangeTicket& ticket);

// Takes a range's label off while its generator is suspended. The range can still end.
void suspend_range(ThreadState& thread, RangeTicket& ticket);

// Labels the ops of the running task, or of the thread, from now on.
void resume_range(ThreadState& thread, RangeTicket& ticket, uint64_t now_ns);

RangeLabel add_label(ThreadState& thread, NameId name, uint32_t epoch, uint64_t now_ns);

// Removes a label, and writes an event for the time that it was on unless `thread` is null.
void remove_label(ThreadState* thread, RangeLabel label, uint64_t now_ns);

// Switch the ranges that belong to no task off, and on again, while another greenlet runs.
void suspend_labels(ThreadState& thread, uint64_t now_ns);
void resume_labels(ThreadState& thread, uint64_t now_ns);

[[gnu::noinline]] void find_newest_range(ThreadState& thread);

inline NameId current_range(ThreadState& thread) {
  if (!rarely(thread.newest_range != nullptr)) return kNoRange;
  if (load(thread.newest_range->serial) == 0) find_newest_range(thread);
  return thread.newest_range != nullptr ? thread.newest_range->name : kNoRange;
}

}  // namespace opprof
