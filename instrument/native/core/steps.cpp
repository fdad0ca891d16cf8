#include "core/steps.h"

#include <algorithm>
#include <cstdlib>

#include "core/op_stack.h"
#include "core/recording.h"
#include "core/segment.h"

namespace opprof {

struct Step {
  RangeTicket range;
  ThreadState* thread;
  uint64_t first_event;
  uint64_t first_step_index;  // 0 if it does not count
  StepSource source;
  bool is_a_range;
};

namespace {

// The index keeps growing across epochs and forks, so that an old step or row is never taken for a
// new one.
uint64_t last_step_index = 0;
uint64_t median_ns = 0;

void advance_step_index() { publish(segment->steps.step_index, ++last_step_index); }

void keep(KeptStep& kept, const Step* step, uint64_t duration_ns) {
  Steps& steps = segment->steps;
  const uint64_t sequence = kept.sequence;
  publish(kept.sequence, sequence + 1);
  __atomic_thread_fence(__ATOMIC_RELEASE);
  kept = {sequence + 1, 0, 0, 0, 0, 0, 0, 0};
  if (step != nullptr) {
    const ThreadState& thread = *step->thread;
    const uint64_t written = load(thread.record->events_written);
    kept.number = steps.step_index - steps.first_step_index;
    kept.thread = thread.slot;
    kept.start_ns = step->range.start_ns;
    kept.duration_ns = duration_ns;
    Event* copy = steps.events[&kept - steps.kept];
    kept.event_count = copy_events(*thread.record, step->first_event, written, copy);
    kept.is_cut = kept.event_count != written - step->first_event;
  }
  publish(kept.sequence, sequence + 2);
}

void restart_steps(StepSource source) {
  Steps& steps = segment->steps;
  for (KeptStep& kept : steps.kept) keep(kept, nullptr, 0);
  advance_step_index();
  steps.first_start_ns = steps.last_end_ns = median_ns = 0;
  publish(steps.first_step_index, last_step_index);
  publish(steps.source, static_cast<uint64_t>(source));
  publish(open_steps, 0);
}

// Estimates the median: each step moves it a little towards that step's duration.
void update_median(uint64_t duration_ns, uint64_t count) {
  const uint64_t nudge_ns = median_ns / std::min(count, uint64_t{256}) + 1;
  const uint64_t lowest_ns = median_ns - std::min(median_ns, nudge_ns);
  median_ns = count == 1 ? duration_ns : std::clamp(duration_ns, lowest_ns, median_ns + nudge_ns);
}

uint64_t distance_from_median(uint64_t duration_ns) {
  return std::max(duration_ns, median_ns) - std::min(duration_ns, median_ns);
}

void keep_if_notable(const Step& step, uint64_t duration_ns) {
  Steps& steps = segment->steps;
  KeptStep& fastest = *std::min_element(
      steps.kept, steps.kept + kSlowestSteps,
      [](const KeptStep& a, const KeptStep& b) { return a.duration_ns < b.duration_ns; });
  if (duration_ns > fastest.duration_ns) keep(fastest, &step, duration_ns);

  update_median(duration_ns, steps.step_index - steps.first_step_index);
  KeptStep& typical = steps.kept[kSlowestSteps];
  const uint64_t distance_ns = distance_from_median(typical.duration_ns);
  if (distance_ns > median_ns / 32 && distance_from_median(duration_ns) < distance_ns) {
    keep(typical, &step, duration_ns);
  }
}

// Returns whether the step was one of the present source and epoch.
bool close(const Step& step) {
  if (step.first_step_index == 0 || step.first_step_index != segment->steps.first_step_index)
    return false;
  publish(open_steps, open_steps - 1);
  return true;
}

void count(const Step& step, ThreadState& thread, uint64_t end_ns) {
  const uint64_t duration_ns = end_ns - step.range.start_ns;
  {
    TableLock lock;
    if (!close(step)) return;
    Steps& steps = segment->steps;
    advance_step_index();
    if (steps.first_start_ns == 0) steps.first_start_ns = step.range.start_ns;
    publish(steps.last_end_ns, std::max(steps.last_end_ns, end_ns));
    if (are_tables_mapped) keep_if_notable(step, duration_ns);
  }
  const NameId name = step.source == StepSource::kMark ? kMarkedSteps : kModelSteps;
  add_call({thread.slot, name, kNoRange}, step.range.epoch, duration_ns, PhaseTimes{});
}

uint64_t end_time(const RangeTicket& ticket) {
  ThreadState* thread = is_counting(ticket.epoch) ? this_thread() : nullptr;
  return thread != nullptr ? std::max(checked_now(*thread), ticket.start_ns) : 0;
}

void release(Step* step) {
  if (step->source == StepSource::kModel) publish(step->thread->is_in_model, false);
  free(step);
}

}  // namespace

Step* begin_step(ThreadState& thread, StepSource source, std::string_view name) {
  Steps& steps = segment->steps;
  const auto rank = static_cast<uint64_t>(source);
  if (rank < load(steps.source)) return nullptr;
  if (source == StepSource::kModel && load(thread.is_in_model)) return nullptr;
  auto* step = static_cast<Step*>(malloc(sizeof(Step)));
  if (step == nullptr) return nullptr;
  if (source == StepSource::kModel) thread.is_in_model = true;
  // An automatic step must not replace the label of the program's own range.
  const bool is_a_range = source == StepSource::kMark || current_range(thread) == kNoRange;
  *step = {
      begin_range(thread, name, is_a_range ? RangeUse::kLabelsOps : RangeUse::kRunsInBackground),
      &thread,
      thread.record->events_written,
      0,
      source,
      is_a_range};
  TableLock lock;
  if (rank > steps.source) restart_steps(source);
  if (rank == steps.source && is_counting(step->range.epoch)) {
    step->first_step_index = steps.first_step_index;
    publish(open_steps, open_steps + 1);
  }
  return step;
}

void end_step(Step* step) {
  if (step == nullptr) return;
  const uint64_t end_ns = step->is_a_range ? end_range(step->range) : end_time(step->range);
  if (end_ns != 0) count(*step, *opprof_thread, end_ns);
  release(step);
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
    const bool none_has_ended = segment->steps.step_index == step->first_step_index;
    if (close(*step) && none_has_ended && open_steps == 0) restart_steps(step->source);
  }
  release(step);
}

void forget_steps() { restart_steps(StepSource::kNone); }

void add_to_steps(InSteps& sums, const PhaseTimes& phases) {
  const Steps& steps = segment->steps;
  if (const uint64_t step_index = load(steps.step_index); sums.newest_step_index != step_index) {
    if (sums.newest_step_index < load(steps.first_step_index)) sums = {};
    sums = {sums.calls + sums.newest_calls, sums.self_ns + sums.newest_self_ns, 0, 0, step_index};
  }
  sums.newest_calls += 1;
  for (const uint64_t ns : phases.ns) sums.newest_self_ns += ns;
}

}  // namespace opprof
