#include "core/op_stack.h"

#include <algorithm>
#include <numeric>

#include "call_sites/backward.h"
#include "call_sites/sampling.h"
#include "core/open_ops.h"
#include "core/overhead_timer.h"
#include "core/ranges.h"
#include "core/recording.h"
#include "core/segment.h"
#include "core/thread_counts.h"
#include "lifecycle/leases.h"

namespace opprof {
namespace {

constexpr int kPhaseBits = 3;
constexpr uint64_t kPhaseMask = (1 << kPhaseBits) - 1;
constexpr auto kOther = static_cast<uint8_t>(Phase::kOther);

uint8_t current_phase(const OpFrame& frame) {
  return static_cast<uint8_t>(rarely(frame.marked_phase != 0) ? frame.marked_phase - 1u
                                                              : frame.hooked_phases & kPhaseMask);
}

// Charges the time since the last change to the op's current phase, and returns where that time
// ends.
uint64_t charge(ThreadState& thread, OpFrame& frame, uint64_t now_ns) {
  const uint64_t from_ns = thread.charged_until_ns;
  now_ns = std::max(now_ns, from_ns);
  const uint8_t phase = current_phase(frame);
  frame.phases.ns[phase] += now_ns - from_ns;
  if (phase != kOther && is_counting(frame.epoch)) {
    thread.write_event({from_ns, now_ns - from_ns, phase, static_cast<uint16_t>(Span::kPhase),
                        static_cast<uint16_t>(thread.depth)});
  }
  return thread.charged_until_ns = now_ns;
}

// Enters the phase that has this bit, or leaves the innermost one if it is 0.
void change_phase(OpFrame& frame, uint32_t entered) {
  const uint64_t stack = frame.hooked_phases;
  const bool is_full = stack >> (64 - kPhaseBits) != 0;
  if (rarely(is_full) && (entered != 0 || frame.phases_too_deep != 0)) {
    entered != 0 ? ++frame.phases_too_deep : --frame.phases_too_deep;
    return;
  }
  const auto phase = static_cast<uint64_t>(__builtin_ctz(entered | 1u << kPhaseCount));
  const uint64_t enters = -uint64_t{entered != 0};  // a mask, as a branch would be mispredicted
  frame.hooked_phases = ((stack << kPhaseBits | phase) & enters) | (stack >> kPhaseBits & ~enters);
  frame.phases.seen |= entered;
}

void apply_phase_log(ThreadState& thread) {
  PhaseLog& log = thread.hooks;
  const size_t changes = log.changes;
  if (changes == 0) return;
  OpFrame& frame = thread.top();
  for (size_t index = 0; index < changes; ++index) {
    charge(thread, frame, thread.clock.at(log.ticks[index]));
    change_phase(frame, log.entered[index]);
  }
  log.changes = 0;
}

// The clock is read last, so that applying the log is not charged to the op or phase that begins.
void charge_before_beginning(ThreadState& thread) {
  catch_up_on_phases(thread);
  charge(thread, thread.top(), thread.clock.now());
}

// Arms every phase but the running one, whose hook would only cost two clock reads.
void arm_phases(ThreadState& thread, const OpFrame& frame) {
  const bool is_marked = rarely(frame.marked_phase != 0);
  const unsigned others = OPPROF_ALL_PHASE_BITS ^ 1u << (frame.hooked_phases & kPhaseMask);
  thread.hooks.armed_phases = static_cast<uint8_t>(is_marked ? 0 : others);
}

void follow_top_frame(ThreadState& thread) {
  PhaseLog& hooks = thread.hooks;
  thread.has_only_our_callbacks = false;
  if (thread.depth == 0) {
    thread.inside_operator = false;
    hooks.armed_phases = hooks.max_changes = 0;
    hooks.are_ops_armed = true;
    return;
  }
  const OpFrame& frame = thread.top();
  thread.inside_operator =
      !recording.nested && (frame.role == OpRole::kOperator || frame.hidden_operator != 0);
  arm_phases(thread, frame);
  hooks.are_ops_armed = !thread.inside_operator & (thread.depth < kMaxDepth);
  const bool may_log = (frame.marked_phase == 0) & thread.clock.uses_counter();
  hooks.max_changes = may_log ? PhaseLog::kCapacity : 0;
}

bool hides_operators(ThreadState& thread) {
  const OpRole role = thread.top().role;
  return role == OpRole::kMark || (role == OpRole::kBackwardNode && !is_node_in_python(thread));
}

OpFrame* find_frame(ThreadState& thread, OpKey key) {
  for (uint32_t depth = load(thread.depth); depth > 0; --depth) {
    if (load(thread.frames[depth - 1].key) == key) return &thread.frames[depth - 1];
  }
  return nullptr;
}

[[gnu::cold, gnu::noinline]] void note_first_op(ThreadState& thread, const OpFrame& frame) {
  thread.record->hook_ns = thread.hook_calls = 0;
  thread.previous_end_ns = UINT64_MAX;
  read_thread_count(thread, frame.name);
  publish(thread.record->first_op_ns, frame.start_ns);
}

void add_to_totals(ThreadState& thread, const OpFrame& frame, uint64_t end_ns) {
  const uint64_t duration_ns = end_ns - frame.start_ns;
  if (rarely(thread.record->first_op_ns == 0)) note_first_op(thread, frame);
  add_call({thread.slot, frame.name, frame.range}, frame.epoch, duration_ns, frame.phases);
  const uint64_t previous_end_ns = &frame == thread.frames ? thread.previous_end_ns : UINT64_MAX;
  sample_call(thread, frame, duration_ns,
              frame.start_ns - std::min(frame.start_ns, previous_end_ns));
}

void write_event(ThreadState& thread, const OpFrame& frame, uint64_t end_ns) {
  thread.write_event({frame.resumed_ns, end_ns - frame.resumed_ns, frame.name,
                      static_cast<uint16_t>(Span::kOp),
                      static_cast<uint16_t>(&frame - thread.frames)});
}

void record(ThreadState& thread, const OpFrame& frame, uint64_t end_ns) {
  if (rarely(!is_counting(frame.epoch))) return discard_call(frame);
  add_to_totals(thread, frame, end_ns);
  write_event(thread, frame, end_ns);
}

// The clock may have been set back while the op was suspended, and Self must not exceed Total.
uint64_t earliest_end_ns(const OpFrame& frame) {
  return std::accumulate(frame.phases.ns, frame.phases.ns + kPhaseCount, frame.start_ns);
}

[[gnu::cold, gnu::noinline]] void remove_frame_below_top(ThreadState& thread, OpFrame* frame) {
  if (is_counting(frame->epoch) && load(frame[1].key) != kAbandoned) count_loss(Loss::kInterleaved);
  std::copy(frame + 1, thread.frames + thread.depth, frame);
  shift_open_ops(thread, static_cast<size_t>(frame - thread.frames));
}

[[gnu::cold, gnu::noinline]] void drop_abandoned_ops(ThreadState& thread) {
  while (thread.depth > 0 && load(thread.top().key) == kAbandoned) {
    charge_before_beginning(thread);
    --thread.depth;
    withdraw_open_op(thread);
    follow_top_frame(thread);
  }
}

}  // namespace

[[gnu::noinline, gnu::flatten]] void apply_phase_log_out_of_line(ThreadState& thread) {
  apply_phase_log(thread);
}

uint64_t checked_now(ThreadState& thread) {
  catch_up_on_phases(thread);
  const uint64_t now_ns = thread.clock.now();
  if (!thread.clock.is_stale(now_ns)) return now_ns;
  check_viewers(now_ns);
  // This frame is that of the op that is beginning, or of the one that ended last.
  if (thread.depth < kMaxDepth) read_thread_count(thread, thread.frames[thread.depth].name);
  thread.clock.correct(thread.depth == 0);
  return thread.clock.now();
}

bool begin_op(ThreadState& thread, OpKey key, NameId name, OpRole role) {
  const OverheadTimer timer(thread);
  if (rarely(thread.depth > 0) && load(thread.top().key) == kAbandoned) drop_abandoned_ops(thread);
  if (role == OpRole::kOperator && rarely(thread.depth > 0) && !recording.nested &&
      hides_operators(thread)) {
    catch_up_on_phases(thread);
    thread.top().hidden_operator = key;
    follow_top_frame(thread);
    return false;
  }
  if (rarely(thread.depth == kMaxDepth)) {
    count_loss(Loss::kTooDeep);
    return false;
  }

  OpFrame& frame = thread.frames[thread.depth];
  frame.key = key;
  frame.hidden_operator = 0;
  frame.hooked_phases = kOther;
  frame.phases_too_deep = 0;
  frame.phases = {{}, 1u << kOther, 0};
  frame.name = name;
  frame.range = current_range(thread);
  frame.marked_phase = 0;
  frame.role = role;
  std::fill_n(frame.breakdowns, kBreakdownCount, kNoBreakdown);
  frame.start_odds = 0;
  frame.known_layer = kNoBreakdown;
  if (role == OpRole::kMark) choose_mark(thread, frame);
  if (role == OpRole::kBackwardNode) prepare_node(thread);
  const BreakdownId line = line_if_it_may_last(thread, name);

  // The clock is read last, so that the work above is no part of the op's time.
  uint64_t now_ns = checked_now(thread);
  if (rarely(thread.depth > 0)) {
    now_ns = charge(thread, thread.top(), now_ns);
  } else {
    thread.previous_end_ns = thread.charged_until_ns;
  }
  frame.start_ns = frame.resumed_ns = thread.charged_until_ns = now_ns;
  frame.epoch = load(recording.counting_epoch);
  if (frame.epoch == 0) frame.epoch = epoch_after_warmup(now_ns);
  publish_open_op(thread, frame, line);
  publish(thread.depth, thread.depth + 1);
  follow_top_frame(thread);
  return true;
}

void restart_op(ThreadState& thread) {
  const uint64_t now_ns = thread.depth > 1
                              ? charge(thread, thread.frames[thread.depth - 2], thread.clock.now())
                              : std::max(thread.clock.now(), thread.charged_until_ns);
  // The time that is left out must not count as the program's time before the op either.
  if (thread.depth == 1) thread.previous_end_ns += now_ns - thread.top().start_ns;
  thread.top().start_ns = thread.top().resumed_ns = thread.charged_until_ns = now_ns;
}

void end_op(ThreadState& thread, OpKey key) {
  // Trampolines do not time their own logging, so a weight covers it. The weight is fitted to
  // scripts/bench.
  const OverheadTimer timer(thread, thread.hooks.changes != 0 ? 3 : 1);
  // A program can end its marks out of order, so this need not be the top frame.
  OpFrame* const stack_end = thread.frames + thread.depth;
  for (OpFrame* frame = stack_end; frame-- != thread.frames;) {
    if (rarely(frame->hidden_operator == key)) {
      catch_up_on_phases(thread);
      frame->hidden_operator = 0;
    } else if (!rarely(load(frame->key) != key)) {
      const uint64_t now_ns = thread.clock.now();
      apply_phase_log(thread);
      record(thread, *frame, charge(thread, thread.top(), now_ns));
      if (rarely(frame + 1 != stack_end)) remove_frame_below_top(thread, frame);
      --thread.depth;
      withdraw_open_op(thread);
    } else {
      continue;
    }
    return follow_top_frame(thread);
  }
}

OpFrame suspend_op(ThreadState& thread, uint64_t now_ns) {
  OpFrame& frame = thread.top();
  now_ns = charge(thread, frame, now_ns);
  if (is_counting(frame.epoch) && frame.key != kAbandoned) write_event(thread, frame, now_ns);
  publish(thread.depth, thread.depth - 1);
  withdraw_open_op(thread);
  follow_top_frame(thread);
  return frame;
}

bool resume_op(ThreadState& thread, const OpFrame& suspended, uint64_t now_ns) {
  if (thread.depth == kMaxDepth) return false;
  now_ns = thread.depth > 0 ? charge(thread, thread.top(), now_ns) : now_ns;
  if (suspended.role == OpRole::kBackwardNode) thread.backward.nodes[thread.depth] = {};
  OpFrame& frame = thread.frames[thread.depth] = suspended;
  frame.resumed_ns = thread.charged_until_ns = std::max(now_ns, earliest_end_ns(frame));
  publish_open_op(thread, frame, breakdown_of(frame, Breakdown::kSite));
  publish(thread.depth, thread.depth + 1);
  follow_top_frame(thread);
  return true;
}

void end_suspended_op(const OpFrame& frame) {
  if (ThreadState* thread = is_counting(frame.epoch) ? this_thread() : nullptr) {
    add_to_totals(*thread, frame, std::max(checked_now(*thread), earliest_end_ns(frame)));
  }
}

OpFrame hand_over_op(ThreadState& thread) {
  catch_up_on_phases(thread);
  OpFrame& frame = thread.top();
  const uint64_t now_ns = std::max(thread.clock.now(), thread.charged_until_ns);
  frame.phases.ns[current_phase(frame)] += now_ns - thread.charged_until_ns;
  thread.charged_until_ns = now_ns;
  publish(thread.depth, thread.depth - 1);
  withdraw_open_op(thread);
  follow_top_frame(thread);
  return frame;
}

void end_handed_over_op(OpFrame frame, uint64_t handed_over_ns) {
  ThreadState* thread = is_counting(frame.epoch) ? this_thread() : nullptr;
  if (thread == nullptr) return;
  const uint64_t end_ns = std::max(checked_now(*thread), handed_over_ns);
  const uint64_t duration_ns = end_ns - frame.start_ns;
  const auto depth = static_cast<uint16_t>(thread->depth);
  if (const uint8_t phase = current_phase(frame); phase != kOther) {
    frame.phases.ns[phase] += end_ns - handed_over_ns;
    thread->write_event({frame.start_ns, duration_ns, phase, static_cast<uint16_t>(Span::kPhase),
                         static_cast<uint16_t>(depth + 1)});
  }
  add_to_totals(*thread, frame, end_ns);
  thread->write_event(
      {frame.start_ns, duration_ns, frame.name, static_cast<uint16_t>(Span::kOp), depth});
}

void abandon_op(ThreadState& owner, OpKey key) {
  OpFrame* frame = find_frame(owner, key);
  if (frame != nullptr && replace(frame->key, key, kAbandoned)) {
    publish(open_op_entries(owner)[frame - owner.frames], 0);
  }
}

uint8_t mark_phase(ThreadState& thread, OpKey key, uint8_t marked_phase) {
  OpFrame* frame = find_frame(thread, key);
  if (frame == nullptr) return 0;
  charge_before_beginning(thread);
  const uint8_t previous = frame->marked_phase;
  frame->marked_phase = marked_phase;
  frame->phases.seen |= 1u << current_phase(*frame);
  follow_top_frame(thread);
  return previous;
}

void enter_phase(ThreadState& thread, Phase phase) {
  const OverheadTimer timer(thread);
  charge_before_beginning(thread);
  change_phase(thread.top(), 1u << static_cast<uint8_t>(phase));
  arm_phases(thread, thread.top());
}

bool is_in_hooked_phase(ThreadState& thread, Phase phase) {
  catch_up_on_phases(thread);
  if (thread.depth == 0) return false;
  const OpFrame& frame = thread.top();
  return (frame.hooked_phases & kPhaseMask) == uint64_t(phase) || frame.phases_too_deep != 0;
}

void leave_phase(ThreadState& thread) {
  const OverheadTimer timer(thread);
  if (rarely(thread.depth == 0)) return;  // the function forked, or switched stacks
  const uint64_t now_ns = thread.clock.now();
  catch_up_on_phases(thread);
  charge(thread, thread.top(), now_ns);
  change_phase(thread.top(), 0);
  arm_phases(thread, thread.top());
}

}  // namespace opprof
