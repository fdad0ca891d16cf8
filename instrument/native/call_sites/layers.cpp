// CPython calls a function through a pointer in its object. The hook replaces that pointer in the
// function behind Module.__call__. It adds no frame and runs no Python, so tracers and compilers do
// not see it. A direct call of `forward` bypasses the hook, and is found among the Python frames.

#include "call_sites/layers.h"

#include <algorithm>

#include "base/vectorcall.h"
#include "call_sites/backward.h"
#include "call_sites/layer_paths.h"
#include "call_sites/python_frames.h"
#include "core/overhead_timer.h"
#include "module_parts.h"
#include "steps/models.h"

namespace opprof {
namespace {

using Frame = PythonFrame<TrustedMemory>;

// Describes one framework's base class of layers. Its references are never released.
struct LayerClass {
  PyObject* function;
  PyObject* code;
  PyObject* base;
  PyObject* children_attribute;
  PyObject* parameters_attribute;
  Vectorcall original;
};

LayerClass classes[kFrameworkCount];
size_t class_count = 0;

PyObject* forward_name;  // interned, as the name in a code object is

// Offsets in a code object, which features/layers.py finds.
struct {
  uint32_t name, argument_count;
} code_layout;

// The offset of the object in a cell. features/layers.py tests it.
constexpr uintptr_t kCellContents = 16;
PyTypeObject* cell_type;

bool is_hooked_call(Frame frame) {
  const auto* code = reinterpret_cast<PyObject*>(frame.code());
  auto has_code = [code](const LayerClass& kind) { return kind.code == code; };
  return std::any_of(classes, classes + load(class_count), has_code);
}

// Returns the frame's first argument if that is a layer.
PyObject* layer_as_self(Frame frame) {
  if (read_at<int>(frame.code() + code_layout.argument_count) == 0) return nullptr;
  uintptr_t self = frame.first_argument();
  if (self == 0) return nullptr;
  // An argument that a comprehension or an inner function uses is kept in a cell.
  if (Py_TYPE(reinterpret_cast<PyObject*>(self)) == cell_type) {
    self = read_at<uintptr_t>(self + kCellContents);
  }
  auto* object = reinterpret_cast<PyObject*>(self);
  auto is_base = [object](const LayerClass& kind) {
    return PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(kind.base)) != 0;
  };
  const bool is_layer = self != 0 && std::any_of(classes, classes + load(class_count), is_base);
  return is_layer ? object : nullptr;
}

PyObject* layer_running_forward(Frame frame) {
  const bool is_forward = read_at<PyObject*>(frame.code() + code_layout.name) == forward_name;
  return is_forward ? layer_as_self(frame) : nullptr;
}

// Returns the outermost layer that is running although the hook has not seen its call, or null.
// Either its `forward` was called directly, or the call began before the hook was installed.
PyObject* unseen_model() {
  PyObject* model = nullptr;
  Frame frame = Frame::innermost();
  for (int left = kMaxPythonFrames; frame.exists() && left > 0; --left, frame = frame.caller()) {
    PyObject* layer = is_hooked_call(frame) ? layer_as_self(frame) : layer_running_forward(frame);
    if (layer != nullptr) model = layer;
  }
  return model;
}

void push_layer(ThreadState& thread, const LayerClass& kind, PyObject* layer) {
  const BreakdownId path = path_of_call(thread, layer, kind.children_attribute);
  thread.layers[thread.open_layers++] = {layer, path, false};
}

void push_outermost_layer(ThreadState& thread, const LayerClass& kind, PyObject* layer) {
  // Backward calls a checkpointed layer again, without the model that holds it.
  if (const BreakdownId path =
          open_node(thread) ? last_known_path(layer) : BreakdownId{kNoBreakdown}) {
    thread.layers[thread.open_layers++] = {layer, path, false};
  } else {
    push_layer(thread, kind, layer);
    thread.layers[0].is_model = true;
  }
}

// A new recording may have emptied the stack, and raising the depth would bring ended calls back.
void pop_layers(ThreadState& thread, uint32_t depth) {
  if (&thread == opprof_thread) thread.open_layers = std::min(thread.open_layers, depth);
}

// Returns whether the layer is the outermost.
bool push_first_layer(ThreadState& thread, const LayerClass& kind, PyObject* layer) {
  const OverheadTimer timer(thread);
  thread.layers_epoch = breakdown_epoch();
  thread.open_layers = 0;
  PyObject* model = unseen_model();
  push_outermost_layer(thread, kind, model != nullptr ? model : layer);
  if (model != nullptr) push_layer(thread, kind, layer);
  return model == nullptr;
}

[[gnu::noinline]] PyObject* call_first_layer(const LayerClass& kind, PyObject* const* arguments,
                                             size_t count_and_flag, PyObject* keywords) {
  ThreadState* thread = this_thread();
  if (thread == nullptr) return kind.original(kind.function, arguments, count_and_flag, keywords);
  ModelCall model_call;
  if (push_first_layer(*thread, kind, arguments[0])) {
    model_call = begin_model_call(*thread, {arguments, count_and_flag, keywords,
                                            kind.children_attribute, kind.parameters_attribute});
  }
  PyObject* result = kind.original(kind.function, arguments, count_and_flag, keywords);
  pop_layers(*thread, 0);
  end_model_call(model_call);
  return result;
}

PyObject* call_layer(PyObject* function, PyObject* const* arguments, size_t count_and_flag,
                     PyObject* keywords) {
  const LayerClass* kind = classes;
  while (rarely(kind->function != function)) ++kind;
  if (rarely(positional_count(count_and_flag) == 0 || !is_recording())) {
    return kind->original(function, arguments, count_and_flag, keywords);
  }
  ThreadState* thread = opprof_thread;
  if (rarely(thread == nullptr || thread->open_layers == 0 ||
             thread->layers_epoch != breakdown_epoch())) {
    return call_first_layer(*kind, arguments, count_and_flag, keywords);
  }
  const uint32_t depth = thread->open_layers;
  if (rarely(depth == kMaxOpenLayers)) {
    return kind->original(function, arguments, count_and_flag, keywords);
  }
  push_layer(*thread, *kind, arguments[0]);
  PyObject* result = kind->original(function, arguments, count_and_flag, keywords);
  pop_layers(*thread, depth);
  return result;
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  LayerClass kind;
  if (!PyArg_ParseTuple(arguments, "OOOUUUOII", &kind.function, &kind.code, &kind.base,
                        &kind.children_attribute, &kind.parameters_attribute, &forward_name,
                        &cell_type, &code_layout.name, &code_layout.argument_count)) {
    return nullptr;
  }
  Vectorcall& pointer = vectorcall_of(kind.function);
  auto is_same = [&](const LayerClass& other) { return other.function == kind.function; };
  LayerClass* known = std::find_if(classes, classes + class_count, is_same);
  if (known == classes + class_count && class_count < kFrameworkCount) {
    Py_INCREF(arguments);
    kind.original = pointer;
    classes[class_count] = kind;
    publish(class_count, class_count + 1);
  }
  // Another tool's hook may call ours, so replacing it could make an endless loop.
  if (known != classes + class_count && pointer == known->original) pointer = call_layer;
  return PyBool_FromLong(pointer == call_layer);
}

PyObject* py_unhook_all(PyObject*, PyObject*) {
  for (const LayerClass* kind = classes; kind != classes + class_count; ++kind) {
    Vectorcall& pointer = vectorcall_of(kind->function);
    if (pointer == call_layer) pointer = kind->original;
  }
  forget_layer_paths();
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"hook", py_hook, METH_VARARGS, nullptr},
    {"unhook_all", py_unhook_all, METH_NOARGS, nullptr},
    {},
};

const NativePart part("layers", functions);

}  // namespace

BreakdownId current_layer(ThreadState& thread) {
  const bool is_in_call = thread.open_layers > 0 && thread.layers_epoch == breakdown_epoch();
  const OpenLayer called = is_in_call ? thread.layers[thread.open_layers - 1] : OpenLayer{};
  if (load(class_count) == 0) return called.path;
  for (auto [frame, left] = std::pair(Frame::innermost(), kMaxPythonFrames);
       frame.exists() && left > 0; --left, frame = frame.caller()) {
    if (is_in_call && is_hooked_call(frame)) break;
    PyObject* layer = layer_running_forward(frame);
    if (layer == nullptr) continue;
    if (layer == called.object) break;
    const BreakdownId known = last_known_path(layer);
    return known != kNoBreakdown ? known : path_by_class(called.path, layer);
  }
  return called.path;
}

}  // namespace opprof
