#include "adapters/torch/callbacks.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

#include "adapters/torch/autograd.h"
#include "adapters/torch/compiled.h"
#include "adapters/torch/kernels.h"
#include "adapters/torch/shapes.h"
#include "adapters/torch/steps.h"
#include "call_sites/sampling.h"
#include "collectives/open_collectives.h"
#include "core/op_stack.h"
#include "core/overhead_timer.h"
#include "core/ranges.h"
#include "core/recording.h"
#include "hooks/got.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

enum class Scope : uint8_t { kFunction = 0, kBackward = 1, kTorchScript = 2, kUser = 7 };

struct RecordFunction;

// Mirrors an at::ObserverContext, which torch deletes through its virtual destructor.
struct RangeContext {
  RangeTicket ticket;
  CollectiveTicket collective{};
  OptimizerScope optimizer{};
  virtual ~RangeContext() = default;
  static void operator delete(void* memory) { free(memory); }
};

// Mirrors a std::unique_ptr. The destructor makes functions return it through a hidden pointer too.
struct ContextPointer {
  RangeContext* context;
  ~ContextPointer() {}
};

using StartCallback = ContextPointer (*)(const RecordFunction*);
using EndCallback = void (*)(const RecordFunction*, RangeContext*);

struct Callback {
  StartCallback start;
  EndCallback end;
  double probability = 1.0;
  bool scopes[10] = {};
  bool needs_inputs = false;
  bool needs_outputs = false;
  bool needs_ids = false;
};

struct CallbackPair {
  StartCallback start;
  EndCallback end;
};

// Mirrors a std::optional<at::StepCallbacks>. The struct points into itself, so it must not be
// copied.
struct StepCallbacks {
  CallbackPair* pairs;
  uint32_t count;
  uint32_t capacity;
  CallbackPair inline_pairs[4];
  uint64_t thread_id;
  Scope scope;
  bool needs_inputs;
  bool needs_outputs;
  bool needs_ids;
  alignas(8) bool engaged;

  StepCallbacks() : engaged(false) {}
  StepCallbacks(const StepCallbacks&);  // never defined: a copy fails to link
  ~StepCallbacks() {}
};

// Should torch's type have grown, the self-test must fail rather than overrun its stack.
struct PaddedStepCallbacks {
  StepCallbacks value;
  char padding[512];
};

// Addresses in libtorch_cpu.so, in the order in which adapters/torch/__init__.py passes them.
struct Functions {
  uintptr_t add_global_callback;
  uintptr_t add_thread_local_callback;
  uintptr_t remove_callback;
  uintptr_t step_callbacks_unless_empty;
  uintptr_t name;
  uintptr_t is_async;
  uintptr_t omp_ancestor_thread_num;  // 0 in a build without OpenMP
};

Functions library;
uint64_t handles[3];
uint64_t shape_handle = 0;
uint64_t probe_handle;
ThreadState* state_before_probe;

// OpenMP workers run pieces of another thread's op, and would show them as ops of their own.
// A thread that runs a self-test is left out too.
[[gnu::tls_model("initial-exec")]] __thread bool is_left_out = false;

ThreadState* recording_thread() {
  if (!is_recording()) return nullptr;
  if (opprof_thread != nullptr) return opprof_thread;
  if (!is_left_out && library.omp_ancestor_thread_num != 0) {
    is_left_out = call<int>(library.omp_ancestor_thread_num, 1) > 0;
  }
  return is_left_out ? nullptr : adopt_thread();
}

std::string_view name_of(const RecordFunction* function) {
  return call<const char*>(library.name, function);
}

OpKey key_of(const RecordFunction* function) { return reinterpret_cast<OpKey>(function); }

struct Op {
  NameId name;
  OpRole role;
};

bool is_engine_scope(std::string_view name) {
  return name.size() > kEngineScope.size() &&
         memcmp(name.data(), kEngineScope.data(), kEngineScope.size()) == 0;
}

Op identify(ThreadState& thread, const RecordFunction* function) {
  // Measured with perf, torch's own work around a callback takes about twice as long as this
  // function. With --nested, it also boxes the inputs of every op for the callback of shapes.
  const OverheadTimer timer(thread, recording.nested ? 7 : 3);
  std::string_view name = name_of(function);
  const bool is_aten = name.size() > 6 && memcmp(name.data(), "aten::", 6) == 0;
  OpRole role = is_aten ? OpRole::kOperator : OpRole::kContainer;
  if (!is_aten && is_engine_scope(name)) {
    role = OpRole::kBackwardNode;
    if (!recording.nested) name.remove_prefix(kEngineScope.size());
  } else if (rarely(!is_aten)) {
    name = name_with_function(name);
  }
  return {intern_name(name, Framework::kTorch, Span::kOp), role};
}

