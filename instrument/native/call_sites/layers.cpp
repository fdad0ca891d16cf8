// Tracks the path of the layer that is running, and makes a step of each call of the outermost
// model.
//
// CPython calls a function through a pointer in its object. The hook replaces that pointer in the
// function behind Module.__call__. It adds no frame and runs no Python, so tracers and compilers do
// not see it. Paths are looked up on each call, so no layer is kept alive and no address is cached.

#include "base/text_buffer.h"
#include "base/vectorcall.h"
#include "call_sites/python_frames.h"
#include "call_sites/sites.h"
#include "core/breakdowns.h"
#include "core/overhead_timer.h"
#include "module_parts.h"
#include "steps/models.h"

namespace opprof {
namespace {

// Describes one framework's base class of layers. Its references are never released.
struct LayerClass {
  PyObject* function;
  PyObject* code;
  PyObject* children_attribute;
  PyObject* parameters_attribute;
  Vectorcall original;
};

LayerClass classes[kFrameworkCount];
size_t class_count = 0;

// The offset of tp_name in a type object. layers.py tests it, and that of the call pointer.
constexpr uintptr_t kTypeName = 24;

std::string_view class_name(PyObject* object) {
  return read_at<const char*>(reinterpret_cast<uintptr_t>(Py_TYPE(object)) + kTypeName);
}

// Returns a new reference to the attribute, or null unless that is a dict with items. The class's
// __getattr__ is bypassed.
PyObject* filled_dict(PyObject* layer, PyObject* attribute) {
  PyObject* dict = PyObject_GenericGetAttr(layer, attribute);
  if (dict == nullptr) PyErr_Clear();
  if (dict != nullptr && !(PyDict_Check(dict) && PyDict_Size(dict) > 0)) Py_CLEAR(dict);
  return dict;
}

constexpr int kNearLevels = 2, kFarLevels = 8;

// Looks for one layer among the descendants of others.
class Search {
 public:
  Search(const LayerClass& kind, PyObject* wanted) : kind_(kind), wanted_(wanted) {}

  ~Search() {
    for (int index = 0; index < key_count_; ++index) Py_DECREF(keys_[index]);
  }

  bool finds_below(PyObject* layer, int levels) {
    PyObject* children =
        --visits_left_ > 0 ? filled_dict(layer, kind_.children_attribute) : nullptr;
    if (children == nullptr) return false;
    const bool found = finds_child(children) || (levels > 1 && finds_deeper(children, levels - 1));
    Py_DECREF(children);
    return found;
  }

  void add_route(TextBuffer& path) const {
    for (int index = key_count_; index-- > 0;) {
      Py_ssize_t size;
      const char* key = PyUnicode_AsUTF8AndSize(keys_[index], &size);
      if (key == nullptr) PyErr_Clear();
      path.add(key != nullptr ? std::string_view(key, static_cast<size_t>(size)) : "?");
      if (index > 0) path.add('.');
    }
  }

 private:
  bool finds_child(PyObject* children) {
    PyObject *key, *child;
    for (Py_ssize_t at = 0; PyDict_Next(children, &at, &key, &child);) {
      if (child != wanted_) continue;
      keys_[key_count_++] = Py_NewRef(key);
      return true;
    }
    return false;
  }

  bool finds_deeper(PyObject* children, int levels) {
    PyObject *key, *child;
    for (Py_ssize_t at = 0; PyDict_Next(children, &at, &key, &child);) {
      if (child == Py_None) continue;
      Py_INCREF(key);
      Py_INCREF(child);
      const bool found = finds_below(child, levels);
      Py_DECREF(child);
      if (found) {
        keys_[key_count_++] = key;
        return true;
      }
      Py_DECREF(key);
    }
    return false;
  }

