#include "adapters/torch/compiled.h"

#include <utility>

#include "core/breakdowns.h"
#include "core/op_stack.h"
#include "core/recording.h"
#include "module_parts.h"

namespace opprof::torch {
namespace {

constexpr std::string_view kRegionPrefix = "Torch-Compiled Region: ";
constexpr size_t kMaxRegions = 4096;

// Bytes, by the number of Dynamo's frame. A region begins under the GIL, which guards these.
PyObject* region_names[kMaxRegions];

std::string_view text_in(PyObject* bytes) {
  return {PyBytes_AsString(bytes), static_cast<size_t>(PyBytes_Size(bytes))};
}

// A wrapper's `self` is a tuple of the original function, its name and, for a kernel, its line.
template <OpRole kRole>
PyObject* call_as_op(PyObject* self, PyObject* arguments, PyObject* keywords) {
  PyObject* original = PyTuple_GetItem(self, 0);
  ThreadState* thread = is_recording() ? this_thread() : nullptr;
  if (thread == nullptr || thread->inside_operator) {
    return PyObject_Call(original, arguments, keywords);
  }
  const NameId name = intern_name(text_in(PyTuple_GetItem(self, 1)), Framework::kTorch, Span::kOp);
  const std::string_view line = kRole == OpRole::kOperator ? text_in(PyTuple_GetItem(self, 2)) : "";
  const BreakdownId site =
      line.empty() ? BreakdownId{kNoBreakdown} : intern_breakdown(Breakdown::kSite, line);
  const OpKey key = thread->new_op_key();
  if (begin_op(*thread, key, name, kRole) && kRole == OpRole::kOperator) {
    make_all_compute(*thread);
    set_breakdown(*thread, Breakdown::kSite, site);
  }
  PyObject* result = PyObject_Call(original, arguments, keywords);
  if (opprof_thread == thread) end_op(*thread, key);
  return result;
}

template <OpRole kRole>
PyObject* new_wrapper(PyObject* self) {
  static PyMethodDef definition = {
      "timed", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call_as_op<kRole>)),
      METH_VARARGS | METH_KEYWORDS, nullptr};
  return PyCFunction_New(&definition, self);
}

PyObject* py_kernel(PyObject*, PyObject* arguments) {
  PyObject *original, *name, *line;
  if (!PyArg_ParseTuple(arguments, "OSS", &original, &name, &line)) return nullptr;
  return new_wrapper<OpRole::kOperator>(arguments);
}

PyObject* py_custom_op(PyObject*, PyObject* arguments) {
  PyObject *original, *name;
  if (!PyArg_ParseTuple(arguments, "OS", &original, &name)) return nullptr;
  return new_wrapper<OpRole::kContainer>(arguments);
}

PyObject* py_name_region(PyObject*, PyObject* arguments) {
  size_t frame;
  PyObject* name;
  if (!PyArg_ParseTuple(arguments, "kS", &frame, &name)) return nullptr;
  if (frame < kMaxRegions) Py_XDECREF(std::exchange(region_names[frame], Py_NewRef(name)));
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"kernel", py_kernel, METH_VARARGS, nullptr},
    {"custom_op", py_custom_op, METH_VARARGS, nullptr},
    {"name_region", py_name_region, METH_VARARGS, nullptr},
    {},
};

const NativePart part("torch_compiled", functions);

}  // namespace

std::string_view name_with_function(std::string_view name) {
  if (name.rfind(kRegionPrefix, 0) != 0) return name;
  size_t frame = 0, at = kRegionPrefix.size();
  for (; at < name.size() && name[at] >= '0' && name[at] <= '9' && frame < kMaxRegions; ++at) {
    frame = frame * 10 + static_cast<size_t>(name[at] - '0');
  }
  const bool is_named = at > kRegionPrefix.size() && frame < kMaxRegions && region_names[frame];
  return is_named ? text_in(region_names[frame]) : name;
}

bool has_begun_in_wrapper(ThreadState& thread, NameId name) {
  // Only the keys that opprof makes itself are odd.
  return thread.depth > 0 && thread.top().name == name && (load(thread.top().key) & 1) != 0;
}

}  // namespace opprof::torch
