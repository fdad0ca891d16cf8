// Rows hold the exact totals. Each row is written by one thread, until rows run short and are
// shared.
#pragma once

#include <algorithm>

#include "core/names.h"
#include "layout.h"

namespace opprof {

struct PhaseTimes {
  uint64_t ns[kPhaseCount];
  uint32_t seen;  // a bit per Phase: one that lasted 0 ns differs from one that never ran
  uint64_t flops;
};

struct RowKey {
  uint16_t thread;
  NameId name;
  NameId range;
};

// Maps a key of up to 48 bits, which is not 0, to a row. An entry is the key and the row's number.
template <size_t kMaxEntries>
class RowIndex {
  auto look_up(uint64_t key) {
    return index_.find(hash_word(key), [key](uint64_t entry) { return entry >> 16 == key; });
  }

  HashIndex<uint64_t, kMaxEntries> index_;

 public:
  template <typename AnyRow>
  AnyRow* find(uint64_t key, AnyRow* rows) {
    const uint64_t entry = look_up(key).entry;
    return entry != 0 ? &rows[static_cast<uint16_t>(entry)] : nullptr;
  }

  // The caller holds the TableLock.
  void add(uint64_t key, uint64_t number) { publish(look_up(key).slot, key << 16 | number); }

  void clear() { index_.clear(); }
};

void add_call(RowKey key, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases);

// Locks a shared row by making its sequence odd. Returns the value that unlocks it.
uint64_t lock_row(uint64_t& row_sequence);

inline size_t histogram_bucket(uint64_t ns) {
  const auto top_bit = static_cast<uint64_t>(63 - __builtin_clzll(ns | 1 << kSubBucketBits));
  const uint64_t shift = top_bit - kSubBucketBits;
  return std::min((shift << kSubBucketBits) + (ns >> shift), kHistogramBuckets - 1);
}

inline void add_to_timing(Timing& timing, uint64_t ns) {
  timing.min_ns = timing.calls == 0 ? ns : std::min(timing.min_ns, ns);
  timing.max_ns = std::max(timing.max_ns, ns);
  timing.total_ns += ns;
  timing.calls += 1;
}

template <typename AnyRow>
void add_to_timings(AnyRow& row, uint64_t duration_ns, const PhaseTimes& phases) {
  for (uint32_t left = phases.seen; left != 0; left &= left - 1) {
    const int phase = __builtin_ctz(left);
    add_to_timing(row.phases[phase], phases.ns[phase]);
  }
  add_to_timing(row.whole, duration_ns);
  row.flops.upper += phases.flops >> kLowerFlopsBits;
  row.flops.lower += phases.flops & ((1 << kLowerFlopsBits) - 1);
}

// Takes the calling thread's calls since the last step out of the sums over steps.
void drop_calls_of_open_step(uint16_t thread);

bool rows_are_filling_up();

// Empties the index, so that rows are given out from the start again.
void forget_rows();

}  // namespace opprof
