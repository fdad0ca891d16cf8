// Makes a step of each call of a session's run methods. Being native, the wrapper adds no frame to
// a traceback or to a sampled stack.

#include <cstdlib>
#include <cstring>

#include "core/recording.h"
#include "module_parts.h"
#include "steps/models.h"

namespace opprof::onnxruntime {
namespace {

PyObject* run_as_step(PyObject* original, PyObject* arguments, PyObject* keywords) {
  ThreadState* thread = is_recording() ? this_thread() : nullptr;
  ModelCall call;
  if (thread != nullptr) {
    call = begin_graph_run(*thread, original, StepPart::kForward, "InferenceSession.run");
  }
  PyObject* result = PyObject_Call(original, arguments, keywords);
  end_model_call(call);
  return result;
}

// The definition is never freed: the program may keep a bound method for as long as it likes.
PyObject* py_as_step(PyObject*, PyObject* arguments) {
  PyObject* original;
  const char *name, *doc;
  if (!PyArg_ParseTuple(arguments, "Oss", &original, &name, &doc)) return nullptr;
  auto* definition = static_cast<PyMethodDef*>(malloc(sizeof(PyMethodDef)));
  if (definition == nullptr || (name = strdup(name)) == nullptr) {
    free(definition);
    return PyErr_NoMemory();
  }
  *definition = {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(run_as_step)),
                 METH_VARARGS | METH_KEYWORDS, strdup(doc)};
  return PyCFunction_NewEx(definition, original, nullptr);
}

PyMethodDef functions[] = {{"as_step", py_as_step, METH_VARARGS, nullptr}, {}};

const NativePart part{"onnxruntime_runs", functions};

}  // namespace
}  // namespace opprof::onnxruntime
