// The segment: the shared memory that the agent writes and viewers read.
#pragma once

#include <string_view>

#include "layout.h"

namespace opprof {

inline Segment* segment = nullptr;

// Maps a new segment and returns its descriptor, or -1 with errno set. The new segment replaces any
// earlier one and inherits its names, and also its threads if `with_threads` is true.
int map_new_segment(bool with_threads);

// Appends a text for the reader. A text that does not fit is counted as a loss.
void add_note(std::string_view note);

inline void count_loss(Loss loss, Header& header = segment->header) {
  __atomic_fetch_add(&header.losses[static_cast<size_t>(loss)], 1, __ATOMIC_RELAXED);
}

}  // namespace opprof
