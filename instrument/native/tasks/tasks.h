// Tracks which task or greenlet each thread is running. tasks/hooks.cpp reports the switches, and
// tasks/marks.h moves the marks. Everything here needs the GIL, unless it says otherwise.
#pragma once

#include "tasks/marks.h"

struct _object;

namespace opprof {

// A greenlet, or one context that has been entered within it.
struct TaskLevel {
  _object* context;  // only ever compared, so it may have been freed
  Task* task;        // null until it has something to keep
  uint32_t first_frame;
  uint8_t outer_phase;  // the phase mark of the op below its own, as it was entered
  bool has_hook;        // whether a hook on the C stack will report its end
};

constexpr uint32_t kMaxTaskLevels = 16;

struct TaskStack {
  uint32_t count;
  uintptr_t greenlet;  // a serial number; 0 for the first that ran on the thread
  _object* floor;      // this context and those around it are suspended for an eager task
  Task* new_child;     // for the context that an eager task is about to enter
  TaskLevel levels[kMaxTaskLevels];  // the first is the greenlet's, and has no context

  TaskLevel& top() { return levels[count - 1]; }
};

// Null on a thread that has never run a task or switched greenlets.
[[gnu::tls_model("initial-exec")]] extern __thread TaskStack* task_stack;

// Neither function needs the GIL. Call running_task() only if is_in_task(); it returns null if
// memory runs out.
inline bool is_in_task() {
  return task_stack != nullptr && (task_stack->count > 1 || task_stack->greenlet != 0);
}
Task* running_task();

// Returns false if this build of Python keeps its contexts in an unknown way.
bool start_following_tasks();
void stop_following_tasks();

// Whether tasks are followed. That is false in a subinterpreter, which may have a GIL of its own.
bool follows_tasks();

// Suspends the tasks whose contexts the thread has left, and resumes those that it has entered.
void follow_contexts();

// Does the same before a mark begins, because no hook reports the task step that was running when
// the hooks were installed.
void follow_contexts_for_mark();

// Identifies the running generator or task, and differs from every thread id. Outside any it is 0.
uintptr_t running_task_id();

// Report a switch that a hook knows of before the thread state shows it.
void enter_context(_object* context);
void leave_context(_object* context);

// Drops the task of a context that is being freed.
void forget_context(_object* context);

// Returns a task for a new context, with the ranges that are open in `parent`, or in the running
// task if `parent` is null. Returns null if there are no such ranges.
Task* inherit_ranges(_object* parent);
void give_to_context(Task* child, _object* context);

// Suspends the running tasks while a new one takes its first step within theirs.
// The second returns the child, if no context has been entered to take it.
struct BeforeEagerTask {
  _object* floor;
  Task* new_child;
  bool has_hook;
};
BeforeEagerTask begin_eager_task(Task* child);
Task* end_eager_task(BeforeEagerTask before);

// Holds what a greenlet had open, on that greenlet's C stack, while others run.
struct FrameworkCalls;
struct SuspendedGreenlet {
  uintptr_t greenlet;
  _object* floor;
  Task* task;
  FrameworkCalls* calls;
  bool has_hook;
};
SuspendedGreenlet suspend_greenlet();
void resume_greenlet(SuspendedGreenlet suspended);

}  // namespace opprof
