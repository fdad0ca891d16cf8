// An op's totals split by site, module or shape. Each kind has room of its own, and an overflow
// value for when that is used up.
//
// An id holds for one epoch. Whoever keeps ids also keeps the detail_epoch() read before interning
// them, and interns again when that has changed. A recorded forked child has a new epoch too.
#pragma once

#include <string_view>

#include "core/recording.h"
#include "core/threads.h"

namespace opprof {

inline uint32_t detail_epoch() { return load(recording.epoch); }

// Only while recording. Takes no lock for a known text, and cuts one over kMaxNameBytes.
DetailId intern_detail(Detail kind, std::string_view text);

std::string_view text_of_detail(DetailId id);

constexpr DetailId overflow_detail(Detail kind) {
  return static_cast<DetailId>(kOtherDetails + static_cast<uint8_t>(kind));
}

// For the op that begin_op() has just given a row. It needs no option to be on.
inline void set_detail(ThreadState& thread, Detail kind, DetailId id) {
  thread.top().details[static_cast<uint8_t>(kind)] = id;
}

inline bool has_details(const OpFrame& frame) {
  return (frame.details[0] | frame.details[1] | frame.details[2]) != kNoDetail;
}

[[gnu::noinline, gnu::flatten]] void add_to_details(const OpFrame& frame, uint64_t duration_ns);

// Whether a shape that this op has not had yet would get a row.
bool has_room_for_shape(NameId op);

// The id of a text that is known already, or kNoDetail.
DetailId find_detail(Detail kind, std::string_view text);

// For a new epoch, under the TableLock.
void forget_details();

}  // namespace opprof
