#include "call_sites/layer_paths.h"

#include <algorithm>
#include <utility>

#include "base/owned_object.h"
#include "base/text_buffer.h"
#include "base/vectorcall.h"

namespace opprof {
namespace {

constexpr uint64_t kPathLifetimeNs = 100'000'000;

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

std::string_view text_of_key(PyObject* key) {
  Py_ssize_t size;
  const char* text = PyUnicode_AsUTF8AndSize(key, &size);
  if (text == nullptr) PyErr_Clear();
  return text != nullptr ? std::string_view(text, static_cast<size_t>(size)) : "?";
}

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

// `model` is the parent if that is the outermost layer, whose name is no part of a path.
BreakdownId child_path(BreakdownId parent, PyObject* model, std::string_view name) {
  if (parent == overflow_breakdown(Breakdown::kModule)) return parent;
  if (model != nullptr) return claim(name, model);
  TextBuffer path;
  if (parent != kNoBreakdown) {
    path.add(text_of_breakdown(parent));
    path.add('.');
  }
  path.add(name);
  return intern_breakdown(Breakdown::kModule, path.text());
}

BreakdownId class_path(BreakdownId parent, PyObject* model, PyObject* layer) {
  TextBuffer name;
  name.add('(');
  name.add(class_name(layer));
  name.add(')');
  return child_path(parent, model, name.text());
}

PyObject* callback_for_dead_layers();

// The last known path of each layer, which any thread may read. A word holds the top 48 bits of a
// fingerprint, and the path. It is cleared when the layer dies, since a new one may get its
// address.
class KnownPaths {
 public:
  BreakdownId find(PyObject* layer) const {
    const uint64_t fingerprint = fingerprint_of(layer);
    for (size_t way = 0; way < kWays; ++way) {
      const uint64_t word = load(words_[index_of(fingerprint, way)]);
      if ((word ^ fingerprint) >> 16 == 0) return static_cast<BreakdownId>(word);
    }
    return kNoBreakdown;
  }

  void add(PyObject* layer, BreakdownId path) {
    const uint64_t fingerprint = fingerprint_of(layer);
    size_t way = 0;
    for (; way < kWays; ++way) {
      const uint64_t word = words_[index_of(fingerprint, way)];
      if (word == 0 || (word ^ fingerprint) >> 16 == 0) break;
    }
    if (way == kWays) way = ++evictions_ % kWays;
    const size_t index = index_of(fingerprint, way);
    if ((words_[index] ^ fingerprint) >> 16 != 0) {
      PyObject* callback = callback_for_dead_layers();
      PyObject* reference = callback != nullptr ? PyWeakref_NewRef(layer, callback) : nullptr;
      if (reference == nullptr) return PyErr_Clear();
      Py_XDECREF(std::exchange(references_[index], reference));
    }
    publish(words_[index], fingerprint >> 16 << 16 | path);
  }

  void remove(PyObject* reference) {
    PyObject** found = std::find(references_, references_ + kSize, reference);
    if (found != references_ + kSize) remove_at(static_cast<size_t>(found - references_));
  }

  void clear() {
    for (size_t index = 0; index < kSize; ++index) {
      if (references_[index] != nullptr) remove_at(index);
    }
  }

 private:
  static constexpr size_t kSize = 1 << 14, kWays = 8;

  static uint64_t fingerprint_of(PyObject* layer) {
    const uint64_t type =
        hash_word(reinterpret_cast<uintptr_t>(Py_TYPE(layer)) + breakdown_epoch());
    return hash_word(reinterpret_cast<uintptr_t>(layer) ^ type);
  }

  static size_t index_of(uint64_t fingerprint, size_t way) {
    return ((fingerprint >> 40) + way) % kSize;
  }

  void remove_at(size_t index) {
    publish(words_[index], uint64_t{0});
    Py_DECREF(std::exchange(references_[index], nullptr));
  }

  uint64_t words_[kSize];
  PyObject* references_[kSize];  // weak
  size_t evictions_;
} known_paths;

PyObject* py_on_dead_layer(PyObject*, PyObject* reference) {
  known_paths.remove(reference);
  Py_RETURN_NONE;
}

// The usual way into a C function checks the recursion limit, and would print an error there.
PyObject* call_at_any_depth(PyObject*, PyObject* const* arguments, size_t count, PyObject*) {
  return py_on_dead_layer(nullptr, positional_count(count) > 0 ? arguments[0] : Py_None);
}

PyObject* callback_for_dead_layers() {
  static PyMethodDef definition = {"opprof_forget_layer", py_on_dead_layer, METH_O, nullptr};
  static PyObject* callback = nullptr;
  if (callback == nullptr) {
    callback = PyCFunction_New(&definition, nullptr);
    if (callback != nullptr) vectorcall_of(callback) = call_at_any_depth;
  }
  return callback;
}

// Whether an op has needed the path of a layer that the hook did not see being called.
bool are_known_paths_used = false;

constexpr int kNearLevels = 2, kFarLevels = 8;

// Looks for one layer among the descendants of others.
class Search {
 public:
  Search(PyObject* children_attribute, PyObject* wanted)
      : children_attribute_(children_attribute), wanted_(wanted) {}

