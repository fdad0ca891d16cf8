// The shared memory itself.
#pragma once

#include <string_view>

#include "layout.h"

namespace opprof {

inline Segment* segment = nullptr;

// Maps a new segment and returns its descriptor; or -1, with errno set. It takes the place of an
// earlier one, and inherits its names. A forked child has none of its threads to inherit.
int map_new_segment(bool with_threads);

// Appends a text for the reader. One that does not fit is left out.
void add_note(std::string_view note);

inline void count_loss(Loss loss, Header& header = segment->header) {
  __atomic_fetch_add(&header.losses[static_cast<size_t>(loss)], 1, __ATOMIC_RELAXED);
}

}  // namespace opprof
