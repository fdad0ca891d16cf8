// A mark that begins while a generator runs applies only while that generator runs. It is taken off
// the thread at each `yield`, and begins anew in whichever task or thread resumes the generator. In
// between it is an ordinary mark, so an `await` needs nothing special.
//
// generator_hooks.cpp reports the yields and resumptions. Everything here needs the GIL.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/key_table.h"
#include "base/memory_access.h"
#include "core/threads.h"
#include "marks/sink.h"

// Public, but not in the stable ABI.
extern "C" {
PyAPI_DATA(PyTypeObject) PyGen_Type;
PyAPI_DATA(PyTypeObject) PyAsyncGen_Type;
}

namespace opprof {

// Each running generator or coroutine links its exception state into a list in the thread state.
// Reading that list is far cheaper than asking for a frame. These are its byte offsets.
struct GeneratorLayout {
  uintptr_t list_in_thread_state;  // 0 while generators are not followed
  uintptr_t item_in_generator;
  uintptr_t previous_in_item;
};

inline GeneratorLayout generator_layout{};

class RunningFrames {
 public:
  RunningFrames()
      : item_(read_at<uintptr_t>(reinterpret_cast<uintptr_t>(PyThreadState_Get()) +
                                 generator_layout.list_in_thread_state)) {}

  // Returns the next one outwards, or null. Cython's have another layout, so of the result only
  // the type may be read, and only to compare it.
  PyObject* next() {
    const auto previous = read_at<uintptr_t>(item_ + generator_layout.previous_in_item);
    if (previous == 0) return nullptr;
    const uintptr_t item = std::exchange(item_, previous);
    return reinterpret_cast<PyObject*>(item - generator_layout.item_in_generator);
  }

 private:
  uintptr_t item_;
};

inline bool is_generator(PyObject* object) {
  return Py_TYPE(object) == &PyGen_Type || Py_TYPE(object) == &PyAsyncGen_Type;
}

// Returns the innermost running generator, or null if there is none or a coroutine runs within it.
inline PyObject* running_generator() {
  if (generator_layout.list_in_thread_state == 0) return nullptr;
  PyObject* innermost = RunningFrames().next();
  return innermost != nullptr && is_generator(innermost) ? innermost : nullptr;
}

struct GeneratorMark {
  TableKey key;  // its generator, or 0 once it has none
  GeneratorMark* next_in_bucket;
  GeneratorMark* inner;  // used only during a yield or a resumption
  MarkTicket ticket;
  uint32_t epoch;  // the recording in which its name is valid
  Span span;
  bool is_suspended;
  bool is_reported;  // a missed yield is counted once for each mark
  OpFrame frame;     // of a suspended op
};

inline KeyTable<GeneratorMark> generator_marks;

// Makes sure that the generator's yields are reported. Returns false if they cannot be.
[[gnu::noinline]] bool watch_generator(PyObject* generator);

// Takes over a mark that has just begun, and replaces its ticket.
[[gnu::noinline]] void give_to_generator(PyObject* generator, Span span, MarkTicket& ticket);

// Every other ticket begins with a pointer.
constexpr uint64_t kGeneratorTicketTag = 1;
inline bool belongs_to_generator(const MarkTicket& ticket) {
  return ticket.words[0] == kGeneratorTicketTag;
}

[[gnu::noinline]] void end_generator_mark(const MarkTicket& ticket, void (*end)(const MarkTicket*));

// `was_at_yield` is false where the generator may be continuing after an `await`.
void resume_generator_marks(PyObject* generator, bool was_at_yield);
void suspend_generator_marks(PyObject* generator);

// Leaves the marks on, and hands them to the generator around this one, if there is one.
void pass_marks_to_caller(PyObject* generator);

}  // namespace opprof
