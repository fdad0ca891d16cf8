#include "adapters/torch/kernels.h"

#include <algorithm>

#include "base/hash_index.h"
#include "hooks/got.h"
#include "hooks/trampolines.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

struct Kernel {
  uintptr_t function;
  uintptr_t trampoline;

  explicit operator bool() const { return function != 0; }
};

HashIndex<Kernel, OPPROF_MAX_PHASE_HOOKS> kernels;
uintptr_t original_get_call_ptr;

auto find_kernel(uintptr_t function) {
  return kernels.find(hash_word(function), [=](Kernel each) { return each.function == function; });
}

// The hook for DispatchStubImpl::get_call_ptr, which makes torch call a trampoline in place of each
// kernel. The number of variants depends on the build. All six argument registers are passed on.
uintptr_t choose_kernel(uintptr_t stub, uintptr_t device, uintptr_t first, uintptr_t second,
                        uintptr_t third, uintptr_t fourth) {
  const auto function =
      call<uintptr_t>(original_get_call_ptr, stub, device, first, second, third, fourth);
  const uintptr_t trampoline = find_kernel(function).entry.trampoline;
  return trampoline != 0 ? trampoline : function;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char each) {
    const char lower = each | ' ';
    return each == '_' || (each >= '0' && each <= '9') || (lower >= 'a' && lower <= 'z');
  });
}

// The dispatcher names an op "library::name". The names of torch's other scopes have other forms.
bool is_library_kernel(std::string_view name) {
  const size_t separator = name.find("::");
  if (separator == name.npos) return false;
  const std::string_view library(name.data(), separator);
  name.remove_prefix(separator + 2);
  if (!is_identifier(library) || !is_identifier(name)) return false;
  // These libraries wait for other processes, or keep records.
  return library.find("c10d") == library.npos && library != "symm_mem" && library != "_dtensor" &&
         library != "profiler" && library != "prim";
}

PyObject* py_chooser(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "k", &original_get_call_ptr)) return nullptr;
  return address_as_int(choose_kernel);
}

PyObject* py_add(PyObject*, PyObject* arguments) {
  Kernel kernel;
  if (!PyArg_ParseTuple(arguments, "kk", &kernel.function, &kernel.trampoline)) return nullptr;
  find_kernel(kernel.function).slot = kernel;
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"chooser", py_chooser, METH_VARARGS, nullptr},
    {"add", py_add, METH_VARARGS, nullptr},
    {},
};

const NativePart part("torch_kernels", functions);

}  // namespace

void time_library_kernel(ThreadState& thread, std::string_view name) {
  // Without the hooks, a kernel that is written in Python could not be told from a compiled one.
  if (original_get_call_ptr == 0 || !is_library_kernel(name)) return;
  constexpr auto kCompute = static_cast<uint8_t>(Phase::kCompute);
  thread.top().hooked_phases = kCompute;
  thread.top().phases.seen |= 1u << kCompute;
  thread.hooks.armed_phases = OPPROF_ALL_PHASE_BITS ^ 1u << kCompute;
}

}  // namespace opprof::torch