  ~Search() {
    for (int index = 0; index < key_count_; ++index) Py_DECREF(keys_[index]);
  }

  bool finds_below(PyObject* layer, int levels) {
    PyObject* children = --visits_left_ > 0 ? filled_dict(layer, children_attribute_) : nullptr;
    if (children == nullptr) return false;
    const bool found = finds_child(children) || (levels > 1 && finds_deeper(children, levels - 1));
    Py_DECREF(children);
    return found;
  }

  // Returns the path of the layer that has been found below `outer`.
  BreakdownId path_below(const OpenLayer& outer) const {
    BreakdownId path = outer.path;
    bool outer_is_model = outer.is_model;
    for (int index = key_count_; index-- > 0; outer_is_model = false) {
      path = child_path(path, outer_is_model ? outer.object : nullptr, text_of_key(keys_[index]));
    }
    return path;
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

  PyObject* children_attribute_;
  PyObject* wanted_;
  PyObject* keys_[kFarLevels];  // innermost first
  int key_count_ = 0;
  int visits_left_ = 1 << 15;
};

// Notes the paths of a layer's descendants, for those whose `forward` is called directly.
void note_descendants(const OpenLayer& outer, PyObject* children_attribute, int levels,
                      int& visits_left) {
  const OwnedObject children(filled_dict(outer.object, children_attribute));
  PyObject *key, *child;
  for (Py_ssize_t at = 0; children != nullptr && PyDict_Next(children, &at, &key, &child);) {
    if (child == Py_None || --visits_left < 0) continue;
    const OwnedObject held(Py_NewRef(child));
    const BreakdownId path =
        child_path(outer.path, outer.is_model ? outer.object : nullptr, text_of_key(key));
    known_paths.add(child, path);
    if (levels > 1)
      note_descendants({child, path, false}, children_attribute, levels - 1, visits_left);
  }
}

BreakdownId path_of_model(PyObject* model, PyObject* children_attribute, bool is_new) {
  const BreakdownId path = class_path(kNoBreakdown, nullptr, model);
  if (is_new || load(are_known_paths_used)) {
    int visits_left = 4096;
    note_descendants({model, path, true}, children_attribute, 2 * kFarLevels, visits_left);
  }
  return path;
}

BreakdownId path_within(const OpenLayer* open, uint32_t count, PyObject* layer,
                        PyObject* children_attribute) {
  // A layer that is in no model, such as one made on the spot, would cost a whole search each time.
  static uint64_t unowned_layers[256];
  const OpenLayer& parent = open[count - 1];
  const uint64_t unowned = hash_of(class_name(layer)) ^ reinterpret_cast<uintptr_t>(layer) ^
                           (uint64_t{breakdown_epoch()} << 16 | parent.path) << 32;
  uint64_t& remembered = unowned_layers[hash_word(unowned) >> 56];

  Search search(children_attribute, layer);
  uint32_t level = count - 1;
  bool is_found = search.finds_below(parent.object, kNearLevels);
  for (uint32_t next = count; !is_found && remembered != unowned && next > 0;) {
    level = --next;
    if (open[level].object == layer) return open[level].path;
    is_found = search.finds_below(open[level].object, kFarLevels);
  }
  if (!is_found) {
    remembered = unowned;
    return class_path(parent.path, parent.is_model ? parent.object : nullptr, layer);
  }
  const BreakdownId path = search.path_below(open[level]);
  known_paths.add(layer, path);
  return path;
}

}  // namespace

BreakdownId look_up_path(ThreadState& thread, PyObject* layer, PyObject* children_attribute) {
  const uint32_t depth = thread.open_layers, epoch = breakdown_epoch();
  const BreakdownId parent = depth > 0 ? thread.layers[depth - 1].path : BreakdownId{kNoBreakdown};
  CachedPath& entry = cache_entry(layer, parent);
  const BreakdownId path =
      depth > 0 ? path_within(thread.layers, depth, layer, children_attribute)
                : path_of_model(layer, children_attribute, !is_entry_of(entry, layer, parent));
  PyObject* reference = PyWeakref_NewRef(layer, nullptr);
  if (reference == nullptr) {
    PyErr_Clear();
    return path;
  }
  const CachedPath found{reference, thread.clock.now() + kPathLifetimeNs, epoch, parent, path};
  Py_XDECREF(std::exchange(entry, found).reference);
  return path;
}

BreakdownId last_known_path(PyObject* layer) {
  if (!load(are_known_paths_used)) publish(are_known_paths_used, true);
  return known_paths.find(layer);
}

BreakdownId path_by_class(BreakdownId parent, PyObject* layer) {
  // The outermost layer's path is the only one that is a class name in parentheses and no more.
  const std::string_view outer = parent != kNoBreakdown ? text_of_breakdown(parent) : "";
  const bool is_model = outer.rfind('(') == 0 && outer.back() == ')';
  return class_path(is_model ? BreakdownId{kNoBreakdown} : parent, nullptr, layer);
}

void forget_layer_paths() {
  known_paths.clear();
  for (CachedPath& entry : cached_paths) {
    if (entry.reference != nullptr) Py_DECREF(std::exchange(entry, {}).reference);
  }
}

}  // namespace opprof
