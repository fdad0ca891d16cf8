// opprof.op, phase, range and step, as C types. They cost a quarter of what Python classes would.

#include <pthread.h>

#include "base/key_table.h"
#include "base/vectorcall.h"
#include "marks/sink.h"
#include "module_parts.h"

namespace opprof {
namespace {

// One `with` block that is still open.
struct Entry {
  void (*end)(const MarkTicket*);  // null if nothing was recording when the block began
  MarkTicket ticket;
  TableKey key;  // the mark, and the task or thread that entered it
  Entry* next_in_bucket;
  Entry* older;
  Entry* newer;
};

// The blocks that began while their mark had another open. A server may have thousands for one
// mark.
KeyTable<Entry> nested_entries;

// Returns null while nothing is recording.
using FindCalls = const MarkCalls* (*)();

template <MarkCalls MarkSink::* kCalls>
const MarkCalls* find_calls() {
  const auto* sink = active_sink<MarkSink>();
  return sink != nullptr ? &(sink->*kCalls) : nullptr;
}

const MarkCalls* find_step_calls() {
  const auto* sink = active_sink<StepSink>();
  return sink != nullptr ? &sink->block : nullptr;
}

// The same object may be entered recursively, and by several threads and tasks. The GIL guards it.
struct Mark {
  PyObject base;
  PyObject* name;
  PyObject* escaped_name;  // holds `text` if the name is not valid UTF-8
  const char* text;
  Py_ssize_t length;
  FindCalls find_calls;
  Entry* newest;  // of its open blocks, or null
  Entry* oldest;
  Entry first_entry;
};

Mark& as_mark(PyObject* object) { return *reinterpret_cast<Mark*>(object); }

bool encode_name(Mark& mark) {
  mark.text = PyUnicode_AsUTF8AndSize(mark.name, &mark.length);
  if (mark.text != nullptr) return true;
  PyErr_Clear();
  mark.escaped_name = PyUnicode_AsEncodedString(mark.name, "utf-8", "backslashreplace");
  if (mark.escaped_name == nullptr) return false;
  mark.text = PyBytes_AsString(mark.escaped_name);
  mark.length = PyBytes_Size(mark.escaped_name);
  return true;
}

PyObject* checked_name(PyObject* name) {
  if (name != nullptr && (PyUnicode_CheckExact(name) || PyUnicode_Check(name))) return name;
  PyErr_SetString(PyExc_TypeError,
                  "a mark takes one argument, its name as a str: write opprof.op(\"name\")");
  return nullptr;
}

PyObject* name_argument(PyObject* arguments, PyObject* keywords) {
  const Py_ssize_t positional = PyTuple_Size(arguments);
  PyObject* name = nullptr;
  if (positional + (keywords != nullptr ? PyDict_Size(keywords) : 0) == 1) {
    name = positional == 1 ? PyTuple_GetItem(arguments, 0) : PyDict_GetItemString(keywords, "name");
  }
  return checked_name(name);
}

PyObject* named_mark(PyTypeObject* type, PyObject* name, FindCalls finder) {
  PyObject* self = name != nullptr ? PyType_GenericAlloc(type, 0) : nullptr;
  if (self == nullptr) return nullptr;
  Mark& mark = as_mark(self);
  mark.name = Py_NewRef(name);
  mark.find_calls = finder;
  if (encode_name(mark)) {
    const auto length = static_cast<size_t>(mark.length);
    if (finder != find_calls<&MarkSink::phase> || phase_by_name(mark.text, length) >= 0)
      return self;
    PyErr_Format(PyExc_ValueError,
                 "%R is not a phase: use infershape, compute, alloc, wait or other", name);
  }
  Py_DECREF(self);
  return nullptr;
}

template <MarkCalls MarkSink::* kCalls>
PyObject* new_mark(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return named_mark(type, name_argument(arguments, keywords), find_calls<kCalls>);
}

// Does what new_mark does, without the tuple of arguments and the call of __init__, which take a
// third of a mark's time.
template <MarkCalls MarkSink::* kCalls>
PyObject* call_mark_type(PyObject* type, PyObject* const* arguments, size_t count_and_flag,
                         PyObject* keywords) {
  const size_t positional = positional_count(count_and_flag);
  const Py_ssize_t named = keywords != nullptr ? PyTuple_Size(keywords) : 0;
  const bool has_name =
      named == 0 ? positional == 1
                 : named == 1 && positional == 0 &&
                       PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, 0), "name") == 0;
  return named_mark(reinterpret_cast<PyTypeObject*>(type),
                    checked_name(has_name ? arguments[0] : nullptr), find_calls<kCalls>);
}

