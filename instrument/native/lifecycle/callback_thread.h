// Runs one Python function on a short-lived thread, for hooks, which may not touch Python.
#pragma once

struct _object;

namespace opprof {

// Needs the GIL. Null takes the function away, and must come before the interpreter is finalised.
// `pause` is that of instrument/lifecycle/gc_pause.py.
void set_agent_callback(_object* function, _object* pause);

// From any thread. Does not wait.
void run_agent_callback();

// A detached thread that takes none of the program's signals.
void start_quiet_thread(void* (*function)(void*), void* argument);

}  // namespace opprof