[[gnu::flatten]] ContextPointer start_function(const RecordFunction* function) {
  ThreadState* thread = recording_thread();
  if (thread == nullptr || thread->inside_operator) return {nullptr};
  const auto [name, role] = identify(*thread, function);
  const bool is_aten = role == OpRole::kOperator;
  // An asynchronous function ends on some other thread, and would stay on this one's stack.
  if (rarely(!is_aten) && call<bool>(library.is_async, function)) return {nullptr};
  if (rarely(!is_aten) && has_begun_in_wrapper(*thread, name)) return {nullptr};
  if (begin_op(*thread, key_of(function), name, role) && rarely(!is_aten)) {
    time_library_kernel(*thread, name_of(function));
    queue_if_collective(*thread, name);
  }
  return {nullptr};
}

ContextPointer start_backward_node(const RecordFunction* function) {
  ThreadState* thread = recording_thread();
  if (thread == nullptr) return {nullptr};
  // By default the engine's scope is the node's row.
  const bool is_in_scope = thread->depth > 0 && thread->top().role == OpRole::kBackwardNode &&
                           !thread->backward.nodes[thread->depth - 1].is_joined;
  if (is_in_scope) join_to_forward(*thread, key_of(function));
  if (is_in_scope && !recording.nested) return {nullptr};
  if (begin_op(*thread, key_of(function), identify(*thread, function).name,
               OpRole::kBackwardNode)) {
    join_to_forward(*thread, key_of(function));
  }
  return {nullptr};
}

// This callback runs after the one that begins the op, so adding it changes no count. An op that
// has begun in an entry slot gets here only if it was chosen there.
ContextPointer note_shapes(const RecordFunction* function) {
  ThreadState* thread = opprof_thread;
  if (thread == nullptr || thread->depth == 0) return {nullptr};
  const bool began_in_callback = load(thread->top().key) == key_of(function);
  if (began_in_callback ? !choose_shapes(*thread) : !awaits_shapes(*thread)) return {nullptr};
  // Such a scope has no inputs, and takes those of its node.
  if (began_in_callback && is_engine_scope(name_of(function))) return {nullptr};
  const OverheadTimer timer(*thread);
  set_breakdown(*thread, Breakdown::kShape, empty_breakdown(Breakdown::kShape));
  if (began_in_callback || name_of(function) == text_of(thread->top().name)) {
    read_shapes(*thread, key_of(function));
  }
  return {nullptr};
}

ContextPointer try_inputs(const RecordFunction* function) {
  probe_inputs(key_of(function));
  return {nullptr};
}

[[gnu::flatten]] void end_function(const RecordFunction* function, RangeContext*) {
  if (opprof_thread != nullptr) end_op(*opprof_thread, key_of(function));
}

ContextPointer start_user_scope(const RecordFunction* function) {
  ThreadState* thread = recording_thread();
  void* memory = thread != nullptr ? malloc(sizeof(RangeContext)) : nullptr;
  if (memory == nullptr) return {nullptr};
  auto* context = new (memory) RangeContext;
  const bool is_async = call<bool>(library.is_async, function);
  context->optimizer = begin_optimizer_scope(*thread, name_of(function));
  context->ticket = begin_range(*thread, name_of(function),
                                is_async ? RangeUse::kRunsInBackground : RangeUse::kLabelsOps);
  if (const std::string_view name = name_of(function); is_collective(name)) {
    context->collective = begin_collective(*thread, name);
  }
  return {context};
}

void end_user_scope(const RecordFunction*, RangeContext* context) {
  if (context == nullptr) return;
  end_range(context->ticket);
  end_collective(context->collective);
  end_optimizer_scope(context->optimizer);
}

Callback callback_for(StartCallback start, EndCallback end, std::initializer_list<Scope> scopes) {
  Callback callback{start, end};
  for (const Scope scope : scopes) callback.scopes[static_cast<size_t>(scope)] = true;
  return callback;
}

StepCallbacks step_callbacks(Scope scope) {
  return call<StepCallbacks>(library.step_callbacks_unless_empty, scope);
}

[[gnu::noinline]] StepCallbacks check_for_other_callbacks(ThreadState& thread) {
  StepCallbacks result = step_callbacks(Scope::kFunction);
  if (!awaits_shapes(thread) && result.engaged && result.pairs == result.inline_pairs &&
      result.pairs[0].start == start_function &&
      (result.count == 1 || (result.count == 2 && result.pairs[1].start == note_shapes))) {
    result.engaged = false;
    thread.has_only_our_callbacks = true;
  }
  return result;
}

// Spares hidden ops the cost of a callback while ours is the only one. Any other callback, such as
// torch.profiler's, must go on seeing every op.
StepCallbacks filter_callbacks(Scope scope) {
  ThreadState* thread = opprof_thread;
  if (rarely(thread == nullptr || !thread->inside_operator || scope != Scope::kFunction)) {
    return step_callbacks(scope);
  }
  return rarely(!thread->has_only_our_callbacks) ? check_for_other_callbacks(*thread)
                                                 : StepCallbacks();
}

