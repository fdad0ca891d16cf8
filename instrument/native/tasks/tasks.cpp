#include "tasks/tasks.h"

#include <algorithm>
#include <cstdlib>

#include "core/op_stack.h"
#include "core/recording.h"
#include "tasks/generators.h"
#include "tasks/python_contexts.h"

namespace opprof {

[[gnu::tls_model("initial-exec")]] __thread TaskStack* task_stack = nullptr;

// The framework calls that are in progress. Only a greenlet can be suspended in the middle of
// these.
struct FrameworkCalls {
  ThreadState* thread;
  uint32_t epoch;
  bool is_in_model;
  uint32_t open_scopes;
  uint32_t open_layers;
  uint64_t scope_filter;
  OpenScope scopes[kMaxOpenScopes];
  OpenLayer layers[kMaxOpenLayers];
};

namespace {

KeyTable<Task> suspended_tasks;             // by their contexts
PyInterpreterState* interpreter = nullptr;  // null while tasks are not followed
pthread_key_t exit_key;
uintptr_t last_greenlet = 0;

TableKey key_of(PyObject* context) { return {reinterpret_cast<uintptr_t>(context)}; }

// A running task has no suspended ops, so this needs no GIL.
void delete_stack(void*) {
  TaskStack* stack = std::exchange(task_stack, nullptr);
  for (uint32_t level = 0; level < stack->count; ++level) delete_task(stack->levels[level].task);
  free(stack);
}

TaskStack* this_stack() {
  if (task_stack == nullptr &&
      (task_stack = static_cast<TaskStack*>(calloc(1, sizeof(TaskStack))))) {
    task_stack->count = 1;
    pthread_setspecific(exit_key, task_stack);
  }
  return task_stack;
}

uint64_t now_on(ThreadState& thread) {
  catch_up_on_phases(thread);
  return thread.clock.now();
}

void resume(TaskLevel& level) {
  // A worker thread may have run no op yet, and still have inherited a range.
  ThreadState* thread = level.task != nullptr && is_recording() ? this_thread() : opprof_thread;
  level.first_frame = thread != nullptr ? thread->depth : 0;
  level.outer_phase = level.first_frame > 0 ? thread->top().marked_phase : 0;
  if (thread == nullptr || level.task == nullptr) return;
  if (const uint8_t phase = std::exchange(level.task->outer_phase, 0); phase && thread->depth > 0) {
    mark_phase(*thread, thread->top().key, phase);
  }
  resume_task(*thread, *level.task, now_on(*thread));
}

// Returns the level's task, if it has anything open.
Task* suspend(TaskLevel& level) {
  Task* task = std::exchange(level.task, nullptr);
  if (ThreadState* thread = opprof_thread) {
    const bool has_ops = thread->depth > level.first_frame;
    const bool has_outer_op = level.first_frame > 0 && thread->depth >= level.first_frame;
    const OpFrame* outer = has_outer_op ? &thread->frames[level.first_frame - 1] : nullptr;
    const bool has_outer_phase = has_outer_op && outer->marked_phase != level.outer_phase;
    if (task == nullptr && (has_ops || has_outer_phase)) task = new_task();
    if (task == nullptr) return nullptr;
    suspend_task(*thread, *task, level.first_frame, now_on(*thread));
    if (has_outer_phase) task->outer_phase = mark_phase(*thread, outer->key, level.outer_phase);
  }
  if (task != nullptr && task->is_empty()) delete_task(std::exchange(task, nullptr));
  return task;
}

void push(TaskStack& stack, PyObject* context) {
  Task* task = suspended_tasks.take(key_of(context));
  if (task == nullptr) task = std::exchange(stack.new_child, nullptr);
  resume(stack.levels[stack.count++] = {context, task, 0, 0, false});
}

void pop_until(TaskStack& stack, uint32_t count) {
  for (; stack.count > count; --stack.count) {
    give_to_context(suspend(stack.top()), stack.top().context);
  }
}

[[gnu::noinline]] void prepare_task_for_mark() {
  if (!follows_tasks()) return;
  if (task_stack == nullptr || task_stack->top().context != innermost_context()) follow_contexts();
  if (task_stack == nullptr || opprof_thread == nullptr) return;
  // An op from outside the task may have ended within it.
  uint32_t& first_frame = task_stack->top().first_frame;
  first_frame = std::min(first_frame, opprof_thread->depth);
}

FrameworkCalls* take_framework_calls(ThreadState& thread) {
  if (thread.open_scopes == 0 && thread.open_layers == 0 && !thread.is_in_model) return nullptr;
  auto* calls = static_cast<FrameworkCalls*>(malloc(sizeof(FrameworkCalls)));
  if (calls == nullptr) return nullptr;
  calls->thread = &thread;
  calls->epoch = load(recording.epoch);
  std::copy_n(thread.scopes, thread.open_scopes, calls->scopes);
  std::copy_n(thread.layers, thread.open_layers, calls->layers);
  calls->is_in_model = std::exchange(thread.is_in_model, false);
  calls->open_scopes = std::exchange(thread.open_scopes, 0);
  calls->open_layers = std::exchange(thread.open_layers, 0);
  calls->scope_filter = std::exchange(thread.scope_filter, 0);
  return calls;
}

void put_back_framework_calls(FrameworkCalls* calls) {
  if (calls != nullptr && calls->thread == opprof_thread && calls->epoch == load(recording.epoch)) {
    ThreadState& thread = *calls->thread;
    std::copy_n(calls->scopes, calls->open_scopes, thread.scopes);
    std::copy_n(calls->layers, calls->open_layers, thread.layers);
    thread.is_in_model = calls->is_in_model;
    thread.open_scopes = calls->open_scopes;
    thread.open_layers = calls->open_layers;
    thread.scope_filter = calls->scope_filter;
  }
  free(calls);
}

}  // namespace

bool start_following_tasks() {
  static const bool has_key = pthread_key_create(&exit_key, delete_stack) == 0;
  if (!has_key || !find_context_layout()) return false;
  interpreter = PyInterpreterState_Get();
  follow_contexts();
  return true;
}

void stop_following_tasks() {
  interpreter = nullptr;
  suspended_tasks.clear(delete_task);
}

bool follows_tasks() { return interpreter != nullptr && PyInterpreterState_Get() == interpreter; }

Task* running_task() {
  Task*& task = task_stack->top().task;
  return task != nullptr ? task : task = new_task();
}

void follow_contexts() {
  PyObject* entered[kMaxTaskLevels - 1];  // the innermost first
  PyObject* const floor = task_stack != nullptr ? task_stack->floor : nullptr;
  uint32_t count = 0;
  for (PyObject* context = innermost_context();
       context != nullptr && context != floor && count < std::size(entered);
       context = outer_context(context)) {
    entered[count++] = context;
  }
  TaskStack* stack = count > 0 ? this_stack() : task_stack;
  if (stack == nullptr) return;
  uint32_t same = 1;
  while (count > 0 && same < stack->count && stack->levels[same].context == entered[count - 1]) {
    ++same;
    --count;
  }
  pop_until(*stack, same);
  while (count > 0) push(*stack, entered[--count]);
}

void follow_contexts_for_mark() {
  if (interpreter == nullptr) return;
  if (rarely(task_stack != nullptr || innermost_context() != nullptr)) prepare_task_for_mark();
}

uintptr_t running_task_id() {
  if (PyObject* generator = running_generator()) return reinterpret_cast<uintptr_t>(generator);
  if (!is_in_task()) return 0;
  const auto context = reinterpret_cast<uintptr_t>(task_stack->top().context);
  return context != 0 ? context : task_stack->greenlet << 1 | 1;  // addresses are even
}

void enter_context(PyObject* context) {
  follow_contexts();
  TaskStack* stack = this_stack();
  if (stack == nullptr || stack->count == kMaxTaskLevels) return;
  push(*stack, context);
  stack->top().has_hook = true;
}

void leave_context(PyObject* context) {
  for (uint32_t level = task_stack != nullptr ? task_stack->count : 0; level-- > 1;) {
    if (task_stack->levels[level].context == context) return pop_until(*task_stack, level);
  }
}

void forget_context(PyObject* context) {
  leave_context(context);
  delete_task(suspended_tasks.take(key_of(context)));
}

Task* inherit_ranges(PyObject* parent) {
  if (const Task* task = suspended_tasks.find(key_of(parent))) return new_child_task(*task);
  for (uint32_t level = task_stack != nullptr ? task_stack->count : 0; level-- > 0;) {
    const TaskLevel& running = task_stack->levels[level];
    if (running.task == nullptr || (parent != nullptr && running.context != parent)) continue;
    if (Task* child = new_child_task(*running.task)) return child;
  }
  return nullptr;
}

void give_to_context(Task* task, PyObject* context) {
  if (task == nullptr) return;
  // Without the hooks, nothing would report that the context has been freed.
  if (context == nullptr || interpreter == nullptr) return delete_task(task);
  task->key = key_of(context);
  suspended_tasks.add(task);
}

BeforeEagerTask begin_eager_task(Task* child) {
  TaskStack& stack = *task_stack;
  const bool has_hook = stack.top().has_hook;
  pop_until(stack, 1);
  return {std::exchange(stack.floor, innermost_context()), std::exchange(stack.new_child, child),
          has_hook};
}

Task* end_eager_task(BeforeEagerTask before) {
  task_stack->floor = before.floor;
  Task* child = std::exchange(task_stack->new_child, nullptr);
  follow_contexts();
  task_stack->top().has_hook = before.has_hook;
  task_stack->new_child = before.new_child;
  return child;
}

SuspendedGreenlet suspend_greenlet() {
  TaskStack* stack = this_stack();
  if (stack == nullptr) return {};
  const bool has_hook = stack->top().has_hook;
  pop_until(*stack, 1);
  SuspendedGreenlet suspended{stack->greenlet, stack->floor, suspend(stack->levels[0]), nullptr,
                              has_hook};
  if (ThreadState* thread = opprof_thread) {
    if (stack->greenlet == 0) suspend_labels(*thread, now_on(*thread));
    suspended.calls = take_framework_calls(*thread);
  }
  // The next greenlet keeps this number if it is new, as then no hook runs at its start.
  stack->greenlet = ++last_greenlet;
  stack->floor = nullptr;
  return suspended;
}

void resume_greenlet(SuspendedGreenlet suspended) {
  TaskStack* stack = task_stack;
  if (stack == nullptr) return;
  // No hook runs when a greenlet ends, so the thread has whatever that one has left open.
  const SuspendedGreenlet ended = suspend_greenlet();
  delete_task(ended.task);
  free(ended.calls);

  stack->greenlet = suspended.greenlet;
  stack->floor = suspended.floor;
  if (stack->greenlet == 0 && opprof_thread != nullptr) {
    resume_labels(*opprof_thread, now_on(*opprof_thread));
  }
  stack->levels[0].task = suspended.task;
  resume(stack->levels[0]);
  put_back_framework_calls(suspended.calls);
  follow_contexts();
  stack->top().has_hook = suspended.has_hook;
}

}  // namespace opprof
