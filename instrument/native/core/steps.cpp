#include "core/steps.h"

#include <algorithm>
#include <cstdlib>

#include "core/op_stack.h"

namespace opprof {

struct Step {
  RangeTicket range;
  ThreadState* thread;
  Moment start;
  uint64_t series;
};

namespace {

// The index keeps growing across epochs and forks, so that an old step or row is never taken for a
// new one. A series is known by its first index.
uint64_t last_step_index = 0;
uint64_t median_ns = 0;

// Keeps a sequence number odd while what it guards is being written.
class Update {
 public:
  explicit Update(uint64_t& sequence) : sequence_(sequence) {
    publish(sequence_, sequence_ + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
  }
  ~Update() { publish(sequence_, sequence_ + 1); }
  Update(const Update&) = delete;

 private:
  uint64_t& sequence_;
};

struct EndedStep {
  const ThreadState& thread;
  const Moment& start;
  const Moment& end;

  uint64_t duration_ns() const { return end.ns - std::min(start.ns, end.ns); }

  uint64_t part_ns(size_t part) const {
    return end.part_ns[part] - std::min(start.part_ns[part], end.part_ns[part]);
  }

  bool is_decode() const {
    const uint32_t calls = end.decode_calls - start.decode_calls;
    return calls != 0 && calls == end.model_calls - start.model_calls;
  }
};

void charge(Moment& sums, const ThreadState& thread, uint64_t now_ns) {
  now_ns = std::max(now_ns, sums.ns);
  const StepPart part = thread.steps.part;
  if (part != StepPart::kOther) sums.part_ns[static_cast<size_t>(part)] += now_ns - sums.ns;
  sums.ns = now_ns;
  sums.events_written = load(thread.record->events_written);
  sums.epoch = load(recording.counting_epoch);
}

void advance_step_index() { publish(segment->steps.sums.step_index, ++last_step_index); }

void keep(KeptStep& kept, const EndedStep& step) {
  Steps& steps = segment->steps;
  const Update update(kept.sequence);
  kept.number = steps.sums.step_index - steps.sums.first_step_index;
  kept.thread = step.thread.slot;
  kept.start_ns = step.start.ns;
  kept.duration_ns = step.duration_ns();
  for (size_t part = 0; part < kStepPartCount; ++part) kept.part_ns[part] = step.part_ns(part);
  const uint64_t first = step.start.events_written, end = step.end.events_written;
  kept.event_count = copy_events(*step.thread.record, first, end, steps.events[&kept - steps.kept]);
  kept.is_cut = kept.event_count != end - first;
}

void forget_kept_steps() {
  for (KeptStep& kept : segment->steps.kept) {
    const Update update(kept.sequence);
    kept.number = kept.duration_ns = 0;
  }
  median_ns = 0;
}

// The caller holds the TableLock.
void start_series(StepSource source) {
  Steps& steps = segment->steps;
  forget_kept_steps();
  const Update update(steps.sequence);
  steps.sums = {};
  advance_step_index();
  publish(steps.sums.first_step_index, last_step_index);
  publish(steps.source, static_cast<uint64_t>(source));
  publish(open_steps, 0);
}

// Estimates the median: each step moves it a little towards that step's duration.
void update_median(uint64_t duration_ns, uint64_t count) {
  const uint64_t nudge_ns = (count < 256 ? median_ns / count : median_ns / 256) + 1;
  const uint64_t lowest_ns = median_ns - std::min(median_ns, nudge_ns);
  median_ns =
      median_ns == 0 ? duration_ns : std::clamp(duration_ns, lowest_ns, median_ns + nudge_ns);
}

uint64_t distance_from_median(uint64_t duration_ns) {
  return std::max(duration_ns, median_ns) - std::min(duration_ns, median_ns);
}

void keep_if_notable(const EndedStep& step, uint64_t count) {
  Steps& steps = segment->steps;
  const uint64_t duration_ns = step.duration_ns();
  KeptStep& fastest = *std::min_element(
      steps.kept, steps.kept + kSlowestSteps,
      [](const KeptStep& a, const KeptStep& b) { return a.duration_ns < b.duration_ns; });
  if (duration_ns > fastest.duration_ns) keep(fastest, step);

  update_median(duration_ns, count);
  KeptStep& typical = steps.kept[kSlowestSteps];
  const uint64_t distance_ns = distance_from_median(typical.duration_ns);
  if (distance_ns > median_ns / 32 && distance_from_median(duration_ns) < distance_ns) {
    keep(typical, step);
  }
}

// The caller holds the TableLock.
void count(const EndedStep& step, bool has_ops) {
  StepSums& sums = segment->steps.sums;
  const bool is_decode = step.is_decode();
  StepTimes& times = is_decode ? sums.decode : sums.others;
  {
    const Update update(segment->steps.sequence);
    advance_step_index();
    if (sums.first_start_ns == 0) sums.first_start_ns = step.start.ns;
    sums.last_end_ns = std::max(sums.last_end_ns, step.end.ns);
    sums.thread = step.thread.slot;
    sums.steps_without_ops += has_ops ? 0 : 1;
    for (size_t part = 0; part < kStepPartCount; ++part) sums.part_ns[part] += step.part_ns(part);
    add_to_timing(times.whole, step.duration_ns());
    times.histogram[histogram_bucket(step.duration_ns())] += 1;
    // A stray input of one token does not make a program a generator.
    if (is_decode && !sums.is_generating && times.whole.calls >= sums.others.whole.calls) {
      sums.is_generating = true;
      forget_kept_steps();
    }
  }
  if (are_tables_mapped && (is_decode || !sums.is_generating)) {
    keep_if_notable(step, times.whole.calls);
  }
}

// Returns whether the step belongs to the present series. The caller holds the TableLock.
bool close(uint64_t series) {
  if (series != segment->steps.sums.first_step_index) return false;
  publish(open_steps, open_steps - 1);
  return true;
}

// Returns whether the source is now that of the series. The caller holds the TableLock.
bool raise_source(StepSource source) {
  if (source > step_source()) start_series(source);
  return source == step_source();
}

}  // namespace

const Moment& advance_to(ThreadState& thread, uint64_t now_ns) {
  Moment& sums = step_state(thread).sums;
  charge(sums, thread, now_ns);
  if (rarely(sums.epoch == 0)) sums.epoch = epoch_for_early_range(now_ns);
  return sums;
}

const Moment& advance_to_now(ThreadState& thread) {
  return advance_to(thread, checked_now(thread));
}

uint64_t open_step(StepSource source, const Moment& start) {
  if (source < step_source()) return 0;
  TableLock lock;
  if (!raise_source(source) || !is_counting(start.epoch)) return 0;
  publish(open_steps, open_steps + 1);
  return segment->steps.sums.first_step_index;
}

void close_step(uint64_t series, const ThreadState& thread, const Moment& start,
                const Moment& end) {
  if (series == 0 || !is_counting(start.epoch)) return;
  TableLock lock;
  if (close(series)) count({thread, start, end}, true);
}

void discard_step(uint64_t series) {
  if (series == 0) return;
  TableLock lock;
  close(series);
}

void count_late_step(StepSource source, const ThreadState& thread, const Moment& start,
                     const Moment& end) {
  TableLock lock;
  if (raise_source(source) && is_counting(start.epoch)) count({thread, start, end}, false);
}

void restart_steps(StepSource source) {
  TableLock lock;
  start_series(source);
}

Step* begin_marked_step(ThreadState& thread, std::string_view name) {
  auto* step = static_cast<Step*>(malloc(sizeof(Step)));
  if (step == nullptr) return nullptr;
  step->range = begin_range(thread, name, RangeUse::kLabelsOps);
  step->thread = &thread;
  step->start = advance_to(thread, step->range.start_ns);
  step->series = open_step(StepSource::kMark, step->start);
  return step;
}

void end_step(Step* step) {
  if (step == nullptr) return;
  if (const uint64_t end_ns = end_range(step->range)) {
    // The thread that began the step may be another, so its sums are copied and not changed.
    Moment end = step->thread->steps.sums;
    charge(end, *step->thread, end_ns);
    end.ns = end_ns;
    close_step(step->series, *step->thread, step->start, end);
  }
  free(step);
}

void cancel_step(Step* step) {
  if (step == nullptr) return;
  const bool was_counting = is_counting(step->range.epoch);
  step->range.epoch = 0;
  end_range(step->range);
  if (was_counting) {
    TableLock lock;
    // A step mark that is created before its loop must not count the ops before the loop as part of
    // the first step.
    const bool none_has_ended = segment->steps.sums.step_index == step->series;
    if (close(step->series) && none_has_ended && open_steps == 0) start_series(StepSource::kMark);
  }
  free(step);
}

void forget_steps() {
  start_series(StepSource::kNone);
  publish(segment->loaders.count, 0);
}

void add_to_steps(InSteps& sums, const PhaseTimes& phases) {
  const StepSums& steps = segment->steps.sums;
  if (const uint64_t step_index = load(steps.step_index); sums.newest_step_index != step_index) {
    if (sums.newest_step_index < load(steps.first_step_index)) sums = {};
    sums = {sums.calls + sums.newest_calls, sums.self_ns + sums.newest_self_ns, 0, 0, step_index};
  }
  sums.newest_calls += 1;
  for (const uint64_t ns : phases.ns) sums.newest_self_ns += ns;
}

}  // namespace opprof
