// The native core as a Python module. _native.pyi documents each function.

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "adapters/cupy/bindings.h"
#include "adapters/paddle/events.h"
#include "adapters/torch/callbacks.h"
#include "base/atomics.h"
#include "core/bindings.h"
#include "cuda/bindings.h"
#include "hooks/got.h"
#include "hooks/trampolines.h"
#include "marks/types.h"
#include "module_parts.h"

namespace opprof {
namespace {

template <typename T = const void>
T* as_pointer(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

PyObject* from_pointer(const void* pointer) {
  return PyLong_FromVoidPtr(const_cast<void*>(pointer));
}

PyObject* py_is_read_only(PyObject*, PyObject* arguments) {
  uintptr_t slot;
  if (!PyArg_ParseTuple(arguments, "k", &slot)) return nullptr;
  return PyBool_FromLong(is_read_only(as_pointer<const void*>(slot)));
}

// Other threads may be calling through the slot.
PyObject* py_write_slot(PyObject*, PyObject* arguments) {
  uintptr_t slot, function;
  if (!PyArg_ParseTuple(arguments, "kk", &slot, &function)) return nullptr;
  publish(*as_pointer<uintptr_t>(slot), function);
  Py_RETURN_NONE;
}

PyObject* py_free(PyObject*, PyObject* arguments) {
  uintptr_t memory;
  if (!PyArg_ParseTuple(arguments, "k", &memory)) return nullptr;
  free(as_pointer<void>(memory));
  Py_RETURN_NONE;
}

PyObject* py_phase_trampoline(PyObject*, PyObject* arguments) {
  uintptr_t target;
  uint8_t phase;
  uint32_t stack_words;
  if (!PyArg_ParseTuple(arguments, "kbI", &target, &phase, &stack_words)) return nullptr;
  if (phase >= kPhaseCount) return PyErr_Format(PyExc_ValueError, "no such phase");
  return from_pointer(phase_trampoline(as_pointer(target), Phase{phase}, stack_words));
}

PyObject* py_op_trampoline(PyObject*, PyObject* arguments) {
  uintptr_t target;
  const char* name;
  uint8_t framework;
  uint32_t stack_words;
  if (!PyArg_ParseTuple(arguments, "ksbI", &target, &name, &framework, &stack_words))
    return nullptr;
  if (framework >= kFrameworkCount) return PyErr_Format(PyExc_ValueError, "no such framework");
  return from_pointer(op_trampoline(as_pointer(target), name, Framework{framework}, stack_words));
}

PyObject* py_torch_self_test(PyObject*, PyObject* arguments) {
  torch::Functions found;
  if (!PyArg_ParseTuple(arguments, "kkkkkkk", &found.add_global_callback,
                        &found.add_thread_local_callback, &found.remove_callback,
                        &found.step_callbacks_unless_empty, &found.name, &found.is_async,
                        &found.omp_ancestor_thread_num)) {
    return nullptr;
  }
  return PyBool_FromLong(torch::self_test(found));
}

PyObject* py_torch_add_callbacks(PyObject*, PyObject*) {
  torch::add_callbacks();
  Py_RETURN_NONE;
}

PyObject* py_torch_remove_callbacks(PyObject*, PyObject*) {
  torch::remove_callbacks();
  Py_RETURN_NONE;
}

PyObject* py_torch_stand_ins(PyObject*, PyObject*) {
  const torch::Functions ours = torch::stand_ins();
  return Py_BuildValue("kkk", ours.add_global_callback, ours.add_thread_local_callback,
                       ours.step_callbacks_unless_empty);
}

PyObject* py_torch_kernel_chooser(PyObject*, PyObject* arguments) {
  uintptr_t get_call_ptr;
  if (!PyArg_ParseTuple(arguments, "k", &get_call_ptr)) return nullptr;
  return from_pointer(torch::kernel_chooser(get_call_ptr));
}

PyObject* py_torch_add_kernel(PyObject*, PyObject* arguments) {
  uintptr_t kernel, trampoline;
  if (!PyArg_ParseTuple(arguments, "kk", &kernel, &trampoline)) return nullptr;
  torch::add_kernel(as_pointer(kernel), as_pointer(trampoline));
  Py_RETURN_NONE;
}

PyObject* py_paddle_stand_ins(PyObject*, PyObject* arguments) {
  paddle::Functions found;
  if (!PyArg_ParseTuple(arguments, "kkkkk", &found.begin_with_text, &found.begin_with_string,
                        &found.end, &found.is_enabled, &found.modern_name)) {
    return nullptr;
  }
  const paddle::Functions ours = paddle::stand_ins(found);
  return Py_BuildValue("kkkk", ours.begin_with_text, ours.begin_with_string, ours.end,
                       ours.is_enabled);
}

PyMethodDef functions[] = {
    {"is_read_only", py_is_read_only, METH_VARARGS, nullptr},
    {"write_slot", py_write_slot, METH_VARARGS, nullptr},
    {"free", py_free, METH_VARARGS, nullptr},
    {"phase_trampoline", py_phase_trampoline, METH_VARARGS, nullptr},
    {"op_trampoline", py_op_trampoline, METH_VARARGS, nullptr},
    {"torch_self_test", py_torch_self_test, METH_VARARGS, nullptr},
    {"torch_add_callbacks", py_torch_add_callbacks, METH_NOARGS, nullptr},
    {"torch_remove_callbacks", py_torch_remove_callbacks, METH_NOARGS, nullptr},
    {"torch_stand_ins", py_torch_stand_ins, METH_NOARGS, nullptr},
    {"torch_kernel_chooser", py_torch_kernel_chooser, METH_VARARGS, nullptr},
    {"torch_add_kernel", py_torch_add_kernel, METH_VARARGS, nullptr},
    {"paddle_stand_ins", py_paddle_stand_ins, METH_VARARGS, nullptr},
    {},
};

PyModuleDef_Slot slots[] = {
    {Py_mod_exec, reinterpret_cast<void*>(add_cupy_functions)},
    {Py_mod_exec, reinterpret_cast<void*>(add_mark_types)},
    {Py_mod_exec, reinterpret_cast<void*>(add_recording_functions)},
    {Py_mod_exec, reinterpret_cast<void*>(add_gpu_functions)},
    {Py_mod_exec, reinterpret_cast<void*>(NativePart::add_all)},
    {},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_native", nullptr, 0, functions, slots, nullptr, nullptr, nullptr,
};

}  // namespace
}  // namespace opprof

PyMODINIT_FUNC PyInit__native() { return PyModuleDef_Init(&opprof::definition); }
