#include "core/rows.h"

#include <sched.h>

#include <algorithm>
#include <cstring>

#include "base/atomics.h"
#include "core/segment.h"
#include "core/steps.h"
#include "core/threads.h"

namespace opprof {
namespace {

// As the table fills, new rows lose their range label first, then their thread, and only then their
// op name. The last few rows are reserved for the overflow names, so every call is counted
// somewhere.
constexpr uint64_t kLabelledRowLimit = kMaxRows / 2;
constexpr uint64_t kOwnRowLimit = kMaxRows / 3 * 2;
constexpr uint64_t kNamedRowLimit = kMaxRows - kFrameworkCount - kOtherOps;

RowIndex<kMaxRows> row_index;
uint64_t rows_used = 0;

uint64_t pack(RowKey key) {
  return uint64_t{key.thread} << 32 | uint64_t{key.name} << 16 | key.range;
}

Row* existing_row(RowKey key) { return row_index.find(pack(key), segment->rows); }

Row* row_within(uint64_t limit, RowKey key) {
  if (Row* row = existing_row(key)) return row;
  if (load(rows_used) >= limit) return existing_row(key);  // another thread may just have made it
  TableLock lock;
  if (Row* row = existing_row(key)) return row;
  const uint64_t number = rows_used;
  if (number >= limit) return nullptr;
  Row& row = segment->rows[number];
  row.thread = key.thread;
  row.name = key.name;
  row.range = key.range;
  row_index.add(pack(key), number);
  publish(rows_used, number + 1);
  publish(segment->header.row_count, rows_used);
  return &row;
}

Row& closest_row(RowKey key) {
  if (Row* row = row_within(kLabelledRowLimit, key)) return *row;
  const NameId range = key.range == kNoRange ? kNoRange : kOtherRanges;
  Row* row = nullptr;
  if (Span{segment->names[key.name].span} == Span::kRange) {
    row = row_within(kOwnRowLimit, {kSharedThread, key.name, kNoRange});
  } else if (!(row = row_within(kOwnRowLimit, {key.thread, key.name, range}))) {
    row = row_within(kNamedRowLimit, {kSharedThread, key.name, range});
  }
  return row ? *row : *row_within(kMaxRows, {kSharedThread, overflow_name(key.name), kNoRange});
}

auto& carries_of(const Row& row) { return segment->histogram_carries[&row - segment->rows]; }

[[gnu::cold, gnu::noinline]] void carry(const Row& row, size_t bucket) {
  carries_of(row)[bucket] += 1;
}

[[gnu::cold, gnu::noinline]] void start_epoch(Row& row, uint32_t epoch) {
  // A row that was never used is zero already, and writing zeros would make its pages resident.
  if (row.epoch != 0) {
    if (row.whole.calls > UINT32_MAX) memset(carries_of(row), 0, sizeof carries_of(row));
    row.whole = {};
    row.in_steps = {};
    row.flops = {};
    memset(row.phases, 0, sizeof row.phases);
    memset(row.histogram, 0, sizeof row.histogram);
  }
  row.epoch = epoch;
}

// The caller has made the sequence odd.
void update(Row& row, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases) {
  __atomic_thread_fence(__ATOMIC_RELEASE);
  if (row.epoch != epoch) start_epoch(row, epoch);
  const size_t bucket = histogram_bucket(duration_ns);
  if (rarely(++row.histogram[bucket] == 0)) carry(row, bucket);
  add_to_timings(row, duration_ns, phases);
}

[[gnu::cold, gnu::noinline]] void add_to_closest_row(RowKey key, uint32_t epoch,
                                                     uint64_t duration_ns,
                                                     const PhaseTimes& phases) {
  Row& row = closest_row(key);
  const uint64_t unlocked = lock_row(row.sequence);
  update(row, epoch, duration_ns, phases);
  if (is_any_step_open()) add_to_steps(row.in_steps, phases);
  publish(row.sequence, unlocked);
}

}  // namespace

uint64_t lock_row(uint64_t& row_sequence) {
  uint64_t sequence;
  while (sequence = load(row_sequence) & ~uint64_t{1},
         rarely(!replace(row_sequence, sequence, sequence + 1))) {
    sched_yield();
  }
  __atomic_thread_fence(__ATOMIC_RELEASE);
  return sequence + 2;
}

void add_call(RowKey key, uint32_t epoch, uint64_t duration_ns, const PhaseTimes& phases) {
  const TableUse use(opprof_thread->is_using_tables);
  if (use.is_refused()) return;
  Row* row = existing_row(key);
  if (row == nullptr) return add_to_closest_row(key, epoch, duration_ns, phases);
  const uint64_t sequence = row->sequence;
  publish(row->sequence, sequence + 1);
  update(*row, epoch, duration_ns, phases);
  if (is_any_step_open()) add_to_steps(row->in_steps, phases);
  publish(row->sequence, sequence + 2);
}

void drop_calls_of_open_step(uint16_t thread) {
  const TableUse use(opprof_thread->is_using_tables);
  if (use.is_refused()) return;
  const uint64_t step_index = load(segment->steps.sums.step_index);
  for (Row *row = segment->rows, *end = row + load(rows_used); row != end; ++row) {
    if (row->thread != thread || row->in_steps.newest_step_index != step_index) continue;
    const uint64_t unlocked = lock_row(row->sequence);
    row->in_steps.newest_calls = row->in_steps.newest_self_ns = 0;
    publish(row->sequence, unlocked);
  }
}

bool rows_are_filling_up() { return load(rows_used) > kLabelledRowLimit / 2; }

void forget_rows() {
  if (rows_used != 0) row_index.clear();
  rows_used = 0;
  publish(segment->header.row_count, 0);
}

}  // namespace opprof
