#include "tasks/context_managers.h"

#include <string_view>

#include "base/owned_object.h"

namespace opprof {
namespace {

enum Attribute {
  kBack,
  kCode,
  kGlobals,
  kPosition,
  kName,
  kFlags,
  kInstructions,
  kModule,
  kAttributeCount
};
constexpr const char* kTexts[kAttributeCount] = {"f_back",  "f_code",   "f_globals", "f_lasti",
                                                 "co_name", "co_flags", "co_code",   "__name__"};
PyObject* names[kAttributeCount];  // interned, or each lookup would miss the type's cache

// Pytest's fixtures and hook wrappers are generators, which these packages run.
constexpr std::string_view kTestRunners[] = {"_pytest.", "pytest_", "pluggy."};
constexpr std::string_view kDecorators = "opprof.instrument.mark_decorators";
constexpr long kGeneratorFlag = 0x20;

int delegation_opcode = -1;

// Returns a new reference, or null.
PyObject* attribute(PyObject* object, Attribute name) {
  PyObject* value = object != nullptr ? PyObject_GetAttr(object, names[name]) : nullptr;
  if (value == nullptr) PyErr_Clear();
  return value;
}

long number(PyObject* object, Attribute name) {
  const OwnedObject value{attribute(object, name)};
  return value != nullptr ? PyLong_AsLong(value) : 0;
}

// The text lives as long as the object.
std::string_view text_of(PyObject* object) {
  const char* text = object != nullptr ? PyUnicode_AsUTF8AndSize(object, nullptr) : nullptr;
  if (text == nullptr) PyErr_Clear();
  return text != nullptr ? text : "";
}

std::string_view module_of(PyObject* frame) {
  const OwnedObject globals{attribute(frame, kGlobals)};
  return text_of(globals != nullptr ? PyDict_GetItem(globals, names[kModule]) : nullptr);
}

int running_opcode(PyObject* frame, PyObject* code) {
  const OwnedObject bytes{attribute(code, kInstructions)};
  long position = number(frame, kPosition);
  if (bytes == nullptr || position < 0 || position >= PyBytes_Size(bytes)) return -1;
  const char* instructions = PyBytes_AsString(bytes);
  // Inline caches are zero, and follow their instruction.
  while (position > 0 && instructions[position] == 0) position -= 2;
  return static_cast<unsigned char>(instructions[position]);
}

bool passes_value_on(PyObject* frame) {
  const OwnedObject code{attribute(frame, kCode)};
  return (number(code, kFlags) & kGeneratorFlag) != 0 &&
         (module_of(frame) == kDecorators || running_opcode(frame, code) == delegation_opcode);
}

bool is_entering_block(PyObject* frame) {
  const std::string_view module = module_of(frame);
  for (const std::string_view prefix : kTestRunners) {
    if (module.rfind(prefix, 0) == 0) return true;
  }
  const OwnedObject name{attribute(OwnedObject{attribute(frame, kCode)}, kName)};
  return text_of(name) == "__enter__" || text_of(name) == "__aenter__";
}

// Takes a reference and returns a new one, which is null beyond the outermost frame.
PyObject* caller_of(PyObject* frame) {
  PyObject* caller = attribute(OwnedObject{frame}, kBack);
  if (caller == Py_None) Py_CLEAR(caller);
  return caller;
}

}  // namespace

bool learn_delegation_opcode(PyObject* frame) {
  const SavedException exception;
  for (int index = 0; index < kAttributeCount; ++index) {
    if (names[index] == nullptr) names[index] = PyUnicode_InternFromString(kTexts[index]);
    if (names[index] == nullptr) return false;
  }
  delegation_opcode = running_opcode(frame, OwnedObject{attribute(frame, kCode)});
  return delegation_opcode > 0;
}

bool yields_to_with_block(bool is_frame_left) {
  const SavedException exception;
  PyObject* frame = Py_XNewRef(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  if (!is_frame_left) frame = caller_of(frame);
  while (passes_value_on(frame)) frame = caller_of(frame);
  return is_entering_block(OwnedObject{frame});
}

}  // namespace opprof
