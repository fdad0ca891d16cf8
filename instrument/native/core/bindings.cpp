// The Python bindings that switch the recording on and off.

#include "core/mapping.h"
#include "core/recording.h"
#include "core/segment.h"
#include "lifecycle/callback_thread.h"
#include "lifecycle/leases.h"
#include "marks/sink.h"
#include "module_parts.h"

namespace opprof {
namespace {

PyObject* py_open_segment(PyObject*, PyObject*) {
  const bool is_new = !owns_segment() || !has_descriptor();
  const bool is_mapped = is_new ? open_segment() : remap_segment();
  return is_mapped ? PyBool_FromLong(is_new) : PyErr_SetFromErrno(PyExc_OSError);
}

PyObject* py_unmap_tables(PyObject*, PyObject*) {
  unmap_tables();
  Py_RETURN_NONE;
}

PyObject* py_set_held(PyObject*, PyObject* held) {
  set_held(held == Py_True);
  Py_RETURN_NONE;
}

PyObject* py_is_watched(PyObject*, PyObject*) { return PyBool_FromLong(is_watched()); }

PyObject* py_is_recording(PyObject*, PyObject*) {
  TableLock lock;  // waits for a check_viewers() that is under way
  return PyBool_FromLong(is_recording());
}

PyObject* py_set_agent_callback(PyObject*, PyObject* arguments) {
  PyObject *function, *pause;
  if (!PyArg_ParseTuple(arguments, "OO", &function, &pause)) return nullptr;
  set_agent_callback(function == Py_None ? nullptr : function, pause);
  Py_RETURN_NONE;
}

PyObject* py_active_segment(PyObject*, PyObject*) {
  size_t size;
  const auto* sink = active_sink<MarkSink>();
  void* memory = sink != nullptr ? sink->active_segment(&size) : nullptr;
  if (memory == nullptr) Py_RETURN_NONE;
  constexpr int kReadOnly = 0x100;  // PyBUF_READ, which the stable ABI names only from 3.11
  return PyMemoryView_FromMemory(static_cast<char*>(memory), static_cast<Py_ssize_t>(size),
                                 kReadOnly);
}

PyObject* py_start(PyObject*, PyObject* arguments) {
  int nested, assumes_viewer;
  uint64_t warmup_ns;
  if (!PyArg_ParseTuple(arguments, "pkp", &nested, &warmup_ns, &assumes_viewer)) return nullptr;
  if (!owns_segment()) return PyErr_Format(PyExc_RuntimeError, "no segment is open");
  set_assumes_viewer(assumes_viewer != 0);
  start_recording(nested != 0, warmup_ns);
  connect_marks(true);
  Py_RETURN_NONE;
}

PyObject* py_count_after(PyObject*, PyObject* arguments) {
  uint64_t delay_ns;
  if (!PyArg_ParseTuple(arguments, "k", &delay_ns)) return nullptr;
  if (owns_segment()) count_after(delay_ns);
  Py_RETURN_NONE;
}

PyObject* py_stop(PyObject*, PyObject*) {
  stop_recording();
  connect_marks(false);
  Py_RETURN_NONE;
}

PyObject* py_requested_options(PyObject*, PyObject*) {
  return PyLong_FromUnsignedLong(owns_segment() ? load(segment->control.requested_options) : 0);
}

PyObject* py_announce_options(PyObject*, PyObject* arguments) {
  uint64_t options;
  if (!PyArg_ParseTuple(arguments, "k", &options)) return nullptr;
  if (owns_segment()) __atomic_fetch_or(&segment->header.options, options, __ATOMIC_RELEASE);
  Py_RETURN_NONE;
}

PyObject* py_add_note(PyObject*, PyObject* arguments) {
  const char* text;
  Py_ssize_t length;
  if (!PyArg_ParseTuple(arguments, "y#", &text, &length)) return nullptr;
  if (owns_segment()) add_note({text, static_cast<size_t>(length)});
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"open_segment", py_open_segment, METH_NOARGS, nullptr},
    {"unmap_tables", py_unmap_tables, METH_NOARGS, nullptr},
    {"set_held", py_set_held, METH_O, nullptr},
    {"is_watched", py_is_watched, METH_NOARGS, nullptr},
    {"is_recording", py_is_recording, METH_NOARGS, nullptr},
    {"set_agent_callback", py_set_agent_callback, METH_VARARGS, nullptr},
    {"active_segment", py_active_segment, METH_NOARGS, nullptr},
    {"start", py_start, METH_VARARGS, nullptr},
    {"count_after", py_count_after, METH_VARARGS, nullptr},
    {"stop", py_stop, METH_NOARGS, nullptr},
    {"requested_options", py_requested_options, METH_NOARGS, nullptr},
    {"announce_options", py_announce_options, METH_VARARGS, nullptr},
    {"add_note", py_add_note, METH_VARARGS, nullptr},
    {},
};

int set_up(PyObject* module) {
  if (PyModule_AddIntConstant(module, "VERSION", kVersion) != 0) return -1;
  return PyModule_AddFunctions(module, functions);
}

const NativePart part(set_up);

}  // namespace
}  // namespace opprof
