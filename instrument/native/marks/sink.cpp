#include "marks/sink.h"

#include <algorithm>
#include <utility>

#include "core/op_stack.h"
#include "core/ranges.h"
#include "core/recording.h"
#include "core/segment.h"
#include "core/steps.h"
#include "marks/shapes.h"
#include "marks/tickets.h"
#include "tasks/generators.h"
#include "tasks/tasks.h"

namespace opprof {
namespace {

ThreadState* recording_thread() {
  if (!is_recording()) return nullptr;
  follow_contexts_for_mark();
  return this_thread();
}

bool begin_op_mark(const char* name, size_t length, MarkTicket* ticket) {
  ThreadState* thread = recording_thread();
  if (thread == nullptr) return false;
  const OpKey key = thread->new_op_key();
  const NameId id = intern_name({name, length}, Framework::kUser, Span::kOp);
  if (begin_op(*thread, key, id, OpRole::kMark)) {
    return wrap(OpTicket{thread, key, 0, thread->top().epoch, id, kNoRange}, ticket);
  }
  const uint32_t epoch = load(recording.counting_epoch);
  return wrap(OpTicket{nullptr, key, thread->clock.now(), epoch, id, current_range(*thread)},
              ticket);
}

// Counts the call and its Total. Its Self has been charged to an op that is on the stack.
[[gnu::cold, gnu::noinline]] void end_op_without_frame(const OpTicket& ticket) {
  ThreadState* thread = is_counting(ticket.epoch) ? this_thread() : nullptr;
  if (thread == nullptr) return;
  const uint64_t duration_ns = std::max(thread->clock.now(), ticket.start_ns) - ticket.start_ns;
  add_call({thread->slot, ticket.name, ticket.range}, ticket.epoch, duration_ns, PhaseTimes{});
}

void end_op_mark(const MarkTicket* wrapped) {
  const auto ticket = unwrap<OpTicket>(wrapped);
  if (ticket.owner == nullptr) return end_op_without_frame(ticket);
  if (rarely(is_any_mark_suspended()) && end_if_suspended(*ticket.owner, ticket.key)) return;
  if (ticket.owner == opprof_thread) return end_op(*ticket.owner, ticket.key);
  abandon_op(*ticket.owner, ticket.key);
  if (is_counting(ticket.epoch)) count_loss(Loss::kChangedThread);
}

bool begin_phase_mark(const char* name, size_t length, MarkTicket* ticket) {
  follow_contexts_for_mark();
  ThreadState* thread = opprof_thread;
  const int phase = phase_by_name(name, length);
  if (thread == nullptr || thread->depth == 0 || phase < 0) return false;
  const OpKey op = thread->top().key;
  const auto own_mark = static_cast<uint8_t>(phase + 1);
  return wrap(PhaseTicket{thread, op, own_mark, mark_phase(*thread, op, own_mark)}, ticket);
}

void end_phase_mark(const MarkTicket* wrapped) {
  const auto ticket = unwrap<PhaseTicket>(wrapped);
  if (OpFrame* frame = suspended_frame(*ticket.owner, ticket.op)) {
    frame->marked_phase = ticket.outer_mark;
  } else if (ticket.owner == opprof_thread) {
    mark_phase(*ticket.owner, ticket.op, ticket.outer_mark);
  }
}

bool begin_range_mark(const char* name, size_t length, MarkTicket* ticket) {
  ThreadState* thread = recording_thread();
  return thread != nullptr &&
         wrap(begin_range(*thread, {name, length}, RangeUse::kLabelsOps), ticket);
}

void end_range_mark(const MarkTicket* wrapped) { end_range(unwrap<RangeTicket>(wrapped)); }

void next_step(const char* name, size_t length) {
  if (ThreadState* thread = recording_thread()) {
    end_step(thread->step_until_next);
    thread->step_until_next = begin_marked_step(*thread, {name, length});
  }
}

void cancel_next_step() {
  if (opprof_thread != nullptr) cancel_step(std::exchange(opprof_thread->step_until_next, nullptr));
}

bool begin_step_mark(const char* name, size_t length, MarkTicket* ticket) {
  cancel_next_step();
  ThreadState* thread = recording_thread();
  return thread != nullptr && wrap(begin_marked_step(*thread, {name, length}), ticket);
}

void end_step_mark(const MarkTicket* wrapped) { end_step(unwrap<Step*>(wrapped)); }

template <Span kSpan, auto kBegin>
bool begin_mark(const char* name, size_t length, MarkTicket* ticket) {
  PyObject* generator = running_generator();
  if (!rarely(generator != nullptr) || !watch_generator(generator)) {
    return kBegin(name, length, ticket);
  }
  const bool has_begun = kBegin(name, length, ticket);
  if (has_begun) give_to_generator(generator, kSpan, *ticket);
  return has_begun;
}

template <auto kEnd>
void end_mark(const MarkTicket* ticket) {
  rarely(belongs_to_generator(*ticket)) ? end_generator_mark(*ticket, kEnd) : kEnd(ticket);
}

void* active_segment(size_t* size) {
  keep_tables_mapped();
  *size = sizeof(Segment);
  return owns_segment() ? segment : nullptr;
}

const MarkSink mark_sink = {
    {begin_mark<Span::kOp, begin_op_mark>, end_mark<end_op_mark>},
    {begin_mark<Span::kPhase, begin_phase_mark>, end_mark<end_phase_mark>},
    {begin_mark<Span::kRange, begin_range_mark>, end_mark<end_range_mark>},
    active_segment,
};

const StepSink step_sink = {
    next_step,
    cancel_next_step,
    {begin_step_mark, end_step_mark},
};

const ExtensionSink extension_sink = {sizeof(ExtensionSink), running_task_id, set_shapes_of_mark};

template <typename Sink>
void connect(const Sink& ours, bool connected) {
  if (connected || active_sink<Sink>() == &ours) *switchboard<Sink> = connected ? &ours : nullptr;
}

}  // namespace

void connect_marks(bool connected) {
  connect(mark_sink, connected);
  connect(step_sink, connected);
  connect(extension_sink, connected);
}

int phase_by_name(const char* name, size_t length) {
  const std::string_view text{name, length};
  if (text == "compute") return static_cast<int>(Phase::kCompute);
  if (text == "infershape") return static_cast<int>(Phase::kInfershape);
  if (text == "alloc") return static_cast<int>(Phase::kAlloc);
  if (text == "wait") return static_cast<int>(Phase::kWait);
  if (text == "other") return static_cast<int>(Phase::kOther);
  return -1;
}

}  // namespace opprof
