// Breakdowns split an op's totals by line, layer or shape. Each kind has its own quota, and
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

// Stands for the values of long calls that were not chosen when they began.
constexpr BreakdownId unread_breakdown(Breakdown kind) {
  return static_cast<BreakdownId>(kUnreadBreakdowns + static_cast<uint8_t>(kind));
}

// Stands for the value of a chosen call that has none.
constexpr BreakdownId empty_breakdown(Breakdown kind) {
  return static_cast<BreakdownId>(kEmptyBreakdowns + static_cast<uint8_t>(kind));
}

inline BreakdownId breakdown_of(const OpFrame& frame, Breakdown kind) {
  return frame.breakdowns[static_cast<uint8_t>(kind)];
}

// Sets a value on the op that begin_op() has just begun, whichever options are on.
inline void set_breakdown(ThreadState& thread, Breakdown kind, BreakdownId id) {
  thread.top().breakdowns[static_cast<uint8_t>(kind)] = id;
}

inline bool has_breakdowns(const OpFrame& frame) {
  return (frame.breakdowns[0] | frame.breakdowns[1] | frame.breakdowns[2]) != kNoBreakdown;
}

struct SampledCall {
  uint64_t duration_ns;
  uint64_t lead_ns;  // the time between the thread's previous op and this one
  bool wants_histogram;
  uint16_t denormal_calls = 0;  // if it met denormals, the calls that it stands for, with itself
  bool is_free_of_denormals = false;  // whether it was watched, and met none
  // The calls that were not chosen, and that this one stands for. See call_sites/sampling.h.
  double unseen_short_calls = 0;
  double unseen_long_calls = 0;
};

// Adds a call to its op's row for a value, which may be kNoBreakdown. The caller holds a TableUse.
void add_to_breakdown(const OpFrame& frame, Breakdown kind, BreakdownId id,
                      const SampledCall& call);

bool has_breakdown_row(NameId op, BreakdownId id);

// Whether a new shape would get a row, if the op may have this many.
bool has_room_for_shape(NameId op, size_t limit);

// Copies the ids of the op's shapes that have rows, and returns their number.
size_t list_shapes(NameId op, BreakdownId (&ids)[kShapesPerOp]);

// Returns the id of a text that is known already, or kNoBreakdown.
BreakdownId find_breakdown(Breakdown kind, std::string_view text);

// Empties the tables. The caller holds the TableLock.
void forget_breakdowns();

}  // namespace opprof
