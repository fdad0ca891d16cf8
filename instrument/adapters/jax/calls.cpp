// Times each call of a jitted function. JAX's eager primitives are jitted functions too.
//
// Each such object has a call pointer of its own. So the type is told not to use those, and CPython
// then comes through the type's own pointer, for the objects that exist and for those to come.

#include "base/owned_object.h"
#include "base/text_buffer.h"
#include "core/op_stack.h"
#include "core/recording.h"
#include "module_parts.h"
#include "tasks/slot_patch.h"

namespace opprof::jax {
namespace {

constexpr size_t kCallWord = 16, kFlagsWord = 21;
constexpr Word kHasVectorcall = 1 << 11;

struct Call {
  PyObject* function;
  PyObject* arguments;
  PyObject* keywords;
};

Call current_calls[1 + kMaxThreads];

PyTypeObject* jitted_type;
PyObject* name_attribute;
Patch call_patch, method_patch;

// JAX's own name is right for a functools.partial too, and for the objects without attributes that
// it makes under an eager jax.grad. But it takes longer to get.
PyObject* new_name(PyObject* function) {
  PyObject* name = PyObject_GenericGetAttr(function, name_attribute);
  if (name != nullptr && PyUnicode_Check(name) &&
      PyUnicode_CompareWithASCIIString(name, "<unnamed function>") != 0) {
    return name;
  }
  Py_XDECREF(name);
  PyErr_Clear();
  const OwnedObject state(PyObject_CallMethod(function, "__getstate__", nullptr));
  return state != nullptr ? PyMapping_GetItemString(state, "function_name") : nullptr;
}

NameId name_of(PyObject* function) {
  const OwnedObject name(new_name(function));
  const char* text = name != nullptr ? PyUnicode_AsUTF8AndSize(name, nullptr) : nullptr;
  if (text == nullptr) PyErr_Clear();
  // An executable that was compiled ahead of time has the whole label for its name.
  if (text != nullptr && std::string_view(text).rfind("jit(", 0) == 0) {
    return intern_name(text, Framework::kJax, Span::kOp);
  }
  TextBuffer label;
  label.add("jit(");
  label.add(text != nullptr ? text : "?");
  label.add(')');
  return intern_name(label.text(), Framework::kJax, Span::kOp);
}

PyObject* call_jitted(PyObject* function, PyObject* arguments, PyObject* keywords) {
  ThreadState* thread = is_recording() ? this_thread() : nullptr;
  if (thread == nullptr || thread->inside_operator) {
    return call_patch.call_original(function, arguments, keywords);
  }
  current_calls[thread->slot] = {function, arguments, keywords};
  const OpKey key = thread->new_op_key();
  // XLA runs a short computation on the calling thread, and its ops have rows there too.
  begin_op(*thread, key, name_of(function), OpRole::kContainer);
  PyObject* result = call_patch.call_original(function, arguments, keywords);
  if (opprof_thread == thread) end_op(*thread, key);
  // An outer call is not put back. Greenlets end their calls in any order, so it may be gone.
  current_calls[thread->slot] = {};
  return result;
}

PyObject* py_switch_on(PyObject*, PyObject* object) {
  if (!PyType_Check(object)) Py_RETURN_FALSE;
  auto* type = reinterpret_cast<PyTypeObject*>(object);
  Word* slot = checked_slot(type, Py_tp_call, words_of(type) + kCallWord);
  Word& flags = words_of(type)[kFlagsWord];
  if (slot == nullptr || flags != PyType_GetFlags(type) || (flags & kHasVectorcall) == 0) {
    Py_RETURN_FALSE;
  }
  if (name_attribute == nullptr) name_attribute = PyUnicode_InternFromString("__name__");
  if (name_attribute == nullptr) return nullptr;
  method_patch.apply(wrapper_slot(type, "__call__", *slot), call_jitted);
  call_patch.apply(slot, call_jitted);
  jitted_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(object));
  flags &= ~kHasVectorcall;
  Py_RETURN_TRUE;
}

PyObject* py_switch_off(PyObject*, PyObject*) {
  if (jitted_type == nullptr) Py_RETURN_NONE;
  words_of(std::exchange(jitted_type, nullptr))[kFlagsWord] |= kHasVectorcall;
  call_patch.revert();
  method_patch.revert();
  Py_RETURN_NONE;
}

PyObject* py_current(PyObject*, PyObject*) {
  const bool is_in_op = opprof_thread != nullptr && opprof_thread->depth > 0;
  const Call call = is_in_op ? current_calls[opprof_thread->slot] : Call{};
  if (call.function == nullptr) Py_RETURN_NONE;
  const OwnedObject name(new_name(call.function));
  if (name == nullptr) {
    PyErr_Clear();
    Py_RETURN_NONE;
  }
  return PyTuple_Pack(4, name.get(), call.function, call.arguments,
                      call.keywords ? call.keywords : Py_None);
}

PyMethodDef functions[] = {
    {"switch_on", py_switch_on, METH_O, nullptr},
    {"switch_off", py_switch_off, METH_NOARGS, nullptr},
    {"current", py_current, METH_NOARGS, nullptr},
    {},
};

const NativePart part("jax_calls", functions);

}  // namespace
}  // namespace opprof::jax