  const LayerClass& kind_;
  PyObject* wanted_;
  PyObject* keys_[kFarLevels];  // innermost first
  int key_count_ = 0;
  int visits_left_ = 1 << 15;
};

// Interns a path directly below a model. Two models may both have a layer "0", so the model that
// comes second gets its class name as a prefix.
BreakdownId claim(std::string_view path, PyObject* model) {
  static struct {
    uint32_t epoch, model;
  } claims[kBreakdownValues * kBreakdownCount];
  const BreakdownId id = intern_breakdown(Breakdown::kModule, path);
  const auto claimant = static_cast<uint32_t>(hash_of(class_name(model)) >> 32);
  if (claims[id].epoch != breakdown_epoch()) claims[id] = {breakdown_epoch(), claimant};
  if (claims[id].model == claimant || id == overflow_breakdown(Breakdown::kModule)) return id;
  TextBuffer longer;
  longer.add(class_name(model));
  longer.add(':');
  longer.add(path);
  return intern_breakdown(Breakdown::kModule, longer.text());
}

void add_class_name(TextBuffer& path, PyObject* layer) {
  path.add('(');
  path.add(class_name(layer));
  path.add(')');
}

// Builds a layer's path. If `search` is null, the layer is named after its class.
BreakdownId path_below(const OpenLayer& outer, bool outer_is_model, PyObject* layer,
                       const Search* search) {
  if (outer.path == overflow_breakdown(Breakdown::kModule)) return outer.path;
  TextBuffer path;
  if (!outer_is_model) {
    path.add(text_of_breakdown(outer.path));
    path.add('.');
  }
  search != nullptr ? search->add_route(path) : add_class_name(path, layer);
  return outer_is_model ? claim(path.text(), outer.object)
                        : intern_breakdown(Breakdown::kModule, path.text());
}

BreakdownId path_within(const LayerClass& kind, const OpenLayer* open, uint32_t count,
                        PyObject* layer) {
  const OpenLayer& parent = open[count - 1];
  Search search(kind, layer);
  if (search.finds_below(parent.object, kNearLevels)) {
    return path_below(parent, count == 1, layer, &search);
  }
  // A layer that is in no model, such as one made on the spot, would cost a whole search each time.
  static uint64_t unowned_layers[256];
  const uint64_t unowned = hash_of(class_name(layer)) ^ reinterpret_cast<uintptr_t>(layer) ^
                           (uint64_t{breakdown_epoch()} << 16 | parent.path) << 32;
  uint64_t& remembered = unowned_layers[hash_word(unowned) >> 56];
  for (uint32_t level = count; remembered != unowned && level-- > 0;) {
    if (open[level].object == layer) return open[level].path;
    if (search.finds_below(open[level].object, kFarLevels)) {
      return path_below(open[level], level == 0, layer, &search);
    }
  }
  remembered = unowned;
  return path_below(parent, count == 1, layer, nullptr);
}

// Returns the outermost layer whose call began before the hook was installed, or null.
PyObject* running_model(const LayerClass& kind) {
  uintptr_t model = 0;
  auto frame = PythonFrame<TrustedMemory>::innermost();
  for (int left = kMaxPythonFrames; frame.exists() && left > 0; --left, frame = frame.caller()) {
    if (frame.code() == reinterpret_cast<uintptr_t>(kind.code)) model = frame.first_argument();
  }
  return reinterpret_cast<PyObject*>(model);
}

// Returns whether the layer is the outermost.
[[gnu::noinline]] bool enter_layer(ThreadState& thread, const LayerClass& kind, PyObject* layer) {
  const OverheadTimer timer(thread);
  const uint32_t depth = thread.open_layers;
  BreakdownId path;
  if (depth > 0) {
    path = path_within(kind, thread.layers, depth, layer);
  } else if (PyObject* model = running_model(kind)) {
    TextBuffer name;
    add_class_name(name, model);
    thread.layers[0] = {model, intern_breakdown(Breakdown::kModule, name.text())};
    thread.layers[1] = {layer, path_within(kind, thread.layers, 1, layer)};
    thread.open_layers = 2;
    return false;
  } else {
    TextBuffer name;
    add_class_name(name, layer);
    path = intern_breakdown(Breakdown::kModule, name.text());
  }
  thread.layers[depth] = {layer, path};
  thread.open_layers = depth + 1;
  return depth == 0;
}

PyObject* call_layer(PyObject* function, PyObject* const* arguments, size_t count_and_flag,
                     PyObject* keywords) {
  const LayerClass* kind = classes;
  while (kind->function != function) ++kind;
  const bool has_self = positional_count(count_and_flag) != 0;
  ThreadState* thread = has_self && load(records_sites) && is_recording() ? this_thread() : nullptr;
  if (thread != nullptr && thread->layers_epoch != breakdown_epoch()) {
    thread->layers_epoch = breakdown_epoch();
    thread->open_layers = 0;
  }
  if (thread == nullptr || thread->open_layers == kMaxOpenLayers) {
    return kind->original(function, arguments, count_and_flag, keywords);
  }
  const uint32_t depth = thread->open_layers;
  ModelCall model_call;
  if (enter_layer(*thread, *kind, arguments[0])) {
    model_call = begin_model_call(*thread, {arguments, count_and_flag, keywords,
                                            kind->children_attribute, kind->parameters_attribute});
  }
  PyObject* result = kind->original(function, arguments, count_and_flag, keywords);
  // A new recording may have emptied the stack, and raising the depth would bring ended calls back.
  if (thread == opprof_thread) thread->open_layers = std::min(thread->open_layers, depth);
  end_model_call(model_call);
  return result;
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  LayerClass kind;
  if (!PyArg_ParseTuple(arguments, "OOUU", &kind.function, &kind.code, &kind.children_attribute,
                        &kind.parameters_attribute)) {
    return nullptr;
  }
  Vectorcall& pointer = vectorcall_of(kind.function);
  auto is_same = [&](const LayerClass& other) { return other.function == kind.function; };
  LayerClass* known = std::find_if(classes, classes + class_count, is_same);
  if (known == classes + class_count && class_count < kFrameworkCount) {
    Py_INCREF(arguments);
    kind.original = pointer;
    classes[class_count++] = kind;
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
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"hook", py_hook, METH_VARARGS, nullptr},
    {"unhook_all", py_unhook_all, METH_NOARGS, nullptr},
    {},
};

const NativePart part("layers", functions);

}  // namespace
}  // namespace opprof
