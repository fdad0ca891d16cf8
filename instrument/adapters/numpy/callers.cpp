#include "adapters/numpy/callers.h"

#include <cstring>
#include <string_view>
#include <utility>

#include "base/hash_index.h"

namespace opprof::numpy {
namespace {

using std::string_view;

enum class Author { kProgram, kNumpy, kOpprof };

Environment known;

struct {
  PyObject *owner, *package, *opprof, *f_back, *f_globals, *array_ufunc, *array_function;
} words;

// A cache of the globals that are known to be the program's. It holds no reference, which would
// keep the program's objects alive. One of opprof's modules can get the same address only by being
// imported, which changes the number of modules.
struct ProgramGlobals {
  const PyObject* address;
  Py_ssize_t modules_imported;
};

constexpr size_t kKnownGlobalsBits = 6;
ProgramGlobals program_globals[1 << kKnownGlobalsBits];

// Returns an attribute, or null if there is none. Steals the reference to `object`.
PyObject* step_to(PyObject* object, PyObject* attribute) {
  PyObject* value = object != nullptr ? PyObject_GetAttr(object, attribute) : nullptr;
  if (value == nullptr) PyErr_Clear();
  Py_XDECREF(object);
  return value;
}

[[gnu::cold, gnu::noinline]] bool owns_a_module_lock() {
  PyObject* reference;
  for (Py_ssize_t at = 0; PyDict_Next(known.module_locks, &at, nullptr, &reference);) {
    PyObject* owner = step_to(PyObject_CallNoArgs(reference), words.owner);
    const bool is_ours = owner != nullptr && PyLong_CheckExact(owner) &&
                         PyLong_AsUnsignedLongMask(owner) == PyThread_get_thread_ident();
    Py_XDECREF(owner);
    if (is_ours) return true;
  }
  return false;
}

Author author_of(PyObject* globals) {
  PyObject* package = globals != nullptr ? PyDict_GetItem(globals, words.package) : nullptr;
  if (package == nullptr || !PyUnicode_CheckExact(package)) return Author::kProgram;
  const char* text = PyUnicode_AsUTF8AndSize(package, nullptr);
  if (text == nullptr) PyErr_Clear();
  const string_view top = text != nullptr ? string_view{text, strcspn(text, ".")} : "";
  return top == "numpy" ? Author::kNumpy : top == "opprof" ? Author::kOpprof : Author::kProgram;
}

// Finds the first caller outside NumPy, for NumPy's functions that are plain Python, such as
// ones().
Author author_beyond_numpy() {
  if (PyDict_GetItem(known.modules, words.opprof) == nullptr) return Author::kProgram;
  Author author = Author::kNumpy;
  PyObject* frame = Py_XNewRef(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (author == Author::kNumpy) {
    frame = step_to(frame, words.f_back);
    if (frame == nullptr || frame == Py_None) break;
    PyObject* globals = step_to(Py_NewRef(frame), words.f_globals);
    author = author_of(globals);
    Py_XDECREF(globals);
  }
  Py_XDECREF(frame);
  return author;
}

[[gnu::noinline]] bool is_opprofs(PyObject* globals, ProgramGlobals& entry) {
  const Author author = author_of(globals);
  if (author == Author::kProgram) entry = {globals, PyDict_Size(known.modules)};
  return (author == Author::kNumpy ? author_beyond_numpy() : author) == Author::kOpprof;
}

bool is_a(PyObject* object, PyObject* type) {
  return PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(type)) != 0;
}

bool is_plain(PyObject* object) {
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == known.array_type ||
         PyFloat_CheckExact(object) || PyLong_CheckExact(object) || object == Py_None;
}

// A subclass of ndarray that overrides a call still leaves the work to NumPy.
[[gnu::noinline]] bool overrides(PyObject* object, Override protocol) {
  if (is_a(object, known.scalar_type) || is_a(object, known.array_type) || PyBool_Check(object) ||
      PyUnicode_CheckExact(object) || PyList_CheckExact(object) || PyTuple_CheckExact(object) ||
      PyComplex_CheckExact(object) || PyType_Check(object) || is_a(object, known.dtype_type)) {
    return false;
  }
  // The lookup bypasses the metaclass. Its __getattr__ may be Python, as an enum's is, and a
  // signal's exception that was raised in there would be lost.
  const auto look_up = reinterpret_cast<getattrofunc>(PyType_GetSlot(&PyType_Type, Py_tp_getattro));
  PyObject* method =
      look_up(reinterpret_cast<PyObject*>(Py_TYPE(object)),
              protocol == Override::kUfunc ? words.array_ufunc : words.array_function);
  if (method == nullptr) PyErr_Clear();
  Py_XDECREF(method);
  return method != nullptr;
}

// Functions such as concatenate() take their arrays in a sequence.
PyObject* first_within(PyObject* object) {
  if (PyList_CheckExact(object) && PyList_Size(object) > 0) return PyList_GetItem(object, 0);
  if (PyTuple_CheckExact(object) && PyTuple_Size(object) > 0) return PyTuple_GetItem(object, 0);
  return object;
}

}  // namespace

bool set_environment(const Environment& given) {
  for (const auto& [word, text] : {
           std::pair{&words.owner, "owner"},
           {&words.package, "__package__"},
           {&words.opprof, "opprof"},
           {&words.f_back, "f_back"},
           {&words.f_globals, "f_globals"},
           {&words.array_ufunc, "__array_ufunc__"},
           {&words.array_function, "__array_function__"},
       }) {
    if ((*word = PyUnicode_InternFromString(text)) == nullptr) return false;
  }
  known = {Py_NewRef(given.module_locks), Py_NewRef(given.modules), Py_NewRef(given.array_type),
           Py_NewRef(given.scalar_type), Py_NewRef(given.dtype_type)};
  return true;
}

bool is_array(PyObject* object) { return is_a(object, known.array_type); }

bool is_importing() { return rarely(PyDict_Size(known.module_locks) != 0) && owns_a_module_lock(); }

bool is_called_by_opprof() {
  PyObject* globals = PyEval_GetGlobals();
  ProgramGlobals& entry = program_globals[hash_address(globals) >> (64 - kKnownGlobalsBits)];
  const bool is_known =
      entry.address == globals && entry.modules_imported == PyDict_Size(known.modules);
  return rarely(!is_known) && is_opprofs(globals, entry);
}

bool is_dispatched_elsewhere(Override protocol, PyObject* const* arguments, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    PyObject* argument = arguments[index];
    if (is_plain(argument)) continue;
    if (protocol == Override::kFunction) argument = first_within(argument);
    if (!is_plain(argument) && overrides(argument, protocol)) return true;
  }
  return false;
}

}  // namespace opprof::numpy