// A bare call cannot be told from one that `with` or @ will use. So every call begins a step, and
// those two cancel it.
PyObject* new_step(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  const bool is_named = PyTuple_Size(arguments) != 0 || (keywords && PyDict_Size(keywords) != 0);
  PyObject* name =
      is_named ? Py_XNewRef(name_argument(arguments, keywords)) : PyUnicode_FromString("step");
  PyObject* self = named_mark(type, name, find_step_calls);
  Py_XDECREF(name);
  if (self != nullptr && active_sink<StepSink>() != nullptr) {
    active_sink<StepSink>()->next(as_mark(self).text, static_cast<size_t>(as_mark(self).length));
  }
  return self;
}

void end_block(const Entry& entry) {
  if (entry.end != nullptr) entry.end(&entry.ticket);
}

[[gnu::noinline]] void close_entry(Mark& mark, Entry* entry) {
  end_block(*entry);
  (entry->older != nullptr ? entry->older->newer : mark.oldest) = entry->newer;
  (entry->newer != nullptr ? entry->newer->older : mark.newest) = entry->older;
  if (entry != &mark.first_entry) {
    nested_entries.remove(entry);
    PyMem_Free(entry);
  }
}

void delete_mark(PyObject* self) {
  Mark& mark = as_mark(self);
  PyTypeObject* type = Py_TYPE(self);
  // A mark that was entered and then dropped must not label or hide ops for ever.
  while (mark.newest != nullptr) close_entry(mark, mark.newest);
  Py_DECREF(mark.name);
  Py_XDECREF(mark.escaped_name);
  PyObject_Free(self);
  Py_DECREF(type);
}

TableKey key_of(const Mark& mark) {
  const auto* sink = active_sink<ExtensionSink>();
  const uintptr_t task = sink != nullptr ? sink->running_task_id() : 0;
  return {reinterpret_cast<uintptr_t>(&mark), task != 0 ? task : pthread_self()};
}

void begin_block(const Mark& mark, Entry& entry) {
  entry.end = nullptr;
  if (const MarkCalls* calls = mark.find_calls()) {
    const auto length = static_cast<size_t>(mark.length);
    if (calls->begin(mark.text, length, &entry.ticket)) entry.end = calls->end;
  }
}

[[gnu::noinline]] PyObject* enter_again(Mark& mark) {
  auto* entry = static_cast<Entry*>(PyMem_Malloc(sizeof(Entry)));
  if (entry == nullptr) return PyErr_NoMemory();
  begin_block(mark, *entry);
  entry->newer = nullptr;
  entry->older = std::exchange(mark.newest, entry);
  entry->older->newer = entry;
  entry->key = key_of(mark);
  nested_entries.add(entry);
  return Py_NewRef(&mark.base);
}

PyObject* enter_mark(PyObject* self, PyObject*) {
  Mark& mark = as_mark(self);
  if (mark.newest != nullptr) return enter_again(mark);
  mark.newest = mark.oldest = &mark.first_entry;
  mark.first_entry.newer = nullptr;
  begin_block(mark, mark.first_entry);
  return Py_NewRef(self);
}

// Returns the newest block of this generator, task or thread. If there is none, as for a block that
// began before the recording, it returns the oldest. Should that be another task's, that task takes
// the next oldest in turn, until the block without an owner is reached.
[[gnu::noinline]] Entry* entry_to_close(Mark& mark) {
  Entry* own = nested_entries.find(key_of(mark));
  return own != nullptr ? own : mark.oldest;  // which is `first_entry`, if that is open
}

