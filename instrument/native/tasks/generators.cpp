#include "tasks/generators.h"

#include <cstdlib>

#include "core/op_stack.h"
#include "core/recording.h"
#include "core/segment.h"
#include "marks/tickets.h"
#include "tasks/tasks.h"

namespace opprof {
namespace {

TableKey key_of(PyObject* generator) { return {reinterpret_cast<uintptr_t>(generator)}; }

void add(GeneratorMark* mark, PyObject* generator) {
  mark->key = key_of(generator);
  if (generator != nullptr) generator_marks.add(mark);
}

// Takes a generator's marks out of the table, the innermost first, and returns the outermost.
template <typename Function>
GeneratorMark* take_marks(PyObject* generator, Function on_each) {
  GeneratorMark* outermost = nullptr;
  while (GeneratorMark* mark = generator_marks.take(key_of(generator))) {
    on_each(*mark);
    mark->inner = std::exchange(outermost, mark);
  }
  return outermost;
}

GeneratorMark* take_marks(PyObject* generator) {
  return take_marks(generator, [](GeneratorMark&) {});
}

void report_missed_yield(GeneratorMark& mark) {
  if (is_counting(mark.epoch) && !std::exchange(mark.is_reported, true)) {
    count_loss(Loss::kMissedYield);
  }
}

// Returns false for an op that is not the innermost, since only that can leave the stack.
bool suspend(ThreadState& thread, GeneratorMark& mark) {
  if (mark.span == Span::kRange) {
    auto ticket = unwrap<RangeTicket>(&mark.ticket);
    suspend_range(thread, ticket);
    wrap(ticket, &mark.ticket);
  } else if (mark.span == Span::kPhase) {
    const auto ticket = unwrap<PhaseTicket>(&mark.ticket);
    if (ticket.owner == &thread) mark_phase(thread, ticket.op, ticket.outer_mark);
  } else {
    const auto ticket = unwrap<OpTicket>(&mark.ticket);
    if (ticket.owner != &thread || thread.depth == 0 || thread.top().key != ticket.key) {
      return false;
    }
    mark.frame = suspend_op(thread, checked_now(thread));
  }
  return true;
}

bool resume(ThreadState& thread, GeneratorMark& mark) {
  if (mark.span == Span::kRange) {
    auto ticket = unwrap<RangeTicket>(&mark.ticket);
    resume_range(thread, ticket, checked_now(thread));
    return wrap(ticket, &mark.ticket);
  }
  if (mark.span == Span::kPhase) {
    if (thread.depth == 0) return false;
    const uint8_t own_mark = unwrap<PhaseTicket>(&mark.ticket).own_mark;
    const OpKey op = thread.top().key;
    return wrap(PhaseTicket{&thread, op, own_mark, mark_phase(thread, op, own_mark)}, &mark.ticket);
  }
  // Keys are unique only within a thread, and this may be another than the last.
  auto ticket = unwrap<OpTicket>(&mark.ticket);
  ticket.owner = &thread;
  ticket.key = mark.frame.key = thread.new_op_key();
  return resume_op(thread, mark.frame, checked_now(thread)) && wrap(ticket, &mark.ticket);
}

// Beyond a coroutine, a plain generator is one that runs the event loop, and not the caller.
PyObject* generator_around(PyObject* inner) {
  RunningFrames frames;
  bool is_beyond_coroutine = false;
  while (PyObject* outer = frames.next()) {
    if (outer == inner) continue;
    if (Py_TYPE(outer) == &PyAsyncGen_Type) return outer;
    if (Py_TYPE(outer) == &PyGen_Type) return is_beyond_coroutine ? nullptr : outer;
    is_beyond_coroutine = true;
  }
  return nullptr;
}

}  // namespace

void give_to_generator(PyObject* generator, Span span, MarkTicket& ticket) {
  // An op that found no room on the stack hides nothing.
  if (span == Span::kOp && unwrap<OpTicket>(&ticket).owner == nullptr) return;
  auto* mark = static_cast<GeneratorMark*>(malloc(sizeof(GeneratorMark)));
  if (mark == nullptr) return;
  *mark = {{}, nullptr, nullptr, ticket, load(recording.epoch), span, false, false, {}};
  add(mark, generator);
  ticket = {{kGeneratorTicketTag, reinterpret_cast<uintptr_t>(mark)}};
}

void end_generator_mark(const MarkTicket& ticket, void (*end)(const MarkTicket*)) {
  auto* mark = reinterpret_cast<GeneratorMark*>(ticket.words[1]);
  if (mark->key.first != 0) generator_marks.remove(mark);
  if (!mark->is_suspended || mark->span == Span::kRange) {
    end(&mark->ticket);
  } else if (mark->span == Span::kOp) {
    end_suspended_op(mark->frame);
  }
  free(mark);
}

void resume_generator_marks(PyObject* generator, bool was_at_yield) {
  follow_contexts_for_mark();
  for (GeneratorMark* mark = take_marks(generator); mark != nullptr; mark = mark->inner) {
    add(mark, generator);
    if (!mark->is_suspended) {
      if (was_at_yield) report_missed_yield(*mark);
    } else if (is_recording() && mark->epoch == load(recording.epoch)) {
      if (ThreadState* thread = this_thread()) mark->is_suspended = !resume(*thread, *mark);
    }
  }
}

void suspend_generator_marks(PyObject* generator) {
  const auto suspend_one = [](GeneratorMark& mark) {
    if (mark.is_suspended) return;
    mark.is_suspended = opprof_thread != nullptr && suspend(*opprof_thread, mark);
    if (!mark.is_suspended) report_missed_yield(mark);
  };
  GeneratorMark* mark = take_marks(generator, suspend_one);
  for (; mark != nullptr; mark = mark->inner) add(mark, generator);
}

void pass_marks_to_caller(PyObject* generator) {
  PyObject* outer = generator_around(generator);
  if (outer != nullptr && !watch_generator(outer)) outer = nullptr;
  for (GeneratorMark* mark = take_marks(generator); mark != nullptr; mark = mark->inner) {
    add(mark, outer);
  }
}

}  // namespace opprof
