// Hooks the functions through which NumPy reports its arrays to tracemalloc, even when that is off.

#include "base/atomics.h"
#include "hooks/got.h"
#include "memory/tensor_memory.h"
#include "module_parts.h"

namespace opprof::numpy {
namespace {

TensorLevels levels("numpy", "NumPy arrays", "NumPy arrays made while recording");
uintptr_t original_track, original_untrack;

int on_track(unsigned domain, uintptr_t address, size_t bytes) {
  tensor_allocated(&levels, kNoDevice, address, bytes);
  return call<int>(original_track, domain, address, bytes);
}

int on_untrack(unsigned domain, uintptr_t address) {
  if (load(follows_tensors) && address != 0) {
    if (const uint64_t bytes = tensor_freed(&levels, kNoDevice, address)) {
      count_tensor_bytes(-static_cast<int64_t>(bytes));
    }
  }
  return call<int>(original_untrack, domain, address);
}

PyObject* py_hooks(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "kk", &original_track, &original_untrack)) return nullptr;
  if (original_track == 0 || original_untrack == 0) {
    return PyErr_Format(PyExc_LookupError, "no target");
  }
  return Py_BuildValue("NN", address_as_int(on_track), address_as_int(on_untrack));
}

PyMethodDef functions[] = {
    {"hooks", py_hooks, METH_VARARGS, nullptr},
    {},
};

const NativePart part("numpy_memory", functions);

}  // namespace
}  // namespace opprof::numpy