PyObject* exit_mark(PyObject* self, PyObject* const*, Py_ssize_t) {
  Mark& mark = as_mark(self);
  if (mark.newest == &mark.first_entry) {
    end_block(*std::exchange(mark.newest, nullptr));
  } else if (mark.newest != nullptr) {
    close_entry(mark, entry_to_close(mark));
  }
  Py_RETURN_NONE;
}

PyObject* decorate(PyObject* self, PyObject* arguments, PyObject*) {
  if (as_mark(self).find_calls == find_step_calls && active_sink<StepSink>() != nullptr) {
    active_sink<StepSink>()->cancel_next();
  }
  PyObject* function;
  if (!PyArg_ParseTuple(arguments, "O:mark", &function)) return nullptr;
  PyObject* decorators = PyImport_ImportModule("opprof.instrument.mark_decorators");
  if (decorators == nullptr) return nullptr;
  PyObject* marked =
      PyObject_CallMethod(decorators, "marked", "OOO", function, Py_TYPE(self), as_mark(self).name);
  Py_DECREF(decorators);
  return marked;
}

// A model that keeps a mark as an attribute must still be possible to copy and pickle.
PyObject* reduce_mark(PyObject* self, PyObject*) {
  return Py_BuildValue("O(O)", Py_TYPE(self), as_mark(self).name);
}

PyMethodDef methods[] = {
    {"__enter__", enter_mark, METH_NOARGS, nullptr},
    {"__exit__", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(exit_mark)), METH_FASTCALL,
     nullptr},
    {"__reduce__", reduce_mark, METH_NOARGS, nullptr},
    {},
};

bool add_type(PyObject* module, const char* name, newfunc constructor, Vectorcall call,
              const char* doc) {
  PyType_Slot slots[] = {
      {Py_tp_new, reinterpret_cast<void*>(constructor)},
      {Py_tp_dealloc, reinterpret_cast<void*>(delete_mark)},
      {Py_tp_call, reinterpret_cast<void*>(decorate)},
      {Py_tp_methods, methods},
      {Py_tp_doc, const_cast<char*>(doc)},
      {},
  };
  PyType_Spec spec = {name, sizeof(Mark), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (type != nullptr) vectorcall_of(type) = call;
  const bool added =
      type != nullptr && PyModule_AddType(module, reinterpret_cast<PyTypeObject*>(type)) == 0;
  Py_XDECREF(type);
  return added;
}

template <typename Sink>
bool find_switchboard() {
  static const Sink* ours = nullptr;
  const char* name = Sink::kCapsuleName;
  const Sink**& board = switchboard<Sink>;
  if (board != nullptr) return true;
  PyObject* shared = PyInterpreterState_GetDict(PyInterpreterState_Get());
  if (PyObject* capsule = PyDict_GetItemString(shared, name)) {
    board = static_cast<const Sink**>(PyCapsule_GetPointer(capsule, name));
  } else if ((capsule = PyCapsule_New(&ours, name, nullptr))) {
    if (PyDict_SetItemString(shared, name, capsule) == 0) board = &ours;
    Py_DECREF(capsule);
  }
  return board != nullptr;
}

int add_mark_types(PyObject* module) {
  const bool added =
      find_switchboard<MarkSink>() && find_switchboard<StepSink>() &&
      find_switchboard<ExtensionSink>() &&
      add_type(module, "opprof.step", new_step, nullptr,
               "step(name='step')\n--\n\nTime a block or a function as a step. Called alone, "
               "end one step and begin the next.") &&
      add_type(module, "opprof.op", new_mark<&MarkSink::op>, call_mark_type<&MarkSink::op>,
               "op(name)\n--\n\nTime a block or a function as an op with a row of its own.") &&
      add_type(module, "opprof.phase", new_mark<&MarkSink::phase>, call_mark_type<&MarkSink::phase>,
               "phase(name)\n--\n\nCharge a block or a function to a phase of the running op.") &&
      add_type(module, "opprof.range", new_mark<&MarkSink::range>, call_mark_type<&MarkSink::range>,
               "range(name)\n--\n\nLabel the ops within a block or a function, hiding none.");
  return added ? 0 : -1;
}

const NativePart part(add_mark_types);

}  // namespace
}  // namespace opprof
