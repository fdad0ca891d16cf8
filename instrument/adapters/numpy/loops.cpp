#include "adapters/numpy/loops.h"

#include <array>
#include <cstdlib>
#include <utility>

#include "adapters/numpy/calls.h"
#include "core/op_stack.h"
#include "hooks/got.h"

namespace opprof::numpy {
namespace {

// From NumPy's public ufuncobject.h, since 1.22.
constexpr size_t kUfuncVectorcallWord = 20, kUfuncLoopsWord = 28;

// NumPy's public NpyAuxData: what a loop is given beside its operands, and frees when all is done.
struct LoopData {
  void (*free)(LoopData*);
  LoopData* (*clone)(LoopData*);
  void* reserved[2];
};

using Loop = int (*)(Word context, Word data, Word dimensions, Word strides, LoopData*);

enum class Stage : uint8_t { kUnused, kRanOnce, kComputing };

struct TimedLoop : LoopData {
  Loop loop;
  LoopData* data;
  ThreadState* thread;
  OpKey op;
  Stage stage;

  // False after a fork, or if the program has taken the loop to run it by itself.
  bool is_in_its_op() const {
    return thread == opprof_thread && thread->depth != 0 && thread->top().key == op;
  }
};

TimedLoop* spare = nullptr;  // guarded by the GIL, which is released only while a loop runs

void free_timed(LoopData* given) {
  auto* timed = static_cast<TimedLoop*>(given);
  if (timed->stage == Stage::kComputing && timed->is_in_its_op()) leave_phase(*timed->thread);
  if (timed->data != nullptr) timed->data->free(timed->data);
  if (TimedLoop* surplus = std::exchange(spare, timed)) free(surplus);
}

LoopData* clone_timed(LoopData* given) {
  const auto* timed = static_cast<TimedLoop*>(given);
  auto* copy = static_cast<TimedLoop*>(malloc(sizeof(TimedLoop)));
  if (copy == nullptr) return nullptr;
  *copy = *timed;
  copy->stage = Stage::kUnused;
  if (timed->data != nullptr && (copy->data = timed->data->clone(timed->data)) == nullptr) {
    free(std::exchange(copy, nullptr));
  }
  return copy;
}

// A sum along one axis may run its loop a million times, each for less than a clock read takes.
// So from the second run on, compute lasts until NumPy frees the loop.
[[gnu::flatten]] int run_timed(Word context, Word data, Word dimensions, Word strides,
                               LoopData* given) {
  auto& timed = *static_cast<TimedLoop*>(given);
  if (timed.stage != Stage::kComputing && timed.is_in_its_op() &&
      is_armed(*timed.thread, Phase::kCompute)) {
    enter_phase(*timed.thread, Phase::kCompute);
    if (timed.stage == Stage::kUnused) {
      timed.stage = Stage::kRanOnce;
      const int result = timed.loop(context, data, dimensions, strides, timed.data);
      if (timed.is_in_its_op()) leave_phase(*timed.thread);
      return result;
    }
    timed.stage = Stage::kComputing;
  }
  return timed.loop(context, data, dimensions, strides, timed.data);
}

[[gnu::cold, gnu::noinline]] TimedLoop* new_timed() {
  auto* timed = static_cast<TimedLoop*>(malloc(sizeof(TimedLoop)));
  if (timed != nullptr) *static_cast<LoopData*>(timed) = {free_timed, clone_timed, {}};
  return timed;
}

void wrap(Loop& loop, LoopData*& data) {
  ThreadState* thread = opprof_thread;
  if (thread == nullptr || !is_armed(*thread, Phase::kCompute) || unrecorded_calls != 0) return;
  TimedLoop* timed = std::exchange(spare, nullptr);
  if (rarely(timed == nullptr) && (timed = new_timed()) == nullptr) return;
  timed->loop = std::exchange(loop, run_timed);
  timed->data = std::exchange(data, timed);
  timed->thread = thread;
  timed->op = thread->top().key;
  timed->stage = Stage::kUnused;
}

// Thousands of methods share a few dozen of these functions.
constexpr size_t kMaxChoosers = 64;
Word choosers[kMaxChoosers];
size_t choosers_used = 0;

[[gnu::noinline]] int choose(Word context, int aligned, int moves, Word strides, Loop* loop,
                             LoopData** data, Word flags, Word chooser) {
  *data = nullptr;
  const int result = call<int>(chooser, context, aligned, moves, strides, loop, data, flags);
  if (result >= 0) wrap(*loop, *data);
  return result;
}

template <size_t kIndex>
int enter(Word context, int aligned, int moves, Word strides, Loop* loop, LoopData** data,
          Word flags) {
  return choose(context, aligned, moves, strides, loop, data, flags, choosers[kIndex]);
}

template <size_t... kIndexes>
constexpr auto entry_points(std::index_sequence<kIndexes...>) {
  return std::array{enter<kIndexes>...};
}

constexpr auto kEntryPoints = entry_points(std::make_index_sequence<kMaxChoosers>{});

struct {
  Word target;
  PyObject *ufunc, *method;
  bool has_matched;
} probe;

// The method's other functions all take a pointer first too: to the method, or to a context.
Word enter_probe(PyObject** context, Word aligned, Word moves, Word d, Word e, Word f, Word g) {
  probe.has_matched = context[0] == probe.ufunc && context[1] == probe.method &&
                      static_cast<int>(aligned) == 1 && static_cast<int>(moves) == 0;
  return call<Word>(probe.target, context, aligned, moves, d, e, f, g);
}

bool has_word(PyObject* object, size_t word) {
  return (word + 1) * sizeof(Word) <= word_at(Py_TYPE(object), kBasicSizeWord);
}

}  // namespace

PyObject* loops_of(PyObject* ufunc) {
  if (vectorcall_word(ufunc) != kUfuncVectorcallWord || !has_word(ufunc, kUfuncLoopsWord)) {
    return nullptr;
  }
  auto* loops = reinterpret_cast<PyObject*>(word_at(ufunc, kUfuncLoopsWord));
  return loops != nullptr && (PyList_CheckExact(loops) || PyDict_CheckExact(loops)) ? loops
                                                                                    : nullptr;
}

bool chooses_loop(PyObject* method, size_t word, PyObject* ufunc, PyObject* operand) {
  if (!has_word(method, word)) return false;
  // The word must lie in the same library as the ufunc's destructor, or it is no function.
  constexpr long kLibrarySize = 1 << 26;
  Word& slot = word_at(method, word);
  const Word neighbour = as_word(PyType_GetSlot(Py_TYPE(ufunc), Py_tp_dealloc));
  if (labs(static_cast<long>(slot - neighbour)) > kLibrarySize) return false;

  probe = {std::exchange(slot, as_word(enter_probe)), ufunc, method, false};
  ++unrecorded_calls;
  PyObject* result = PyObject_CallFunctionObjArgs(ufunc, operand, nullptr);
  --unrecorded_calls;
  slot = probe.target;
  if (result == nullptr) PyErr_Clear();
  Py_XDECREF(result);
  return result != nullptr && probe.has_matched;
}

bool add_method(PyObject* method, size_t word) {
  Word& slot = word_at(method, word);
  size_t index = 0;
  for (; index < choosers_used && choosers[index] != slot; ++index) {
    if (slot == as_word(kEntryPoints[index])) return true;  // two ufuncs share the method
  }
  if (index == kMaxChoosers) return false;
  if (index == choosers_used) choosers[choosers_used++] = slot;
  Py_INCREF(method);
  return add_slot(slot, as_word(kEntryPoints[index]));
}

}  // namespace opprof::numpy
