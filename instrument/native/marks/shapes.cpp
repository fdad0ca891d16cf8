// opprof.shapes(), with which an op mark tells the shapes of its inputs.

#include "marks/shapes.h"

#include "base/items.h"
#include "call_sites/sampling.h"
#include "call_sites/shapes.h"
#include "marks/sink.h"
#include "module_parts.h"
#include "tasks/tasks.h"

namespace opprof {
namespace {

// Returns -1 for anything but a size, such as None or a symbol.
long long size_of(PyObject* size) {
  int overflow;
  return PyLong_Check(size) ? PyLong_AsLongLongAndOverflow(size, &overflow) : -1;
}

void add_sizes(ShapeText& shape, const Items& sizes) {
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (size_of(sizes[index]) < 0) return shape.add_tensor_of_unknown_size("");
  }
  shape.add_tensor("", sizes.size(),
                   [&](size_t index) { return static_cast<uint64_t>(size_of(sizes[index])); });
}

PyObject* py_shapes(PyObject*, PyObject* const* shapes, Py_ssize_t count) {
  // A wrong argument is an error whether or not the program is being profiled.
  for (Py_ssize_t index = 0; index < count; ++index) {
    if (!Items(shapes[index]).is_sequence()) {
      return PyErr_Format(PyExc_TypeError,
                          "a shape is a tuple or a list of sizes: write opprof.shapes(x.shape)");
    }
  }
  const auto* sink = active_sink<ExtensionSink>();
  if (sink != nullptr && sink->size > offsetof(ExtensionSink, set_shapes)) {
    sink->set_shapes(shapes, static_cast<size_t>(count));
  }
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"shapes", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(py_shapes)), METH_FASTCALL,
     "shapes(*shapes)\n--\n\nTell the running op mark the shapes of its inputs."},
    {},
};

const NativePart part([](PyObject* module) { return PyModule_AddFunctions(module, functions); });

}  // namespace

void set_shapes_of_mark(PyObject* const* shapes, size_t count) {
  follow_contexts_for_mark();
  ThreadState* thread = opprof_thread;
  if (thread == nullptr || thread->depth == 0 || !choose_shapes_of_mark(thread->top())) return;
  ShapeText shape;
  for (size_t index = 0; index < count; ++index) add_sizes(shape, Items(shapes[index]));
  set_shape(*thread, shape);
}

}  // namespace opprof
