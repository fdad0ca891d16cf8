// Rows hold the exact totals. Each row is written by one thread, until rows run short and are
// shared.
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

// Maps a key of up to 48 bits, which is not 0, to a row. An entry is the key and the row's number.
template <size_t kMaxEntries>
class RowIndex {
  auto look_up(uint64_t key) {
    return index_.find(hash_word(key), [key](uint64_t entry) { return entry >> 16 == key; });
  }

  HashIndex<uint64_t, kMaxEntries> index_;

 public:
  Row* find(uint64_t key, Row* rows) {
    const uint64_t entry = look_up(key).entry;
    return entry != 0 ? &rows[static_cast<uint16_t>(entry)] : nullptr;
  }

  // The caller holds the TableLock.
  void add(uint64_t key, uint64_t number) { publish(look_up(key).slot, key << 16 | number); }

  void clear() { index_.clear(); }
};

void add_call(RowKey key, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases);

// Adds a call to a breakdown's row, which all threads share.
void add_to_breakdown_row(Row& row, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases);

bool rows_are_filling_up();

// Empties the index, so that rows are given out from the start again.
void forget_rows();

}  // namespace opprof
