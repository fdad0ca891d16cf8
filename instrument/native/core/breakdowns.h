// Breakdowns split an op's totals by call site, module or shape. Each kind has its own quota, and
// an overflow value that is used once the quota is exhausted.
//
// An id is valid for one epoch. Code that caches ids must also store the breakdown_epoch() that it
// read before interning them, and intern them again when that changes. A fork starts a new epoch in
// the child.
#pragma once

#include <string_view>

#include "core/recording.h"
#include "core/threads.h"

namespace opprof {

inline uint32_t breakdown_epoch() { return load(recording.epoch); }

// Returns the id of a text, cut to kMaxNameBytes. Call it only while recording. A known text takes
// no lock.
BreakdownId intern_breakdown(Breakdown kind, std::string_view text);

std::string_view text_of_breakdown(BreakdownId id);

constexpr BreakdownId overflow_breakdown(Breakdown kind) {
  return static_cast<BreakdownId>(kOtherBreakdowns + static_cast<uint8_t>(kind));
}

// Sets a value on the op that begin_op() has just begun, whichever options are on.
inline void set_breakdown(ThreadState& thread, Breakdown kind, BreakdownId id) {
  thread.top().breakdowns[static_cast<uint8_t>(kind)] = id;
}

inline bool has_breakdowns(const OpFrame& frame) {
  return (frame.breakdowns[0] | frame.breakdowns[1] | frame.breakdowns[2]) != kNoBreakdown;
}

[[gnu::noinline, gnu::flatten]] void add_to_breakdowns(const OpFrame& frame, uint64_t duration_ns);

// Whether a shape that this op has not had yet would get a row.
bool has_room_for_shape(NameId op);

// Returns the id of a text that is known already, or kNoBreakdown.
BreakdownId find_breakdown(Breakdown kind, std::string_view text);

// Empties the tables. The caller holds the TableLock.
void forget_breakdowns();

}  // namespace opprof
