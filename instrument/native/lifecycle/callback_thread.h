// Runs the agent's Python callback on a short-lived thread, because hooks may not call Python.
#pragma once

struct _object;

namespace opprof {

// Sets the callback, with the GIL held. It must be set to null before the interpreter is finalised.
// `pause` is the object from instrument/lifecycle/gc_pause.py.
void set_agent_callback(_object* function, _object* pause);

// Starts the callback without waiting for it. Any thread may call this.
void run_agent_callback();

// Starts a detached thread that receives none of the program's signals.
void start_quiet_thread(void* (*function)(void*), void* argument);

}  // namespace opprof
