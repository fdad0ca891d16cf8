// Ranges label the ops within them. They need not nest, and may end on another thread.
#pragma once

#include <string_view>

#include "threads.h"

namespace opprof {

struct RangeTicket {
  OpenRange* label;  // null if the range labels nothing
  uint64_t serial;
  uint64_t start_ns;
  uint32_t epoch;
  NameId name;
  uint16_t depth;
};

enum class RangeUse { kLabelsOps, kRunsInBackground };

RangeTicket begin_range(ThreadState& thread, std::string_view name, RangeUse use);

// Returns when it ended, or 0 if it does not count.
uint64_t end_range(const RangeTicket& ticket);

[[gnu::noinline]] void find_newest_range(ThreadState& thread);

inline NameId current_range(ThreadState& thread) {
  if (!rarely(thread.newest_range != nullptr)) return kNoRange;
  if (load(thread.newest_range->serial) == 0) find_newest_range(thread);
  return thread.newest_range != nullptr ? thread.newest_range->name : kNoRange;
}

}  // namespace opprof
