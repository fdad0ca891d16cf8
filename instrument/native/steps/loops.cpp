#include "steps/loops.h"

#include <utility>

#include "core/steps.h"

namespace opprof {
namespace {

constexpr auto kForward = static_cast<size_t>(StepPart::kForward);
constexpr auto kBackward = static_cast<size_t>(StepPart::kBackward);

bool is_training() {
  return step_source() == StepSource::kBackward || step_source() == StepSource::kTraining;
}

// Makes the ops from now on count towards the open iteration.
void hold(Loop& loop) {
  if (loop.held_series == 0) loop.held_series = open_step(step_source(), loop.pass_start);
}

void begin_pass(Loop& loop, const Moment& start) {
  loop.pass_start = start;
  loop.has_run_forward = loop.has_run_training_mode = false;
  loop.evaluated_model = nullptr;
  if (is_training()) hold(loop);
}

void begin_iteration(Loop& loop, const Moment& start) {
  loop.start = start;
  loop.has_started = loop.is_whole = true;
  loop.has_fetched = false;
  loop.first_model = loop.last_model = loop.first_optimizer = nullptr;
  begin_pass(loop, start);
}

// Leaves out all that has happened since the last step.
void start_again(ThreadState& thread) {
  Loop& loop = thread.steps.loop;
  if (loop.held_series != 0) {
    discard_step(std::exchange(loop.held_series, 0));
    drop_calls_of_open_step(thread.slot);
  }
  loop.is_first_round = false;
  begin_iteration(loop, thread.steps.sums);
}

void start_if_new(ThreadState& thread) {
  Loop& loop = thread.steps.loop;
  if (loop.has_started) return;
  const bool is_first = loop.start.ns == 0;
  start_again(thread);
  // Counting is delayed only after an attach, which may have come in the middle of an iteration.
  loop.is_whole = !is_first || load(segment->header.ready_ns) == 0;
}

void count(ThreadState& thread, StepSource source, Moment start, const Moment& end) {
  Loop& loop = thread.steps.loop;
  if (source < step_source()) return;
  loop.forward_ns_at_last_step = end.part_ns[kForward];
  const uint64_t series = std::exchange(loop.held_series, 0);
  if (!loop.is_whole) start.epoch = 0;
  if (source == step_source() && series == load(segment->steps.sums.first_step_index) &&
      start.epoch != 0) {
    return close_step(series, thread, start, end);
  }
  discard_step(series);
  count_late_step(source, thread, start, end);
}

void end_training_step(ThreadState& thread, const Moment& end) {
  Loop& loop = thread.steps.loop;
  count(thread, StepSource::kTraining, loop.start, end);
  loop.had_evaluated = std::exchange(loop.has_evaluated, false);
  begin_iteration(loop, end);
}

// A few iterations, as for calibration or a check, must not hide a model that then runs for long.
// This happens once in a recording, so that a program that alternates keeps its steps.
void give_way_to_model_calls(ThreadState& thread) {
  constexpr uint64_t kLeastNs = 1'000'000'000, kTimesLonger = 20;
  static uint32_t last_epoch = 0;
  const StepState& state = thread.steps;
  const uint64_t forward_ns = state.sums.part_ns[kForward] - state.loop.forward_ns_at_last_step;
  if (forward_ns < kLeastNs || last_epoch == state.epoch) return;
  const StepSums& sums = segment->steps.sums;
  const uint64_t in_steps_ns = load(sums.others.whole.total_ns) + load(sums.decode.whole.total_ns);
  if (in_steps_ns == 0 || forward_ns / kTimesLonger < in_steps_ns) return;
  last_epoch = state.epoch;
  restart_steps(StepSource::kModel);
  start_again(thread);
}

// Evaluation that happens in every iteration, as when an agent chooses its action, is part of the
// loop. Any other is validation.
void note_evaluation(ThreadState& thread) {
  Loop& loop = thread.steps.loop;
  loop.has_evaluated = true;
  if (!loop.had_evaluated) start_again(thread);
}

// Calls of a model in evaluation mode are known for evaluation once it trains again.
void leave_out_validation(ThreadState& thread, const void* model, bool is_in_training_mode) {
  Loop& loop = thread.steps.loop;
  if (!is_in_training_mode) {
    if (!loop.has_run_training_mode) loop.evaluated_model = model;
  } else if (model == loop.evaluated_model) {
    note_evaluation(thread);
  }
}

// Whether the backward pass that has just ended belongs to the same forward pass as the last one.
// A compiled function calls no layer, so a new batch or the time before it shows a new pass too.
bool is_second_loss(const Loop& loop, const Moment& now) {
  if (loop.has_run_forward || !loop.has_ever_run_forward || loop.has_fetched) return false;
  const uint64_t backward_ns = now.part_ns[kBackward] - loop.pass_start.part_ns[kBackward];
  return now.ns - loop.pass_start.ns - backward_ns < backward_ns / 4;
}

void note_update_end(ThreadState& thread, const void* optimizer) {
  Loop& loop = thread.steps.loop;
  const Moment& now = thread.steps.sums;
  // In a static graph, an optimizer only adds its ops to the graph.
  if (!loop.has_ever_run_backward || step_source() == StepSource::kMark) return;

  // With several optimizers, the last of the first round ends each iteration. Until that one is
  // known, each new optimizer extends the first step.
  const StepSums& sums = segment->steps.sums;
  const bool is_first = loop.closing_optimizer == nullptr || step_source() != StepSource::kTraining;
  const bool extends_first = loop.is_first_round && optimizer != loop.last_optimizer &&
                             optimizer != loop.closing_optimizer &&
                             load(sums.step_index) <= load(sums.first_step_index) + 1;
  if (is_first) {
    loop.last_optimizer = optimizer;
    loop.last_update = loop.start;
    if (!loop.is_whole) loop.last_update.epoch = 0;
  } else if (extends_first) {
    restart_steps(StepSource::kTraining);
    loop.start = loop.last_update;
  }
  loop.is_first_round = is_first || extends_first;
  if (loop.is_first_round) loop.closing_optimizer = optimizer;

  // An optimizer that updates twice shows that an iteration has ended without the closing one.
  if (optimizer != loop.closing_optimizer && optimizer == loop.first_optimizer) {
    loop.closing_optimizer = loop.last_optimizer;
    end_training_step(thread, loop.last_update);
  }
  if (optimizer == loop.closing_optimizer) return end_training_step(thread, now);
  if (loop.first_optimizer == nullptr) loop.first_optimizer = optimizer;
  loop.last_optimizer = optimizer;
  loop.last_update = now;
}

}  // namespace

// An epoch may begin between the batches that one update accumulates.
void note_epoch_start(ThreadState& thread) {
  const Loop& loop = thread.steps.loop;
  const bool awaits_update = loop.has_started && loop.pass_start.ns != loop.start.ns;
  if (!awaits_update || step_source() != StepSource::kTraining) start_again(thread);
}

// What follows an epoch belongs to no step, unless gradients are waiting for their update.
void note_epoch_end(ThreadState& thread) {
  Loop& loop = thread.steps.loop;
  if (loop.pass_start.ns == loop.start.ns) loop.has_started = false;
}

void note_fetch(ThreadState& thread) {
  Loop& loop = thread.steps.loop;
  const Moment& now = thread.steps.sums;
  start_if_new(thread);
  loop.is_first_round = false;
  if (loop.has_fetched && loop.has_run_forward) {
    if (!is_training()) {
      count(thread, StepSource::kBatch, loop.start, now);
      begin_iteration(loop, now);
    } else if (!loop.has_run_training_mode) {
      start_again(thread);
    }
  } else if (is_training() && loop.evaluated_model != nullptr && !loop.has_run_training_mode) {
    // A loader that reads ahead has ended before the last batch of the validation runs.
    note_evaluation(thread);
  }
  // Once the loop has gone back to its loader, the calls in evaluation mode have been dealt with.
  loop.evaluated_model = nullptr;
  loop.has_fetched = true;
  if (step_source() == StepSource::kBatch) hold(loop);
}

bool needs_model_mode() { return is_training(); }

void note_forward(ThreadState& thread, const void* model, bool is_in_training_mode) {
  Loop& loop = thread.steps.loop;
  if (step_source() == StepSource::kMark) return;
  start_if_new(thread);
  if (model != nullptr) {
    if (step_source() > StepSource::kModel) give_way_to_model_calls(thread);
    if (is_training()) {
      leave_out_validation(thread, model, is_in_training_mode);
    } else if (!loop.has_fetched && (model == loop.first_model || model == loop.last_model)) {
      start_again(thread);  // the earlier calls led to no backward pass, so they were inference
    }
    if (loop.first_model == nullptr) loop.first_model = model;
    loop.last_model = model;
    loop.has_run_training_mode |= is_in_training_mode;
  }
  loop.has_run_forward = loop.has_ever_run_forward = true;
}

void note_backward_end(ThreadState& thread) {
  Loop& loop = thread.steps.loop;
  loop.has_ever_run_backward = true;
  if (!loop.has_started) {
    start_again(thread);
    loop.is_whole = false;
  } else if (is_second_loss(loop, thread.steps.sums)) {
    return;
  }
  count(thread, StepSource::kBackward, loop.pass_start, thread.steps.sums);
  begin_pass(loop, thread.steps.sums);
  loop.has_fetched = false;
  if (step_source() != StepSource::kBackward || loop.is_whole) return;
  // With no optimizer every later pass is whole, though the iteration that began unseen is not.
  loop.start.epoch = 0;
  loop.is_whole = true;
}

PartTicket begin_optimizer_call(ThreadState& thread) {
  const PartTicket ticket = enter_part(thread, StepPart::kOptimizer);
  if (ticket.is_entered()) start_if_new(thread);
  return ticket;
}

void end_optimizer_call(const PartTicket& ticket, const void* updated) {
  if (leave_part(ticket) && updated != nullptr) note_update_end(*ticket.thread, updated);
}

}  // namespace opprof
