// Exact totals. A row has one writer, its own thread, until rows run short.
#pragma once

#include "core/names.h"
#include "layout.h"

namespace opprof {

struct PhaseTimes {
  uint64_t ns[kPhaseCount];
  uint32_t seen;  // a bit per Phase: one that lasted 0 ns differs from one that never ran
};

struct RowKey {
  uint16_t thread;
  NameId name;
  NameId range;
};

void add_call(RowKey key, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases);

// All threads share such a row.
void add_to_detail_row(Row& row, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases);

bool rows_are_scarce();

// For a forked child, whose new segment has no rows, and between epochs.
void forget_rows();

}  // namespace opprof
