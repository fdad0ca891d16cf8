// Reports the yields and resumptions of generators to generators.h.
//
// Up to Python 3.11 every resumption goes through a slot or a method of the generator's type, so
// those are hooked. Later versions resume generators inside the interpreter's loop, but have
// sys.monitoring, which features/generators.py switches on for the code of those that have marks.

#include "base/owned_object.h"
#include "lifecycle/shield.h"
#include "module_parts.h"
#include "tasks/context_managers.h"
#include "tasks/generators.h"
#include "tasks/slot_patch.h"
#include "tasks/tasks.h"

// The types of what asend() and athrow() return. They are needed only up to 3.11.
extern "C" {
[[gnu::weak]] extern PyTypeObject _PyAsyncGenASend_Type, _PyAsyncGenAThrow_Type;
}

namespace opprof {
namespace {

// The function of features/generators.py that monitors a code object, or None up to 3.11.
PyObject* monitor_code;

// A cache of the code objects that are monitored, which the Python side keeps alive.
constexpr int kMonitoredBits = 8;
PyObject* monitored[1 << kMonitoredBits];

bool start_monitoring(PyObject* code) {
  const SavedException exception;
  const OwnedObject arguments{PyTuple_Pack(1, code)};
  return arguments != nullptr && OwnedObject{call_shielded(monitor_code, arguments)} == Py_True;
}

bool has_marks(PyObject* generator) {
  return generator != nullptr && follows_tasks() && generator_layout.list_in_thread_state != 0 &&
         generator_marks.find({reinterpret_cast<uintptr_t>(generator)}) != nullptr;
}

[[gnu::noinline]] void on_resume(PyObject* generator, bool was_at_yield) {
  if (has_marks(generator)) resume_generator_marks(generator, was_at_yield);
}

[[gnu::noinline]] void on_stop(PyObject* generator, bool has_yielded) {
  if (!has_marks(generator)) return;
  if (has_yielded && !yields_to_with_block(monitor_code == Py_None))
    return suspend_generator_marks(generator);
  pass_marks_to_caller(generator);
}

// Returns a new reference to the generator in this one's `yield from`, or null.
PyObject* delegate_of(PyObject* generator) {
  static PyObject* const name = PyUnicode_InternFromString("gi_yieldfrom");
  PyObject* delegate = name != nullptr ? PyObject_GetAttr(generator, name) : nullptr;
  if (delegate != nullptr && Py_TYPE(delegate) != &PyGen_Type) Py_CLEAR(delegate);
  return delegate;
}

// throw() and close() reach such generators without passing their hooks.
[[gnu::noinline]] void resume_with_delegates(PyObject* generator) {
  on_resume(generator, true);
  PyObject* delegate = delegate_of(generator);
  if (delegate != nullptr) resume_with_delegates(delegate);
  Py_XDECREF(delegate);
}

[[gnu::noinline]] void suspend_delegates(PyObject* generator) {
  if (PyObject* delegate = delegate_of(generator)) {
    suspend_delegates(delegate);
    on_stop(delegate, true);
    Py_DECREF(delegate);
  }
}

bool are_any_marks_open() { return rarely(!generator_marks.is_empty()); }

enum Hooked { kNext, kNextMethod, kSend, kThrow, kClose, kFinalize, kSendSlot, kHookedCount };
enum Owner { kGenerator, kAsyncSend, kAsyncThrow, kOwnerCount };

Patch patches[kOwnerCount][kHookedCount];

// `rest` is the arguments after the generator, as words.
template <Hooked kWhich, typename... Words>
PyObject* run_generator(PyObject* generator, Words... rest) {
  constexpr bool kRaises = kWhich == kThrow || kWhich == kClose;
  if (are_any_marks_open()) kRaises ? resume_with_delegates(generator) : on_resume(generator, true);
  PyObject* result = patches[kGenerator][kWhich].call_original(generator, rest...);
  if (kWhich == kThrow && result != nullptr && are_any_marks_open()) suspend_delegates(generator);
  if (are_any_marks_open()) on_stop(generator, kWhich != kClose && result != nullptr);
  return result;
}

// A generator that is dropped before its end runs its `finally` blocks here.
void finalize_generator(PyObject* generator) {
  if (are_any_marks_open()) resume_with_delegates(generator);
  patches[kGenerator][kFinalize].call_original<void>(generator);
  if (are_any_marks_open()) on_stop(generator, false);
}

PySendResult send_to_generator(PyObject* generator, PyObject* value, PyObject** result) {
  if (are_any_marks_open()) on_resume(generator, true);
  const auto outcome =
      patches[kGenerator][kSendSlot].call_original<PySendResult>(generator, value, result);
  if (are_any_marks_open()) on_stop(generator, outcome == PYGEN_NEXT);
  return outcome;
}

// The awaitable returns a value at an `await`, and raises StopIteration at a `yield`.
template <Owner kOwner, Hooked kWhich, typename... Words>
PyObject* run_async_generator(PyObject* awaitable, Words... rest) {
  constexpr size_t kGeneratorWord = 2, kStateWord = 4;
  auto* generator = reinterpret_cast<PyObject*>(words_of(awaitable)[kGeneratorWord]);
  if (are_any_marks_open()) {
    on_resume(generator, static_cast<int>(words_of(awaitable)[kStateWord]) == 0);
  }
  PyObject* result = patches[kOwner][kWhich].call_original(awaitable, rest...);
  if (result == nullptr && are_any_marks_open()) {
    on_stop(generator, PyErr_ExceptionMatches(PyExc_StopIteration) != 0);
  }
  return result;
}

template <Owner kOwner, Hooked kWhich, typename... Words>
void hook(Word* slot) {
  if constexpr (kOwner == kGenerator) {
    patches[kOwner][kWhich].apply(slot, run_generator<kWhich, Words...>);
  } else {
    patches[kOwner][kWhich].apply(slot, run_async_generator<kOwner, kWhich, Words...>);
  }
}

template <Owner kOwner>
bool hook_type(PyTypeObject* type) {
  Word* next = type ? checked_slot(type, Py_tp_iternext, words_of(type) + kIternextWord) : nullptr;
  if (next == nullptr) return false;
  hook<kOwner, kNextMethod>(wrapper_slot(type, "__next__", *next));
  hook<kOwner, kNext>(next);
  hook<kOwner, kSend, Word>(method_slot(type, "send"));
  hook<kOwner, kThrow, Word, Word>(method_slot(type, "throw"));
  return true;
}

bool hook_types() {
  PyTypeObject* type = &PyGen_Type;
  hook<kGenerator, kClose, Word>(method_slot(type, "close"));
  Word* finalize = checked_slot(type, Py_tp_finalize, words_of(type) + kFinalizeWord);
  patches[kGenerator][kFinalize].apply(finalize, finalize_generator);
  patches[kGenerator][kSendSlot].apply(send_slot(type), send_to_generator);
  return hook_type<kGenerator>(type) && hook_type<kAsyncSend>(&_PyAsyncGenASend_Type) &&
         hook_type<kAsyncThrow>(&_PyAsyncGenAThrow_Type);
}

// The one pointer in the thread state that leads into the running generator is the list's head.
GeneratorLayout find_layout(PyObject* generator, uintptr_t previous_in_item) {
  constexpr uintptr_t kSearchedBytes = 256, kGeneratorBytes = 72;
  const auto state = reinterpret_cast<uintptr_t>(PyThreadState_Get());
  const auto start = reinterpret_cast<uintptr_t>(generator);
  for (uintptr_t offset = 0; offset < kSearchedBytes; offset += sizeof offset) {
    const auto item = read_at<uintptr_t>(state + offset);
    if (item > start && item < start + kGeneratorBytes &&
        CheckedMemory::is_readable(read_at<uintptr_t>(item + previous_in_item), sizeof item)) {
      return {offset, item - start, previous_in_item};
    }
  }
  return {};
}

PyObject* py_switch_off(PyObject*, PyObject*) {
  for (auto& patches_of_type : patches) {
    for (Patch& patch : patches_of_type) patch.revert();
  }
  generator_layout.list_in_thread_state = 0;
  std::fill_n(monitored, std::size(monitored), nullptr);
  Py_RETURN_NONE;
}

PyObject* py_switch_on(PyObject*, PyObject* arguments) {
  PyObject *generator, *delegating_frame;
  uintptr_t previous_in_item;
  if (!PyArg_ParseTuple(arguments, "O!kOO", &PyGen_Type, &generator, &previous_in_item,
                        &delegating_frame, &monitor_code)) {
    return nullptr;
  }
  Py_INCREF(monitor_code);
  generator_layout = find_layout(generator, previous_in_item);
  if (follows_tasks() && running_generator() == generator &&
      learn_delegation_opcode(delegating_frame) && (monitor_code != Py_None || hook_types())) {
    Py_RETURN_TRUE;
  }
  Py_DECREF(py_switch_off(nullptr, nullptr));
  Py_RETURN_FALSE;
}

PyObject* py_on_resume(PyObject*, PyObject*) {
  if (are_any_marks_open()) on_resume(running_generator(), false);
  Py_RETURN_NONE;
}

// The event also comes for an `await`. An async generator wraps the values that it really yields.
PyObject* py_on_yield(PyObject*, PyObject* arguments) {
  constexpr size_t kTypeNameWord = 3;
  PyObject *code, *position, *value;
  if (!PyArg_UnpackTuple(arguments, "on_yield", 3, 3, &code, &position, &value)) return nullptr;
  if (PyObject* generator = are_any_marks_open() ? running_generator() : nullptr) {
    const std::string_view type = reinterpret_cast<char*>(words_of(Py_TYPE(value))[kTypeNameWord]);
    if (Py_TYPE(generator) == &PyGen_Type || type == "async_generator_wrapped_value") {
      on_stop(generator, true);
    }
  }
  Py_RETURN_NONE;
}

PyObject* py_on_return(PyObject*, PyObject*) {
  if (are_any_marks_open()) on_stop(running_generator(), false);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"switch_on", py_switch_on, METH_VARARGS, nullptr},
    {"switch_off", py_switch_off, METH_NOARGS, nullptr},
    {"on_resume", py_on_resume, METH_VARARGS, nullptr},
    {"on_yield", py_on_yield, METH_VARARGS, nullptr},
    {"on_return", py_on_return, METH_VARARGS, nullptr},
    {},
};

const NativePart part("generators", functions);

}  // namespace

bool watch_generator(PyObject* generator) {
  if (!follows_tasks()) return false;
  if (monitor_code == Py_None) return true;
  // The names are interned, or each lookup would miss the type's cache.
  static PyObject* const gi_code = PyUnicode_InternFromString("gi_code");
  static PyObject* const ag_code = PyUnicode_InternFromString("ag_code");
  PyObject* name = Py_TYPE(generator) == &PyGen_Type ? gi_code : ag_code;
  PyObject* code = name != nullptr ? PyObject_GetAttr(generator, name) : nullptr;
  if (code == nullptr) {
    PyErr_Clear();
    return false;
  }
  PyObject*& cached = monitored[hash_address(code) >> (64 - kMonitoredBits)];
  if (cached != code && start_monitoring(code)) cached = code;
  Py_DECREF(code);
  return cached == code;
}

}  // namespace opprof
