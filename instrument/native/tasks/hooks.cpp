// Reports each switch between tasks or greenlets to tasks.h. The hooks replace C function pointers
// in types and method tables, so the program sees no new object, frame, tracer or context variable.

#include <cstring>

#include "module_parts.h"
#include "tasks/python_contexts.h"
#include "tasks/slot_patch.h"
#include "tasks/tasks.h"

namespace opprof {
namespace {

enum Hooked {
  kContextRun,
  kContextCopy,
  kContextDealloc,
  kCopyContext,
  kCoroutineSlot,
  kCoroutineSend,
  kCoroutineThrow,
  kTaskInit,
  kTaskInitMethod,
  kGreenletSwitch,
  kGreenletThrow,
  kGreenletApiSwitch,
  kGreenletApiThrow,
  kGreenletDealloc,
  kHookedCount,
};

Patch patches[kHookedCount];

// Positions in the table of greenlet.h.
constexpr size_t kGreenletTypeEntry = 0, kGreenletThrowEntry = 5, kGreenletSwitchEntry = 6;

PyObject* modules;
PyTypeObject* greenlet_type;
bool has_seen_asyncio, has_seen_contextvars;

// Methods take up to four words, depending on the version, and each hook passes all four on.
template <Hooked kWhich>
PyObject* copy_context(PyObject* self, Word a, Word b, Word c) {
  PyObject* copy = patches[kWhich].call_original(self, a, b, c);
  if (copy != nullptr && follows_tasks()) {
    give_to_context(inherit_ranges(kWhich == kContextCopy ? self : nullptr), copy);
  }
  return copy;
}

void free_context(PyObject* context) {
  if (follows_tasks()) forget_context(context);
  patches[kContextDealloc].call_original<void>(context);
}

// Task.get_context() is new in 3.12, but the collector has always been told of the context.
PyObject* context_of(PyObject* task) {
  auto keep_context = [](PyObject* object, void* found) -> int {
    if (Py_TYPE(object) == &PyContext_Type) *static_cast<PyObject**>(found) = object;
    return Py_TYPE(object) == &PyContext_Type;
  };
  PyObject* context = nullptr;
  reinterpret_cast<traverseproc>(PyType_GetSlot(Py_TYPE(task), Py_tp_traverse))(task, keep_context,
                                                                                &context);
  return context;
}

bool is_given(PyObject* keywords, const char* name) {
  PyObject* value = keywords != nullptr ? PyDict_GetItemString(keywords, name) : nullptr;
  return value != nullptr && value != Py_None && value != Py_False;
}

// asyncio's Task copies the context in C, where the hook of copy_context() does not see it.
template <Hooked kWhich>
int init_task(PyObject* task, PyObject* arguments, PyObject* keywords) {
  auto original = [&] { return patches[kWhich].call_original<int>(task, arguments, keywords); };
  if (!is_in_task() || !follows_tasks()) return original();
  Task* child = is_given(keywords, "context") ? nullptr : inherit_ranges(nullptr);
  const bool is_eager = is_given(keywords, "eager_start");
  const BeforeEagerTask before = is_eager ? begin_eager_task(child) : BeforeEagerTask{};
  const int result = original();
  if (is_eager) child = end_eager_task(before);
  if (child != nullptr) give_to_context(child, result == 0 ? context_of(task) : nullptr);
  return result;
}

PyObject* imported(const char* name) {
  PyObject* module = PyDict_GetItemString(modules, name);
  return module != nullptr && PyModule_Check(module) ? module : nullptr;
}

void hook_task_type(PyObject* module) {
  PyObject* found = PyDict_GetItemString(PyModule_GetDict(module), "Task");
  if (found == nullptr || !PyType_Check(found)) return;
  has_seen_asyncio = true;
  auto* type = reinterpret_cast<PyTypeObject*>(found);
  Word* init = checked_slot(type, Py_tp_init, words_of(type) + kInitWord);
  if (init == nullptr) return;
  // A subclass calls super().__init__().
  if (Word* method = wrapper_slot(type, "__init__", *init)) {
    patches[kTaskInitMethod].apply(method, init_task<kTaskInitMethod>);
    patches[kTaskInit].apply(init, init_task<kTaskInit>);
  }
}

// Only a running task has ranges to pass on, so these hooks are installed once a task runs. That
// way opprof imports neither module.
void hook_task_creation() {
  if (PyObject* module = has_seen_contextvars ? nullptr : imported("_contextvars")) {
    has_seen_contextvars = true;
    const PyModuleDef* definition = PyModule_GetDef(module);
    Word* slot = method_slot(definition ? definition->m_methods : nullptr, "copy_context");
    patches[kCopyContext].apply(slot, copy_context<kCopyContext>);
  }
  if (PyObject* module = has_seen_asyncio ? nullptr : imported("_asyncio")) hook_task_type(module);
}

// asyncio's own loop, trio and thread pools enter a context with this.
PyObject* run_in_context(PyObject* context, Word a, Word b, Word c) {
  if (!follows_tasks()) return patches[kContextRun].call_original(context, a, b, c);
  hook_task_creation();
  enter_context(context);
  PyObject* result = patches[kContextRun].call_original(context, a, b, c);
  follow_contexts();
  return result;
}

// uvloop and eager tasks enter a context from C, so their steps are seen by the coroutine's call.
// Before 3.12 every `await` comes this way as well.
bool is_unreported_step() {
  if (!follows_tasks()) return false;
  PyObject* context = innermost_context();
  if (context == nullptr || task_stack == nullptr) return context != nullptr;
  return task_stack->top().context != context || !task_stack->top().has_hook;
}

// `step` returns whether the coroutine is suspended.
template <typename Step>
[[gnu::noinline]] void report_step(Step step) {
  PyObject* context = innermost_context();
  const bool was_running = task_stack != nullptr && task_stack->top().context == context;
  auto set_has_hook = [context](bool has_hook) {
    if (task_stack && task_stack->top().context == context) task_stack->top().has_hook = has_hook;
  };
  hook_task_creation();
  follow_contexts();
  set_has_hook(true);
  // A task that was running before this call goes on after it, unless that has been suspended.
  if (step() || !was_running) return leave_context(context);
  set_has_hook(false);
}

PySendResult send_to_coroutine(PyObject* coroutine, PyObject* value, PyObject** result) {
  auto original = [=] {
    return patches[kCoroutineSlot].call_original<PySendResult>(coroutine, value, result);
  };
  if (!is_unreported_step()) return original();
  PySendResult outcome;
  report_step([&] { return (outcome = original()) == PYGEN_NEXT; });
  return outcome;
}

template <Hooked kWhich>
PyObject* call_coroutine(PyObject* coroutine, Word a, Word b, Word c) {
  auto original = [=] { return patches[kWhich].call_original(coroutine, a, b, c); };
  if (!is_unreported_step()) return original();
  PyObject* yielded;
  report_step([&] { return (yielded = original()) != nullptr; });
  return yielded;
}

// SQLAlchemy and the like run part of a task in a greenlet, to which they give the task's context.
bool shares_running_context(PyObject* greenlet) {
  PyObject* running = innermost_context();
  if (running == nullptr || !PyObject_TypeCheck(greenlet, greenlet_type)) return false;
  // The getter is called directly, since an attribute of a subclass could run the program's code.
  auto* field = static_cast<PyGetSetDef*>(PyType_GetSlot(greenlet_type, Py_tp_getset));
  while (field->name != nullptr && strcmp(field->name, "gr_context") != 0) ++field;
  PyObject* context = field->name != nullptr ? field->get(greenlet, field->closure) : nullptr;
  if (context == nullptr) PyErr_Clear();
  Py_XDECREF(context);
  return context == running;
}

// The call returns when this greenlet runs again. Freeing a greenlet switches to it, to end it.
template <Hooked kWhich>
PyObject* switch_greenlet(PyObject* greenlet, Word a, Word b, Word c) {
  if (!follows_tasks()) return patches[kWhich].call_original(greenlet, a, b, c);
  const SuspendedGreenlet suspended = suspend_greenlet();
  constexpr bool kMayStartIt = kWhich == kGreenletSwitch || kWhich == kGreenletApiSwitch;
  if (kMayStartIt && shares_running_context(greenlet)) follow_contexts();
  PyObject* result = patches[kWhich].call_original(greenlet, a, b, c);
  resume_greenlet(suspended);
  return result;
}

PyObject* py_switch_on(PyObject*, PyObject*) {
  Word* send = send_slot(&PyCoro_Type);
  Word* dealloc =
      checked_slot(&PyContext_Type, Py_tp_dealloc, words_of(&PyContext_Type) + kDeallocWord);
  if (send == nullptr || dealloc == nullptr || !start_following_tasks()) Py_RETURN_FALSE;
  if (modules == nullptr) modules = Py_NewRef(PyImport_GetModuleDict());
  patches[kContextDealloc].apply(dealloc, free_context);
  patches[kContextRun].apply(method_slot(&PyContext_Type, "run"), run_in_context);
  patches[kContextCopy].apply(method_slot(&PyContext_Type, "copy"), copy_context<kContextCopy>);
  patches[kCoroutineSlot].apply(send, send_to_coroutine);
  patches[kCoroutineSend].apply(method_slot(&PyCoro_Type, "send"), call_coroutine<kCoroutineSend>);
  patches[kCoroutineThrow].apply(method_slot(&PyCoro_Type, "throw"),
                                 call_coroutine<kCoroutineThrow>);
  hook_task_creation();
  Py_RETURN_TRUE;
}

PyObject* py_hook_greenlets(PyObject*, PyObject* capsule) {
  constexpr const char* kName = "greenlet._C_API";
  if (PyCapsule_IsValid(capsule, kName) == 0) Py_RETURN_FALSE;
  Word* api = words_of(PyCapsule_GetPointer(capsule, kName));
  auto* type = reinterpret_cast<PyTypeObject*>(api[kGreenletTypeEntry]);
  Word* dealloc = checked_slot(type, Py_tp_dealloc, words_of(type) + kDeallocWord);
  Word* switch_method = method_slot(type, "switch");
  Word* throw_method = method_slot(type, "throw");
  if (!follows_tasks() || !dealloc || !switch_method || !throw_method) Py_RETURN_FALSE;
  greenlet_type = type;
  patches[kGreenletDealloc].apply(dealloc, switch_greenlet<kGreenletDealloc>);
  patches[kGreenletSwitch].apply(switch_method, switch_greenlet<kGreenletSwitch>);
  patches[kGreenletThrow].apply(throw_method, switch_greenlet<kGreenletThrow>);
  patches[kGreenletApiSwitch].apply(api + kGreenletSwitchEntry,
                                    switch_greenlet<kGreenletApiSwitch>);
  patches[kGreenletApiThrow].apply(api + kGreenletThrowEntry, switch_greenlet<kGreenletApiThrow>);
  Py_RETURN_TRUE;
}

PyObject* py_switch_off(PyObject*, PyObject*) {
  for (Patch& patch : patches) patch.revert();
  has_seen_asyncio = has_seen_contextvars = false;
  stop_following_tasks();
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"switch_on", py_switch_on, METH_NOARGS, nullptr},
    {"hook_greenlets", py_hook_greenlets, METH_O, nullptr},
    {"switch_off", py_switch_off, METH_NOARGS, nullptr},
    {},
};

const NativePart part("tasks", functions);

}  // namespace
}  // namespace opprof
