// Times XLA's ops on the CPU, each of which is a call of a thunk's virtual Execute.

#include <array>
#include <utility>

#include "adapters/jax/async_ops.h"
#include "base/memory_access.h"
#include "core/breakdowns.h"
#include "core/op_stack.h"
#include "core/overhead_timer.h"
#include "core/recording.h"
#include "core/segment.h"
#include "hooks/got.h"
#include "module_parts.h"

namespace opprof::jax {
namespace {

// A thunk has its vtable and its kind, and then two std::strings: its name and its module's.
constexpr uintptr_t kOpName = 16, kModuleName = 48, kStringLength = 8;
constexpr std::string_view kModulePrefix = "jit_";

constexpr std::string_view kSelfTestFailed =
    "not_hooked:jax=XLA's ops are not recorded: this build lays them out in an unknown way. "
    "docs/reference/frameworks.md lists the versions that are supported.";

struct ThunkClass {
  uintptr_t vtable;
  uintptr_t execute;
  bool is_control_flow;
};

constexpr size_t kMaxClasses = 128;
ThunkClass classes[kMaxClasses];
size_t class_count = 0;

enum SelfTest : uint32_t { kPending, kPassed, kFailed };
uint32_t self_test = kPending;
uint32_t warned_epoch = 0;

std::string_view string_at(uintptr_t address) {
  return {read_at<const char*>(address), read_at<size_t>(address + kStringLength)};
}

bool is_string(uintptr_t address) {
  const auto text = read_at<uintptr_t, CheckedMemory>(address);
  const auto length = read_at<size_t, CheckedMemory>(address + kStringLength);
  return length > 0 && CheckedMemory::is_readable(text, length + 1) &&
         strnlen(reinterpret_cast<const char*>(text), length + 1) == length;
}

bool is_thunk(const ThunkClass& kind, uintptr_t thunk) {
  return CheckedMemory::works() && read_at<uintptr_t, CheckedMemory>(thunk) == kind.vtable &&
         is_string(thunk + kOpName) && is_string(thunk + kModuleName);
}

void fail_self_test() {
  publish(self_test, kFailed);
  const uint32_t epoch = load(recording.epoch), warned = load(warned_epoch);
  if (warned != epoch && replace(warned_epoch, warned, epoch)) add_note(kSelfTestFailed);
}

// XLA's kernels empty the caches, so this lookup is a good part of the overhead.
NameId name_of(ThreadState& thread, uintptr_t thunk) {
  const OverheadTimer timer(thread);
  return intern_name(string_at(thunk + kOpName), Framework::kJax, Span::kOp);
}

BreakdownId function_of(uintptr_t thunk) {
  std::string_view name = string_at(thunk + kModuleName);
  if (name.rfind(kModulePrefix, 0) == 0) name.remove_prefix(kModulePrefix.size());
  return intern_breakdown(Breakdown::kModule, name);
}

// Execute returns a pointer to an AsyncValue through its first argument. All three are passed on
// as words, so the call is the same even in a build where they mean something else.
[[gnu::noinline]] uintptr_t execute(const ThunkClass& kind, uintptr_t result, uintptr_t thunk,
                                    uintptr_t parameters) {
  const auto original = [&] { return call<uintptr_t>(kind.execute, result, thunk, parameters); };
  ThreadState* thread = is_recording() ? this_thread() : nullptr;
  if (thread == nullptr) return original();
  const uint32_t test = load(self_test);
  if (test == kFailed || (test == kPending && !is_thunk(kind, thunk))) {
    fail_self_test();
    return original();
  }
  end_ready_ops();
  const NameId name = name_of(*thread, thunk);
  const BreakdownId function = function_of(thunk);
  const OpKey key = thread->new_op_key();
  // As a container it hides nothing, so a Python callback's ops have rows of their own.
  if (!begin_op(*thread, key, name, OpRole::kContainer)) return original();
  if (!kind.is_control_flow) make_all_compute(*thread);
  thread->top().known_layer = function;

  const uintptr_t returned = original();
  if (opprof_thread != thread) return returned;  // a callback forked
  if (test == kPending) {
    const bool fits = is_async_value(read_at<uintptr_t, CheckedMemory>(result));
    fits ? void(replace(self_test, uint32_t{kPending}, uint32_t{kPassed})) : fail_self_test();
  }
  const bool can_hand_over = load(self_test) == kPassed && load(thread->top().key) == key;
  if (can_hand_over && !is_ready(read_at<uintptr_t>(result))) {
    end_when_ready(*thread, read_at<uintptr_t>(result));
  } else {
    end_op(*thread, key);
  }
  return returned;
}

template <size_t kIndex>
uintptr_t entry(uintptr_t result, uintptr_t thunk, uintptr_t parameters) {
  return execute(classes[kIndex], result, thunk, parameters);
}

template <size_t... kIndexes>
constexpr auto make_entries(std::index_sequence<kIndexes...>) {
  return std::array{entry<kIndexes>...};
}

constexpr auto kEntries = make_entries(std::make_index_sequence<kMaxClasses>());

PyObject* py_hook(PyObject*, PyObject* arguments) {
  uintptr_t vtable, original;
  int is_control_flow;
  if (!PyArg_ParseTuple(arguments, "kkp", &vtable, &original, &is_control_flow)) return nullptr;
  if (class_count == kMaxClasses) return PyLong_FromLong(0);
  classes[class_count] = {vtable, original, is_control_flow != 0};
  return address_as_int(kEntries[class_count++]);
}

PyMethodDef functions[] = {{"hook", py_hook, METH_VARARGS, nullptr}, {}};

const NativePart part("jax_thunks", functions);

}  // namespace
}  // namespace opprof::jax
