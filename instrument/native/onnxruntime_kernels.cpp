// ONNX Runtime's ops, from stand-ins for OpKernel::Compute in the vtables of its kernels.

#include <unwind.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "details.h"
#include "native_parts.h"
#include "onnxruntime_nodes.h"
#include "op_stack.h"
#include "recording.h"
#include "segment.h"
#include "slots.h"

namespace opprof::onnxruntime {
namespace {

constexpr std::string_view kSelfTestFailed =
    "warning=onnxruntime's ops are not recorded: this build lays out its kernels in an unknown "
    "way. Marks still work; docs/onnxruntime.md lists the versions that are supported.";

// Kernels nest as calls do, so the innermost op with this key is the one that ends.
constexpr OpKey kNode = 4;
constexpr size_t kMaxKernels = 2048;
constexpr auto kCompute = static_cast<uint8_t>(Phase::kCompute);

// Stands for a common::Status. The destructor makes it return through a hidden pointer, too.
struct Status {
  void* error;
  Status(const Status&);  // never defined: a copy fails to link
  ~Status() {}
};

enum SelfTest : uint8_t { kPending, kPassed, kFailed };

Layout layout;
SelfTest self_test = kPending;
uint32_t warned_epoch = 0;
uintptr_t originals[kMaxKernels];
size_t kernel_count = 0;

// It takes a kernel of the program's own. A session made for the purpose would show in ONNX
// Runtime's logs and telemetry, and would settle options that the program may yet want to set.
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

// As ONNX Runtime's own profiler calls it: "Relu_7". A node begins with its index in its graph.
[[gnu::noinline]] DetailId name_by_index(uintptr_t node, std::string_view type) {
  constexpr size_t kLongestType = 100;
  char name[kLongestType + 24];
  char* end = std::copy_n(type.data(), std::min(type.size(), kLongestType), name);
  *end++ = '_';
  end = std::to_chars(end, std::end(name), word_at(node)).ptr;
  return intern_detail(Detail::kModule, {name, static_cast<size_t>(end - name)});
}

// Only a node with a subgraph or a custom op runs other ops, and those must hide nothing.
bool begin_node(ThreadState& thread, uintptr_t kernel) {
  const uintptr_t node = node_of(layout, kernel);
  const std::string_view type = string_at(node + layout.type_in_node);
  const std::string_view name = string_at(node + layout.name_in_node);
  const DetailId module =
      name.empty() ? name_by_index(node, type) : intern_detail(Detail::kModule, name);
  const NameId op = intern_name(type, Framework::kOnnxruntime, Span::kOp);
  if (!begin_op(thread, kNode, op, OpRole::kContainer)) return false;
  set_detail(thread, Detail::kModule, module);
  thread.top().hooked_phases = kCompute;
  thread.top().phases.seen |= 1u << kCompute;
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
Status stand_in(uintptr_t kernel, uintptr_t context) {
  return compute(kernel, context, originals[kIndex]);
}

template <size_t... kIndexes>
constexpr auto list_stand_ins(std::index_sequence<kIndexes...>) {
  return std::array<Status (*)(uintptr_t, uintptr_t), kMaxKernels>{stand_in<kIndexes>...};
}

constexpr auto kStandIns = list_stand_ins(std::make_index_sequence<kMaxKernels>{});

PyObject* py_stand_in(PyObject*, PyObject* arguments) {
  uintptr_t original;
  if (!PyArg_ParseTuple(arguments, "k", &original)) return nullptr;
  size_t index = 0;
  while (index < kernel_count && originals[index] != original) ++index;
  if (index == kMaxKernels) return PyErr_Format(PyExc_LookupError, "it has too many kernels");
  if (index == kernel_count) originals[kernel_count++] = original;
  return PyLong_FromVoidPtr(reinterpret_cast<void*>(kStandIns[index]));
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
    {"stand_in", py_stand_in, METH_VARARGS, nullptr},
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
