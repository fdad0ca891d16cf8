#include "adapters/numpy/calls.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "adapters/numpy/callers.h"
#include "adapters/numpy/shapes.h"
#include "base/items.h"
#include "base/vectorcall.h"
#include "call_sites/sampling.h"
#include "core/op_stack.h"
#include "core/recording.h"
#include "hooks/got.h"

namespace opprof::numpy {

[[gnu::tls_model("initial-exec")]] __thread uint32_t unrecorded_calls = 0;

namespace {

constexpr size_t kMaxCallables = 1024;
constexpr size_t kMaxRoutines = 96;
constexpr size_t kMaxUfuncMethods = 5;

constexpr unsigned long kHasVectorcall = 1 << 11;

// Every calling convention takes at most four words. A function with fewer ignores the rest.
struct Call {
  Word target;
  PyObject* self;
  PyObject* const* arguments;
  Word count;
  Word keywords;

  PyObject* operator()() const { return call<PyObject*>(target, self, arguments, count, keywords); }
};

// A cached name id, which is valid for one epoch.
struct KnownName {
  uint32_t epoch;
  NameId id;
};

struct Callable {
  PyObject* object;
  Word target;
  const char* name;
  Override protocol;
  KnownName ids[1 + kMaxUfuncMethods];
};

struct Routine {
  PyMethodDef* definition;
  Word target;
  const char* name;
  KnownName id;
  uint8_t ufunc_method;  // counted from 1
  bool computes;
};

Callable callables[kMaxCallables];
size_t callables_used = 0;
Routine routines[kMaxRoutines];
size_t routines_used = 0;
uint8_t ufunc_methods_used = 0;

HashIndex<Callable*, kMaxCallables> callable_index;

auto find_callable(PyObject* object) {
  return callable_index.find(hash_address(object),
                             [object](const Callable* each) { return each->object == object; });
}

[[gnu::cold, gnu::noinline]] void intern(KnownName& known, const char* name, const char* method) {
  char text[256];
  snprintf(text, sizeof text, "%s%s%s", name, *method != 0 ? "." : "", method);
  known = {load(recording.epoch), intern_name(text, Framework::kNumpy, Span::kOp)};
}

NameId id_of(KnownName& known, const char* name, const char* method = "") {
  if (rarely(known.epoch != load(recording.epoch))) intern(known, name, method);
  return known.id;
}

[[gnu::noinline]] PyObject* run_unrecorded(Call forward) {
  ++unrecorded_entries;
  ++unrecorded_calls;
  PyObject* result = forward();
  --unrecorded_calls;
  return result;
}

enum class Treatment { kUnrecorded, kNoRow, kOp };

Treatment treatment() {
  if (rarely(unrecorded_calls != 0)) return Treatment::kUnrecorded;
  const ThreadState* thread = opprof_thread;
  if (!is_recording() || (thread != nullptr && thread->inside_operator) || is_importing()) {
    return Treatment::kNoRow;
  }
  // With --nested this spares the calls within an op the search for their caller.
  const bool is_in_operator = thread != nullptr && thread->depth != 0 &&
                              thread->frames[thread->depth - 1].role == OpRole::kOperator;
  return !is_in_operator && is_called_by_opprof() ? Treatment::kUnrecorded : Treatment::kOp;
}

PyObject* run_as_compute(const Call& forward) {
  ThreadState* thread = opprof_thread;
  if (thread == nullptr || !is_armed(*thread, Phase::kCompute)) return forward();
  const OpKey key = thread->top().key;
  enter_phase(*thread, Phase::kCompute);
  PyObject* result = forward();
  // The call may have run Python code that forked, or that began an op and left it open.
  if (opprof_thread == thread && thread->depth != 0 && thread->top().key == key) {
    leave_phase(*thread);
  }
  return result;
}

// `convention` has the METH_ flags that say how the call's arguments are passed.
[[gnu::noinline]] void read_shapes(ThreadState& thread, Call forward, int convention) {
  ShapeText shape;
  if (forward.self != nullptr) add_argument(shape, forward.self);
  auto* only_argument = reinterpret_cast<PyObject*>(as_word(forward.arguments));
  if ((convention & METH_FASTCALL) != 0) {
    for (size_t index = 0; index < positional_count(forward.count); ++index) {
      add_argument(shape, forward.arguments[index]);
    }
  } else if ((convention & METH_VARARGS) != 0) {
    const Items arguments(only_argument);
    for (size_t index = 0; index < arguments.size(); ++index) add_argument(shape, arguments[index]);
  } else if ((convention & METH_O) != 0) {
    add_argument(shape, only_argument);
  }
  set_shape(thread, shape);
}

PyObject* run_as_op(NameId name, const Call& forward, int convention, bool computes = false) {
  ThreadState* thread = this_thread();
  if (thread == nullptr) return forward();
  const OpKey key = thread->new_op_key();
  const bool has_row = begin_op(*thread, key, name, OpRole::kOperator);
  if (has_row && choose_shapes(*thread)) read_shapes(*thread, forward, convention);
  if (computes && has_row) make_all_compute(*thread);
  PyObject* result = computes && !has_row ? run_as_compute(forward) : forward();
  if (opprof_thread == thread) end_op(*thread, key);  // false if the call forked
  return result;
}

[[gnu::flatten]] PyObject* enter_callable(PyObject* self, PyObject* const* arguments, Word count,
                                          Word keywords) {
  Callable& callable = *find_callable(self).entry;
  const Call forward{callable.target, self, arguments, count, keywords};
  const Treatment due = treatment();
  if (rarely(due == Treatment::kUnrecorded)) return run_unrecorded(forward);
  if (due == Treatment::kNoRow ||
      is_dispatched_elsewhere(callable.protocol, arguments, positional_count(count))) {
    return forward();
  }
  return run_as_op(id_of(callable.ids[0], callable.name), forward, METH_FASTCALL);
}

PyObject* run_ufunc_method(const Routine& method, const Call& forward) {
  Callable* ufunc = find_callable(forward.self).entry;
  const bool has_array_of_arguments = (method.definition->ml_flags & METH_FASTCALL) != 0;
  if (ufunc == nullptr ||
      (has_array_of_arguments &&
       is_dispatched_elsewhere(Override::kUfunc, forward.arguments, forward.count))) {
    return forward();
  }
  KnownName& known = ufunc->ids[method.ufunc_method];
  return run_as_op(id_of(known, ufunc->name, method.definition->ml_name), forward,
                   method.definition->ml_flags);
}

[[gnu::noinline, gnu::flatten]] PyObject* run_routine(PyObject* self, PyObject* const* arguments,
                                                      Word count, Word keywords, Routine& routine) {
  const Call forward{routine.target, self, arguments, count, keywords};
  const bool may_be_op = routine.name != nullptr || routine.ufunc_method != 0;
  const Treatment due = may_be_op || unrecorded_calls != 0 ? treatment() : Treatment::kNoRow;
  if (rarely(due == Treatment::kUnrecorded)) return run_unrecorded(forward);
  if (due == Treatment::kNoRow) return routine.computes ? run_as_compute(forward) : forward();
  if (routine.ufunc_method != 0) return run_ufunc_method(routine, forward);
  return run_as_op(id_of(routine.id, routine.name), forward, routine.definition->ml_flags,
                   routine.computes);
}

template <size_t kIndex>
PyObject* enter_routine(PyObject* self, PyObject* const* arguments, Word count, Word keywords) {
  return run_routine(self, arguments, count, keywords, routines[kIndex]);
}

template <size_t... kIndexes>
constexpr auto routine_entries(std::index_sequence<kIndexes...>) {
  return std::array{enter_routine<kIndexes>...};
}

constexpr auto kRoutineEntries = routine_entries(std::make_index_sequence<kMaxRoutines>{});

Word& function_slot(PyMethodDef& definition) { return word_at(&definition.ml_meth, 0); }

Word builtin_hash = 0;

// CPython hashes numpy.zeros or numpy.add.reduce by the address of its C function. If that hash
// changed on attaching or detaching, the program's dictionaries would lose such keys.
Py_hash_t hash_as_before(PyObject* builtin) {
  const Word function = as_word(PyCFunction_GetFunction(builtin));
  for (size_t index = 0; index < routines_used; ++index) {
    if (function != as_word(kRoutineEntries[index])) continue;
    PyMethodDef& definition = *routines[index].definition;
    const PyCFunction hook =
        std::exchange(definition.ml_meth, reinterpret_cast<PyCFunction>(routines[index].target));
    const auto hash = call<Py_hash_t>(builtin_hash, builtin);
    definition.ml_meth = hook;
    return hash;
  }
  return call<Py_hash_t>(builtin_hash, builtin);
}

bool keep_hashes() {
  if (builtin_hash != 0) return true;
  Word& slot = word_at(&PyCFunction_Type, kHashWord);
  if (slot != as_word(PyType_GetSlot(&PyCFunction_Type, Py_tp_hash))) return false;
  const Word original = slot;
  if (add_slot(slot, as_word(hash_as_before))) builtin_hash = original;
  return builtin_hash != 0;
}

Added add(Routine routine) {
  PyMethodDef& definition = *routine.definition;
  const auto is_same = [&](const Routine& other) { return other.definition == &definition; };
  if (std::any_of(routines, routines + routines_used, is_same)) return Added::kKnown;
  if (routines_used == kMaxRoutines || (definition.ml_flags & METH_METHOD) != 0 || !keep_hashes()) {
    return Added::kFailed;
  }
  routine.target = as_word(definition.ml_meth);
  routines[routines_used] = routine;
  const Word hook = as_word(kRoutineEntries[routines_used++]);
  return add_slot(function_slot(definition), hook) ? Added::kNew : Added::kFailed;
}

const char* kept_text(PyObject* name) {
  const char* text = PyUnicode_AsUTF8AndSize(Py_NewRef(name), nullptr);
  if (text == nullptr) PyErr_Clear();
  return text != nullptr ? text : "numpy";
}

}  // namespace

size_t vectorcall_word(PyObject* callable) {
  PyTypeObject* type = Py_TYPE(callable);
  const Word offset = word_at(type, kVectorcallOffsetWord);
  const bool is_usable = (PyType_GetFlags(type) & kHasVectorcall) != 0 &&
                         offset % sizeof(Word) == 0 && offset < word_at(type, kBasicSizeWord);
  return is_usable ? offset / sizeof(Word) : 0;
}

Added add_callable(PyObject* object, PyObject* name, bool is_ufunc) {
  Callable*& entry = find_callable(object).slot;
  if (entry != nullptr) return Added::kKnown;
  const size_t word = vectorcall_word(object);
  if (word == 0 || word_at(object, word) == 0 || callables_used == kMaxCallables) {
    return Added::kFailed;
  }
  Word& slot = word_at(object, word);
  const Override protocol = is_ufunc ? Override::kUfunc : Override::kFunction;
  entry = &(callables[callables_used++] = {Py_NewRef(object), slot, kept_text(name), protocol, {}});
  return add_slot(slot, as_word(enter_callable)) ? Added::kNew : Added::kFailed;
}

Added add_routine(PyMethodDef& routine, PyObject* name, bool computes) {
  return add({&routine, 0, name != nullptr ? kept_text(name) : nullptr, {}, 0, computes});
}

Added add_ufunc_method(PyMethodDef& method) {
  if (ufunc_methods_used == kMaxUfuncMethods) return Added::kFailed;
  const Added added = add({&method, 0, nullptr, {}, uint8_t(ufunc_methods_used + 1), false});
  if (added == Added::kNew) ++ufunc_methods_used;
  return added;
}

}  // namespace opprof::numpy
