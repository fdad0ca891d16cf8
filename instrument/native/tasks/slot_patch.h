// Replaces C function pointers in Python's types and method tables, and puts them back.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstring>
#include <utility>

#include "hooks/got.h"

namespace opprof {

using Word = uintptr_t;

class Patch {
 public:
  template <typename Function>
  void apply(Word* slot, Function* hook) {
    // Another tool's hook may call ours, so replacing it could make an endless loop.
    if (slot == nullptr || (slot_ != nullptr && *slot_ != original_)) return;
    slot_ = slot;
    hook_ = reinterpret_cast<Word>(hook);
    original_ = std::exchange(*slot, hook_);
  }

  void revert() {
    if (is_applied()) *std::exchange(slot_, nullptr) = original_;
  }

  bool is_applied() const { return slot_ != nullptr && *slot_ == hook_; }

  template <typename Result = PyObject*, typename... Arguments>
  Result call_original(Arguments... arguments) const {
    return call<Result>(original_, arguments...);
  }

 private:
  Word* slot_;
  Word hook_;
  Word original_;
};

// Positions in a type object, in words.
constexpr size_t kDeallocWord = 6, kIternextWord = 28, kInitWord = 37, kFinalizeWord = 49;

inline Word* words_of(void* object) { return static_cast<Word*>(object); }

// Returns null unless the word holds what the stable ABI says that the slot holds.
inline Word* checked_slot(PyTypeObject* type, int slot, Word* word) {
  return *word != 0 && *word == reinterpret_cast<Word>(PyType_GetSlot(type, slot)) ? word : nullptr;
}

inline Word* method_slot(PyMethodDef* methods, const char* name) {
  for (; methods != nullptr && methods->ml_name != nullptr; ++methods) {
    if (strcmp(methods->ml_name, name) != 0) continue;
    return reinterpret_cast<Word*>(&methods->ml_meth);
  }
  return nullptr;
}

inline Word* method_slot(PyTypeObject* type, const char* name) {
  return method_slot(static_cast<PyMethodDef*>(PyType_GetSlot(type, Py_tp_methods)), name);
}

inline Word* send_slot(PyTypeObject* type) {
  constexpr size_t kAsyncMethodsWord = 10, kSendWord = 3;
  Word* async_methods = reinterpret_cast<Word*>(words_of(type)[kAsyncMethodsWord]);
  return checked_slot(type, Py_am_send, async_methods + kSendWord);
}

// Returns the copy of a slot's function that the descriptor of a special method has, or null.
inline Word* wrapper_slot(PyTypeObject* type, const char* name, Word function) {
  constexpr size_t kWrappedWord = 6;
  PyObject* method = PyObject_GetAttrString(reinterpret_cast<PyObject*>(type), name);
  if (method == nullptr) {
    PyErr_Clear();
  } else if (Py_TYPE(method) == &PyWrapperDescr_Type &&
             words_of(method)[kWrappedWord] == function) {
    // The reference keeps the descriptor and its type alive, so the slots can always be put back.
    return words_of(method) + kWrappedWord;
  }
  Py_XDECREF(method);
  return nullptr;
}

}  // namespace opprof
