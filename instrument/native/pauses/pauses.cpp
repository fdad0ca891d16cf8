#include "pauses/pauses.h"

#include <algorithm>

#include "core/op_stack.h"
#include "core/recording.h"
#include "core/segment.h"

namespace opprof {
namespace {

// A program can import any number of modules, and the table of names is for ops.
constexpr uint32_t kMaxNewNames = 256;

// A shorter pause is summed under its kind alone, and takes no row from the causes that matter.
constexpr uint64_t kMinNsWithCause = 200'000;

// A thread's time is cut into intervals wherever a pause begins or ends.
struct Interval {
  uint64_t start_ns;
  uint64_t first_event;
  uint64_t charged_until_ns;  // as it was at the start: every op changes it
};

// Pauses with no other event between them. See PauseRow in layout.py.
struct Streak {
  uint64_t start_ns;
  uint64_t next_event;
};

Interval intervals[1 + kMaxThreads];
Streak streaks[1 + kMaxThreads];
uint32_t new_names = 0;
uint64_t measured_kinds = 0;

// A module's import can begin before the thread has a state.
[[gnu::tls_model("initial-exec")]] __thread OpenPause innermost;

bool is_open(const OpenPause& pause) {
  return pause.epoch != 0 && pause.epoch == load(recording.epoch);
}

bool has_key(const PauseRow& row, uint16_t thread, const PauseKey& key) {
  return load(row.epoch) == load(recording.epoch) && row.thread == thread &&
         Pause{row.kind} == key.kind && row.name == key.name && row.site == key.site &&
         row.other_tid == key.other_tid;
}

PauseRow& start_row(PauseRow& row, uint16_t thread, const PauseKey& key) {
  publish(row.epoch, 0);
  row.thread = thread;
  row.kind = static_cast<uint8_t>(key.kind);
  row.name = key.name;
  row.site = key.site;
  row.other_tid = key.other_tid;
  row.total_ns = row.streak_ns = row.streak_start_ns = 0;
  publish(row.epoch, load(recording.epoch));
  return row;
}

// Each row has one writer, which is its thread.
PauseRow* row_for_cause(uint16_t thread, const PauseKey& key) {
  Pauses& table = segment->pauses;
  const uint64_t used = std::min(load(table.cause_count), kMaxPauseCauses);
  for (PauseRow* row = table.causes; row != table.causes + used; ++row) {
    if (has_key(*row, thread, key)) return row;
  }
  if (used == kMaxPauseCauses) return nullptr;
  const uint64_t index = __atomic_fetch_add(&table.cause_count, 1, __ATOMIC_RELAXED);
  return index < kMaxPauseCauses ? &start_row(table.causes[index], thread, key) : nullptr;
}

PauseRow& row_for_kind(uint16_t thread, Pause kind) {
  const PauseKey key{kind, kNoRange, kNoBreakdown, 0};
  PauseRow& row = segment->pauses.others[thread][static_cast<uint8_t>(kind)];
  return has_key(row, thread, key) ? row : start_row(row, thread, key);
}

void add_to_row(PauseRow& row, uint64_t duration_ns, uint64_t streak_start_ns) {
  if (row.streak_start_ns != streak_start_ns) row.streak_ns = 0;
  row.streak_start_ns = streak_start_ns;
  row.streak_ns += duration_ns;
  publish(row.total_ns, row.total_ns + duration_ns);
}

// Returns when the first op or phase of the interval began. Events are written as they end, so it
// need not be the first one.
uint64_t first_start_ns(const ThreadState& thread, const Interval& interval) {
  constexpr uint64_t kMaxEvents = 32;
  Event events[kMaxEvents];
  const uint64_t end = std::min(thread.record->events_written, interval.first_event + kMaxEvents);
  const uint64_t count = copy_events(*thread.record, interval.first_event, end, events);
  uint64_t start_ns = count != 0 ? UINT64_MAX : 0;
  for (const Event* event = events; event != events + count; ++event) {
    start_ns = std::min(start_ns, event->start_ns);
  }
  return start_ns;
}

uint64_t start_interval(ThreadState& thread, uint64_t now_ns) {
  if (thread.depth > 0) thread.charged_until_ns = now_ns;
  intervals[thread.slot] = {now_ns, thread.record->events_written, thread.charged_until_ns};
  return now_ns;
}

uint64_t time_after_ops(ThreadState& thread) {
  catch_up_on_phases(thread);
  return std::max(thread.clock.now(), thread.charged_until_ns);
}

bool has_run_ops(const ThreadState& thread) {
  return thread.charged_until_ns != intervals[thread.slot].charged_until_ns;
}

void drop_import_that_ran_ops(const ThreadState& thread) {
  if (innermost.key.kind == Pause::kImport && has_run_ops(thread)) innermost.epoch = 0;
}

// Setting a phase mark charges the op up to now, so the present mark is set again.
uint64_t charge_open_op(ThreadState& thread) {
  mark_phase(thread, thread.top().key, thread.top().marked_phase);
  return thread.charged_until_ns;
}

// Gives the interval that ends now to the innermost pause or op, and starts the next one.
uint64_t cut(ThreadState& thread) {
  const uint64_t now_ns = time_after_ops(thread);
  const Interval& interval = intervals[thread.slot];
  drop_import_that_ran_ops(thread);
  if (!is_open(innermost) || !innermost.is_timed) {
    innermost.is_timed = true;
    return start_interval(thread, thread.depth > 0 ? charge_open_op(thread) : now_ns);
  }
  if (!has_run_ops(thread)) {
    add_pause(thread, innermost.key, interval.start_ns, now_ns);
    return start_interval(thread, now_ns);
  }
  // A finaliser has run ops. The collection's own time is known before the first and after the
  // last. Within an op, the first part has been charged to that op already.
  if (thread.depth == 0) {
    const uint64_t until_ns = std::min(first_start_ns(thread, interval), thread.charged_until_ns);
    add_pause(thread, innermost.key, interval.start_ns, until_ns);
  }
  add_pause(thread, innermost.key, std::max(thread.charged_until_ns, interval.start_ns), now_ns);
  return start_interval(thread, now_ns);
}

// Returns whether the thread's time is being measured.
bool cut_if_recording() {
  if (opprof_thread == nullptr || !is_recording()) return false;
  cut(*opprof_thread);
  return true;
}

}  // namespace

NameId intern_pause(Pause kind, std::string_view text) {
  constexpr std::string_view kNames[] = {"garbage collection", "waiting for the GIL", "import",
                                         "compiling"};
  static_assert(std::size(kNames) == kPauseKinds);
  if (text.empty() || load(new_names) >= kMaxNewNames) text = kNames[static_cast<uint8_t>(kind)];
  const uint64_t names_before = load(segment->header.name_count);
  const NameId name = intern_name(text, Framework{static_cast<uint8_t>(kind)}, Span::kPause);
  if (name >= names_before) __atomic_fetch_add(&new_names, 1, __ATOMIC_RELAXED);
  return name >= kOtherOps + kFrameworkCount ? name : NameId{kNoRange};
}

const PauseKey* innermost_pause() {
  if (opprof_thread != nullptr) drop_import_that_ran_ops(*opprof_thread);
  return is_open(innermost) ? &innermost.key : nullptr;
}

OpenPause begin_pause(const PauseKey& key) {
  const bool is_timed = cut_if_recording();
  const OpenPause outer = innermost;
  innermost = {load(recording.epoch), key, is_timed};
  return outer;
}

void end_pause(const OpenPause& outer) {
  const bool is_timed = cut_if_recording();
  innermost = {outer.epoch, outer.key, is_timed};
}

uint64_t begin_wait(ThreadState& thread) { return cut(thread); }

uint64_t end_wait(ThreadState& thread) { return start_interval(thread, time_after_ops(thread)); }

void add_pause(ThreadState& thread, const PauseKey& key, uint64_t start_ns, uint64_t end_ns) {
  if (!is_counting_now()) return;
  start_ns = std::max(start_ns, load(segment->header.started_ns));
  if (end_ns <= start_ns) return;
  Streak& streak = streaks[thread.slot];
  if (streak.next_event != thread.record->events_written) streak.start_ns = start_ns;
  if (key.name != kNoRange) {
    thread.write_event({start_ns, end_ns - start_ns, key.name, static_cast<uint16_t>(Span::kPause),
                        static_cast<uint16_t>(thread.depth)});
  }
  streak.next_event = thread.record->events_written;
  // A thread's wall time begins with its first op.
  if (thread.record->first_op_ns == 0 && thread.depth == 0) return;
  // An import comes in many short intervals, between the modules that it imports in turn. So does
  // a compile, between the shapes that it infers.
  const bool has_cause = key.kind == Pause::kImport || key.kind == Pause::kCompile ||
                         end_ns - start_ns >= kMinNsWithCause;
  PauseRow* row = has_cause ? row_for_cause(thread.slot, key) : nullptr;
  add_to_row(row ? *row : row_for_kind(thread.slot, key.kind), end_ns - start_ns, streak.start_ns);
}

void set_measured(Pause kind, bool is_measured) {
  const uint64_t bit = uint64_t{1} << static_cast<uint8_t>(kind);
  measured_kinds = is_measured ? measured_kinds | bit : measured_kinds & ~bit;
  if (owns_segment() && is_recording()) publish(segment->pauses.measured, measured_kinds);
}

void forget_pauses() {
  new_names = 0;
  segment->pauses.cause_count = 0;
  std::fill_n(segment->pauses.compiles, kMaxCompiledFunctions, CompileSums{});
  segment->pauses.measured = measured_kinds;
}

}  // namespace opprof
