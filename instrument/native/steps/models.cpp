#include "steps/models.h"

#include <algorithm>

#include "base/memory_access.h"
#include "base/owned_object.h"
#include "core/recording.h"

namespace opprof {
namespace {

// The offset of tp_name in a type object. features/layers.py tests it.
constexpr uintptr_t kTypeName = 24;

std::string_view class_name(PyObject* object) {
  return read_at<const char*>(reinterpret_cast<uintptr_t>(Py_TYPE(object)) + kTypeName);
}

// Whether the attribute is a dict with items. The class's __getattr__ is bypassed.
bool has_any(PyObject* layer, PyObject* attribute) {
  const OwnedObject dict(PyObject_GenericGetAttr(layer, attribute));
  if (dict == nullptr) PyErr_Clear();
  return dict != nullptr && PyDict_Check(dict.get()) && PyDict_Size(dict) > 0;
}

bool is_named_as_loss(std::string_view name) {
  for (const std::string_view ending : {"Loss", "Criterion"}) {
    if (name.size() >= ending.size() && name.rfind(ending) == name.size() - ending.size()) {
      return true;
    }
  }
  return false;
}

// A single layer with weights is the model only until one with layers of its own has run.
bool is_model(const ThreadState& thread, const LayerCall& call) {
  static uint32_t epoch_with_model = 0;
  PyObject* layer = call.arguments[0];
  // Backward calls layers again, to recompute what a checkpoint has not kept.
  auto is_framework_op = [](const OpFrame& frame) { return frame.role != OpRole::kMark; };
  if (std::any_of(thread.frames, thread.frames + thread.depth, is_framework_op)) return false;
  if (is_named_as_loss(class_name(layer))) return false;
  if (!has_any(layer, call.children_attribute)) {
    return epoch_with_model != load(recording.epoch) && has_any(layer, call.parameters_attribute);
  }
  epoch_with_model = load(recording.epoch);
  return true;
}

}  // namespace

ModelCall begin_model_call(ThreadState& thread, const LayerCall& call) {
  if (!is_model(thread, call)) return {};
  return {begin_step(thread, StepSource::kModel, class_name(call.arguments[0]))};
}

void end_model_call(const ModelCall& call) { end_step(call.step); }

}  // namespace opprof
