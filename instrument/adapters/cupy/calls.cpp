#include "adapters/cupy/calls.h"

#include <array>
#include <utility>

#include "adapters/cupy/cython_attribute.h"
#include "adapters/cupy/pools.h"
#include "core/op_stack.h"
#include "core/recording.h"
#include "core/segment.h"
#include "hooks/got.h"

namespace opprof::cupy {
namespace {

using std::string_view;

// launchKernel takes this many arguments. A function with fewer ignores the rest.
using Word = uintptr_t;
using Arguments = std::array<Word, 12>;

struct Hook {
  uintptr_t target;
  Role role;
  string_view name;
  CythonAttribute own_name;
};

constexpr size_t kMaxHooks = 64;
Hook hooks[kMaxHooks];
size_t hooks_used = 0;

[[gnu::tls_model("initial-exec")]] __thread uint32_t open_tracings = 0;

PyObject* as_object(Word word) { return reinterpret_cast<PyObject*>(word); }

Word forward(const Hook& hook, const Arguments& words) {
  return call<Word>(hook.target, words[0], words[1], words[2], words[3], words[4], words[5],
                    words[6], words[7], words[8], words[9], words[10], words[11]);
}

// Returns the UTF-8 text of a str, or an empty text. The text lives as long as the object.
string_view text_in(PyObject* name) {
  if (name == nullptr) return {};
  Py_ssize_t length;
  if (const char* text = PyUnicode_AsUTF8AndSize(name, &length)) {
    return {text, static_cast<size_t>(length)};
  }
  PyErr_Clear();
  return {};
}

// The kernel of cupy.add is called cupy_add.
NameId op_name(const Hook& hook, PyObject* kernel) {
  constexpr string_view kPrefix = "cupy_";
  const OwnedObject own_name{hook.own_name.of(kernel)};
  string_view name = text_in(own_name);
  if (name.size() > kPrefix.size() && string_view{name.data(), kPrefix.size()} == kPrefix) {
    name.remove_prefix(kPrefix.size());
  }
  return intern_name(name.empty() ? hook.name : name, Framework::kCupy, Span::kOp);
}

// One call can pass two hooks, as ndarray.sum and then the kernel named sum.
bool continues_open_op(ThreadState& thread, const Hook& hook, NameId name) {
  if (thread.depth == 0) return false;
  const NameId open = thread.top().name;
  if (hook.role != Role::kOutermostOp) return open == name;
  return Framework{segment->names[open].framework} == Framework::kCupy;
}

Word run_op(const Hook& hook, const Arguments& words) {
  ThreadState* thread = is_recording() && open_tracings == 0 ? this_thread() : nullptr;
  if (thread == nullptr || thread->inside_operator) return forward(hook, words);
  const NameId name = op_name(hook, as_object(words[0]));
  if (continues_open_op(*thread, hook, name)) return forward(hook, words);

  const OpKey key = thread->new_op_key();
  begin_op(*thread, key, name, OpRole::kOperator);
  const Word result = forward(hook, words);
  if (opprof_thread == thread) end_op(*thread, key);  // false if the call forked
  return result;
}

Word run_phase(const Hook& hook, const Arguments& words, Phase phase) {
  ThreadState* thread = opprof_thread;
  if (thread == nullptr || !is_armed(*thread, phase)) return forward(hook, words);
  enter_phase(*thread, phase);
  const Word result = forward(hook, words);
  if (opprof_thread == thread) leave_phase(*thread);
  return result;
}

Word run_tracing(const Hook& hook, const Arguments& words) {
  ++open_tracings;
  const Word result = forward(hook, words);
  --open_tracings;
  return result;
}

Word run_new_block(const Hook& hook, const Arguments& words) {
  const Word memory = forward(hook, words);
  expect_allocation(as_object(memory));
  return memory;
}

Word run_free_block(const Hook& hook, const Arguments& words) {
  const Block block = begin_release(as_object(words[0]));
  const Word result = forward(hook, words);
  record_release(block);
  return result;
}

[[gnu::noinline]] Word run(const Hook& hook, const Arguments& words) {
  switch (hook.role) {
    case Role::kOp:
    case Role::kOutermostOp:
      return run_op(hook, words);
    case Role::kInfershape:
      return run_phase(hook, words, Phase::kInfershape);
    case Role::kCompute:
      return run_phase(hook, words, Phase::kCompute);
    case Role::kAlloc:
      return run_phase(hook, words, Phase::kAlloc);
    case Role::kTracing:
      return run_tracing(hook, words);
    case Role::kNewBlock:
      return run_new_block(hook, words);
    case Role::kNewPointer:
      record_expected_allocation();
      break;
    case Role::kFreeBlock:
      return run_free_block(hook, words);
  }
  return forward(hook, words);
}

template <size_t kIndex>
Word enter(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k,
           Word l) {
  return run(hooks[kIndex], {a, b, c, d, e, f, g, h, i, j, k, l});
}

template <size_t... kIndexes>
constexpr auto entry_points(std::index_sequence<kIndexes...>) {
  return std::array{enter<kIndexes>...};
}

constexpr auto kEntryPoints = entry_points(std::make_index_sequence<kMaxHooks>{});

}  // namespace

const void* make_hook(uintptr_t target, Role role, PyObject* name, PyObject* name_getter) {
  size_t index = 0;
  while (index < hooks_used && (hooks[index].target != target || hooks[index].role != role))
    ++index;
  if (index == kMaxHooks) return nullptr;
  if (index == hooks_used) {
    hooks[hooks_used++] = {target, role, text_in(Py_NewRef(name)), {}};
    if (name_getter != nullptr) hooks[index].own_name.bind(name_getter);
  }
  return reinterpret_cast<const void*>(kEntryPoints[index]);
}

}  // namespace opprof::cupy
