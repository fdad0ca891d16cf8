// Hooks DispatchStubImpl::get_call_ptr, so that torch calls a trampoline in place of each kernel.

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

// The number of kernel variants depends on the build. All six argument registers are passed on.
uintptr_t choose_kernel(uintptr_t stub, uintptr_t device, uintptr_t first, uintptr_t second,
                        uintptr_t third, uintptr_t fourth) {
  const auto function =
      call<uintptr_t>(original_get_call_ptr, stub, device, first, second, third, fourth);
  const uintptr_t trampoline = find_kernel(function).entry.trampoline;
  return trampoline != 0 ? trampoline : function;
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
}  // namespace opprof::torch
