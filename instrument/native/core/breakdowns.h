// An op's totals split by site, module or shape. Each kind has room of its own, and an overflow
// value for when that is used up.
//
// An id holds for one epoch. Whoever keeps ids also keeps the breakdown_epoch() read before
// interning them, and interns again when that has changed. A recorded forked child has a new epoch
// too.
#pragma once

#include <string_view>

#include "core/recording.h"
#include "core/threads.h"

namespace opprof {

inline uint32_t breakdown_epoch() { return load(recording.epoch); }

// Only while recording. Takes no lock for a known text, and cuts one over kMaxNameBytes.
BreakdownId intern_breakdown(Breakdown kind, std::string_view text);

std::string_view text_of_breakdown(BreakdownId id);

constexpr BreakdownId overflow_breakdown(Breakdown kind) {
  return static_cast<BreakdownId>(kOtherBreakdowns + static_cast<uint8_t>(kind));
}

// For the op that begin_op() has just given a row. It needs no option to be on.
inline void set_breakdown(ThreadState& thread, Breakdown kind, BreakdownId id) {
  thread.top().breakdowns[static_cast<uint8_t>(kind)] = id;
}

inline bool has_breakdowns(const OpFrame& frame) {
  return (frame.breakdowns[0] | frame.breakdowns[1] | frame.breakdowns[2]) != kNoBreakdown;
}

[[gnu::noinline, gnu::flatten]] void add_to_breakdowns(const OpFrame& frame, uint64_t duration_ns);

// Whether a shape that this op has not had yet would get a row.
bool has_room_for_shape(NameId op);

// The id of a text that is known already, or kNoBreakdown.
BreakdownId find_breakdown(Breakdown kind, std::string_view text);

// For a new epoch, under the TableLock.
void forget_breakdowns();

}  // namespace opprof