// An op can call back into Python, which can start a profiler.
template <uintptr_t Functions::* kOriginal>
uint64_t notice_new_callback(Callback callback) {
  if (opprof_thread != nullptr) opprof_thread->has_only_our_callbacks = false;
  return call<uint64_t>(library.*kOriginal, callback);
}

// Whether torch reports the probe for this scope, in the places where we expect its parts.
bool reports_probe(Scope scope, const Callback& probe) {
  const PaddedStepCallbacks padded{step_callbacks(scope), {}};
  const StepCallbacks& found = padded.value;
  if (!found.engaged || found.pairs != found.inline_pairs || found.capacity != 4 ||
      found.count > found.capacity || found.scope != scope || !found.needs_outputs) {
    return false;
  }
  for (uint32_t index = 0; index < found.count; ++index) {
    if (found.pairs[index].start == probe.start && found.pairs[index].end == probe.end) return true;
  }
  return false;
}

void remove_callbacks() {
  if (shape_handle != 0) call<void>(library.remove_callback, shape_handle);
  shape_handle = 0;
  for (uint64_t& handle : handles) {
    if (handle != 0) call<void>(library.remove_callback, handle);
    handle = 0;
  }
}

// As the process exits, torch empties its dispatch tables under any daemon thread that still runs
// ops. That is mostly an abort. But callbacks run between looking a kernel up and calling it, and a
// thread that is in one at that moment goes on to call a null pointer.
void remove_callbacks_from_daemon_threads() {
  const auto is_another = [](const ThreadState& thread) {
    return load(thread.in_use) && &thread != opprof_thread;
  };
  if (std::any_of(first_thread(), end_of_threads(), is_another)) remove_callbacks();
}

PyObject* py_self_test(PyObject*, PyObject* arguments) {
  Functions found;
  if (!PyArg_ParseTuple(arguments, "kkkkkkk", &found.add_global_callback,
                        &found.add_thread_local_callback, &found.remove_callback,
                        &found.step_callbacks_unless_empty, &found.name, &found.is_async,
                        &found.omp_ancestor_thread_num)) {
    return nullptr;
  }
  library = found;
  // No op runs while the probe is registered, so it is never called.
  Callback probe = callback_for(start_user_scope, end_function, {Scope::kUser});
  probe.needs_outputs = true;
  const auto handle = call<uint64_t>(library.add_thread_local_callback, probe);
  const bool passed = reports_probe(Scope::kUser, probe) && !reports_probe(Scope::kFunction, probe);
  call<void>(library.remove_callback, handle);
  return PyBool_FromLong(passed);
}

PyObject* py_add_callbacks(PyObject*, PyObject*) {
  const Callback callbacks[] = {
      callback_for(start_function, end_function, {Scope::kFunction}),
      callback_for(start_backward_node, end_function, {Scope::kBackward}),
      callback_for(start_user_scope, end_user_scope, {Scope::kUser, Scope::kTorchScript}),
  };
  static bool is_exit_watched = false;
  if (!is_exit_watched) is_exit_watched = Py_AtExit(remove_callbacks_from_daemon_threads) == 0;
  uint64_t* handle = handles;
  for (const Callback& callback : callbacks) {
    *handle++ = call<uint64_t>(library.add_global_callback, callback);
  }
  Py_RETURN_NONE;
}

PyObject* py_remove_callbacks(PyObject*, PyObject*) {
  remove_callbacks();
  Py_RETURN_NONE;
}

PyObject* py_callback_filters(PyObject*, PyObject*) {
  return Py_BuildValue("NNN", address_as_int(notice_new_callback<&Functions::add_global_callback>),
                       address_as_int(notice_new_callback<&Functions::add_thread_local_callback>),
                       address_as_int(filter_callbacks));
}

PyMethodDef functions[] = {
    {"self_test", py_self_test, METH_VARARGS, nullptr},
    {"add_callbacks", py_add_callbacks, METH_NOARGS, nullptr},
    {"remove_callbacks", py_remove_callbacks, METH_NOARGS, nullptr},
    {"callback_filters", py_callback_filters, METH_NOARGS, nullptr},
    {},
};

const NativePart part("torch", functions);

}  // namespace

void add_shape_callback() {
  Callback callback = callback_for(note_shapes, nullptr, {Scope::kFunction, Scope::kBackward});
  callback.needs_inputs = true;
  if (shape_handle == 0) shape_handle = call<uint64_t>(library.add_global_callback, callback);
}

void begin_probe() {
  state_before_probe = opprof_thread;
  opprof_thread = nullptr;
  is_left_out = true;
  Callback callback = callback_for(try_inputs, nullptr, {Scope::kFunction});
  callback.needs_inputs = true;
  probe_handle = call<uint64_t>(library.add_thread_local_callback, callback);
}

void end_probe() {
  call<void>(library.remove_callback, probe_handle);
  is_left_out = false;
  if (state_before_probe != nullptr) opprof_thread = state_before_probe;
}

}  // namespace opprof::torch
