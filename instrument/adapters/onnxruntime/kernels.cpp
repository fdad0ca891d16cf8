// Records ONNX Runtime's ops, by hooking OpKernel::Compute in the vtables of its kernels.

#include <unwind.h>

#include <array>
#include <utility>

#include "adapters/onnxruntime/labels.h"
#include "core/breakdowns.h"
#include "core/op_stack.h"
#include "core/recording.h"
#include "core/segment.h"
#include "hooks/got.h"
#include "module_parts.h"

namespace opprof::onnxruntime {
namespace {

constexpr std::string_view kSelfTestFailed =
    "not_hooked:onnxruntime="
    "onnxruntime's ops are not recorded: this build lays out its kernels in an unknown "
    "way. Marks still work; docs/reference/frameworks.md lists the versions that are supported.";

// Kernels nest as calls do, so the innermost op with this key is the one that ends.
constexpr OpKey kNode = 4;
constexpr size_t kMaxKernels = 2048;

// Mirrors a common::Status. The destructor makes functions return it through a hidden pointer too.
struct Status {
  void* error;
  Status(const Status&);  // never defined: a copy fails to link
  ~Status() {}
};

enum SelfTest : uint8_t { kPending, kPassed, kFailed };

Layout layout;
SelfTest self_test = kPending;
uint32_t warned_epoch = 0;

struct KernelClass {
  uintptr_t vtable;
  uintptr_t destroy;  // the destructor that also frees
  uintptr_t compute;
};

KernelClass classes[kMaxKernels];
size_t class_count = 0;

size_t index_of(uintptr_t vtable) {
  size_t index = 0;
  while (index < load(class_count) && classes[index].vtable != vtable) ++index;
  return index;
}

void destroy(uintptr_t kernel) {
  forget_labels(kernel);
  call<void>(classes[index_of(word_at(kernel))].destroy, kernel);
}

// The self-test uses the first kernel that the program runs. A session made for the purpose would
// show in ONNX Runtime's logs and telemetry, and would fix options that the program may yet want to
// set.
[[gnu::cold, gnu::noinline]] bool passes_self_test(uintptr_t kernel, uintptr_t context) {
  if (load(self_test) == kPending) {
    replace(self_test, kPending, fits(layout, kernel, context) ? kPassed : kFailed);
  }
  if (load(self_test) == kPassed) return true;
  const uint32_t epoch = load(recording.epoch), warned = load(warned_epoch);
  if (warned != epoch && replace(warned_epoch, warned, epoch)) add_note(kSelfTestFailed);
  return false;
}

// Constant folding runs kernels as well, with another kind of context.
bool is_part_of_a_run(uintptr_t kernel, uintptr_t context) {
  if (rarely(load(self_test) != kPassed) && !passes_self_test(kernel, context)) {
    return false;
  }
  return word_at(context) == layout.context_of_a_run;
}

// Only a node with a subgraph or a custom op runs other ops, and those must hide nothing.
bool begin_node(ThreadState& thread, uintptr_t kernel) {
  const Labels labels = labels_of(layout, kernel);
  if (!begin_op(thread, kNode, labels.op, OpRole::kContainer)) return false;
  set_breakdown(thread, Breakdown::kModule, labels.module);
  make_all_compute(thread);
  return true;
}

bool is_hidden(ThreadState& thread) {
  return thread.inside_operator ||
         (thread.depth > 0 && !recording.nested && thread.top().role == OpRole::kMark);
}

[[gnu::noinline, gnu::flatten]] void end_node() {
  if (!rarely(opprof_thread == nullptr)) end_op(*opprof_thread, kNode);
}

[[gnu::noinline]] void end_compute() {
  if (opprof_thread != nullptr) leave_phase(*opprof_thread);
}

template <void (*kEnd)()>
struct AtReturn {
  ~AtReturn() { kEnd(); }
};

// Nothing here has a landing pad. As in trampolines.cpp, a personality routine sees an exception
// pass. These two are kept free of branches, so that the compiler cannot split them.
[[gnu::noinline]] Status run_node(uintptr_t kernel, uintptr_t context, uintptr_t original) {
  asm(".cfi_personality 0x1b, opprof_unwind_node");
  const AtReturn<end_node> end;
  return call<Status>(original, kernel, context);
}

[[gnu::noinline]] Status run_as_compute(uintptr_t kernel, uintptr_t context, uintptr_t original) {
  asm(".cfi_personality 0x1b, opprof_unwind_compute");
  const AtReturn<end_compute> end;
  return call<Status>(original, kernel, context);
}

[[gnu::noinline, gnu::flatten]] Status compute(uintptr_t kernel, uintptr_t context,
                                               uintptr_t original) {
  ThreadState* thread =
      is_recording() && is_part_of_a_run(kernel, context) ? this_thread() : nullptr;
  if (!rarely(thread == nullptr)) {
    if (!rarely(is_hidden(*thread))) {
      if (begin_node(*thread, kernel)) return run_node(kernel, context, original);
    } else if (is_armed(*thread, Phase::kCompute)) {
      enter_phase(*thread, Phase::kCompute);
      return run_as_compute(kernel, context, original);
    }
  }
  return call<Status>(original, kernel, context);
}

template <size_t kIndex>
Status hook(uintptr_t kernel, uintptr_t context) {
  return compute(kernel, context, classes[kIndex].compute);
}

template <size_t... kIndexes>
constexpr auto list_hooks(std::index_sequence<kIndexes...>) {
  return std::array<Status (*)(uintptr_t, uintptr_t), kMaxKernels>{hook<kIndexes>...};
}

constexpr auto kHooks = list_hooks(std::make_index_sequence<kMaxKernels>{});

PyObject* py_hooks(PyObject*, PyObject* arguments) {
  KernelClass found;
  if (!PyArg_ParseTuple(arguments, "kkk", &found.vtable, &found.destroy, &found.compute)) {
    return nullptr;
  }
  const size_t index = index_of(found.vtable);
  if (index == kMaxKernels) return PyErr_Format(PyExc_LookupError, "it has too many kernels");
  classes[index] = found;
  if (index == class_count) publish(class_count, index + 1);
  return Py_BuildValue("kk", reinterpret_cast<uintptr_t>(destroy),
                       reinterpret_cast<uintptr_t>(kHooks[index]));
}

PyObject* py_expect(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "kkkkkkk", &layout.vtables_start, &layout.vtables_end,
                        &layout.context_of_a_run, &layout.info_in_kernel, &layout.node_in_info,
                        &layout.definition_in_info, &layout.name_in_node)) {
    return nullptr;
  }
  publish(self_test, kPending);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"hooks", py_hooks, METH_VARARGS, nullptr},
    {"expect", py_expect, METH_VARARGS, nullptr},
    {},
};

const NativePart part{"onnxruntime_kernels", functions};

}  // namespace

extern "C" {

[[gnu::used]] _Unwind_Reason_Code opprof_unwind_node(int, _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) end_node();
  return _URC_CONTINUE_UNWIND;
}

[[gnu::used]] _Unwind_Reason_Code opprof_unwind_compute(int, _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) end_compute();
  return _URC_CONTINUE_UNWIND;
}
}

}  // namespace opprof::onnxruntime
