#include "steps/tokens.h"

#include "base/owned_object.h"
#include "module_parts.h"

namespace opprof {
namespace {

// Describes one framework's tensors. Its references are never released.
struct TensorClass {
  PyObject* type;
  PyObject* token_dtypes;  // a tuple
  PyObject* is_tracing;    // a native function, or None
  PyObject* unobserved;    // makes a context in which no Python code sees the reading, or None
};

TensorClass classes[kFrameworkCount];
size_t class_count = 0;

struct Input {
  PyObject* value;
  bool is_named;  // as tokens or their embeddings
};

Input input_of(const LayerCall& call) {
  const size_t positional = positional_count(call.count_and_flag);
  const Py_ssize_t keyword_count = call.keywords != nullptr ? PyTuple_Size(call.keywords) : 0;
  for (const char* name : {"decoder_input_ids", "input_ids", "inputs_embeds"}) {
    for (Py_ssize_t index = 0; index < keyword_count; ++index) {
      PyObject* value = call.arguments[positional + static_cast<size_t>(index)];
      if (value != Py_None &&
          PyUnicode_CompareWithASCIIString(PyTuple_GetItem(call.keywords, index), name) == 0) {
        return {value, true};
      }
    }
  }
  return {positional > 1 || keyword_count > 0 ? call.arguments[1] : nullptr, false};
}

// Returns the second size of a batch of sequences, or 0 or less for any other tensor.
long length_of(const TensorClass& kind, Input input) {
  if (!input.is_named) {
    const OwnedObject dtype(PyObject_GetAttrString(input.value, "dtype"));
    if (dtype == nullptr || PySequence_Contains(kind.token_dtypes, dtype) != 1) return 0;
  }
  const OwnedObject shape(PyObject_GetAttrString(input.value, "shape"));
  const Py_ssize_t dimensions = shape != nullptr ? PyObject_Size(shape) : 0;
  if (dimensions != 2 && !(dimensions == 3 && input.is_named)) return 0;
  PyObject* size =
      PyTuple_Check(shape.get()) ? PyTuple_GetItem(shape, 1) : PyList_GetItem(shape, 1);
  return size != nullptr && PyLong_Check(size) ? PyLong_AsLong(size) : 0;
}

long unobserved_length_of(const TensorClass& kind, Input input) {
  if (kind.is_tracing != Py_None && OwnedObject(PyObject_CallNoArgs(kind.is_tracing)) != Py_False) {
    return 0;
  }
  if (kind.unobserved == Py_None) return length_of(kind, input);
  const OwnedObject context(PyObject_CallNoArgs(kind.unobserved));
  if (context == nullptr) return 0;
  if (OwnedObject(PyObject_CallMethod(context, "__enter__", nullptr)) == nullptr) return 0;
  const long length = length_of(kind, input);
  PyErr_Clear();
  Py_XDECREF(PyObject_CallMethod(context, "__exit__", "OOO", Py_None, Py_None, Py_None));
  return length;
}

PyObject* py_watch(PyObject*, PyObject* arguments) {
  TensorClass kind;
  if (!PyArg_ParseTuple(arguments, "OO!OO", &kind.type, &PyTuple_Type, &kind.token_dtypes,
                        &kind.is_tracing, &kind.unobserved)) {
    return nullptr;
  }
  for (size_t index = 0; index < class_count; ++index) {
    if (classes[index].type == kind.type) Py_RETURN_NONE;
  }
  if (class_count < kFrameworkCount) {
    Py_INCREF(arguments);
    classes[class_count++] = kind;
  }
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {{"watch", py_watch, METH_VARARGS, nullptr}, {}};

const NativePart part("tokens", functions);

}  // namespace

bool is_decode_call(StepState& state, const LayerCall& call) {
  const Input input = input_of(call);
  if (input.value == nullptr) return false;
  // A subclass could run Python code of its own.
  const auto* type = reinterpret_cast<PyObject*>(Py_TYPE(input.value));
  for (const TensorClass* kind = classes; kind != classes + class_count; ++kind) {
    if (kind->type != type) continue;
    const long length = unobserved_length_of(*kind, input);
    PyErr_Clear();
    state.has_seen_prompt |= length > 1;
    // With no prompt before it, a column of ids may as well be a recommender's input.
    return length == 1 && (input.is_named || state.has_seen_prompt);
  }
  return false;
}

}  // namespace opprof
