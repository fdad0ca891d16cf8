#include "core/thread_counts.h"

#include <algorithm>

#include "core/segment.h"
#include "module_parts.h"

namespace opprof {
namespace {

uintptr_t getters[kFrameworkCount];

PyObject* py_set_getter(PyObject*, PyObject* arguments) {
  uint8_t framework;
  uintptr_t getter;
  if (!PyArg_ParseTuple(arguments, "bk", &framework, &getter)) return nullptr;
  if (framework >= kFrameworkCount) return PyErr_Format(PyExc_ValueError, "no such framework");
  publish(getters[framework], getter);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"set_getter", py_set_getter, METH_VARARGS, nullptr},
    {},
};

const NativePart part("thread_counts", functions);

}  // namespace

void read_thread_count(ThreadState& thread, NameId op) {
  const uint8_t framework = segment->names[op].framework % kFrameworkCount;
  if (const uintptr_t getter = load(getters[framework])) {
    const int count = std::clamp(reinterpret_cast<int (*)()>(getter)(), 0, UINT16_MAX);
    thread.record->thread_counts[framework] = static_cast<uint16_t>(count);
  }
}

}  // namespace opprof
