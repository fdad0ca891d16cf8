// How marks reach the agent. The two may belong to different installations of opprof, so the
// structs here are frozen: a change needs a new capsule name, with the old one still served.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opprof {

constexpr const char* kSwitchboardName = "opprof.switchboard.v1";

// What a sink needs to end a mark. Only the sink that filled it in knows what it holds.
struct MarkTicket {
  uint64_t words[4];
};

struct MarkCalls {
  bool (*begin)(const char* name, size_t length, MarkTicket* ticket);  // false: nothing to end
  void (*end)(const MarkTicket* ticket);
};

struct MarkSink {
  MarkCalls op;
  MarkCalls phase;
  MarkCalls range;
  void* (*active_segment)(size_t* size);  // null in a forked child that has none of its own
};

// One per interpreter, shared through a capsule that whoever comes first creates.
struct Switchboard {
  const MarkSink* sink;
};

// Steps have a capsule of their own, as the one above has no room for them.
constexpr const char* kStepSwitchboardName = "opprof.step_switchboard.v1";

struct StepSink {
  void (*next)(const char* name, size_t length);  // ends the step that its last call began
  void (*take_back_next)();
  MarkCalls block;
};

struct StepSwitchboard {
  const StepSink* sink;
};

// Lets a mark that many tasks share end the block of the one that is running.
constexpr const char* kTaskSwitchboardName = "opprof.task_switchboard.v1";

struct TaskSwitchboard {
  uintptr_t (*running_task_id)();  // gives 0 outside any task; null until an agent has started
};

extern const MarkSink this_agents_sink;
extern const StepSink this_agents_step_sink;

// The Phase with this name, or -1.
int phase_by_name(const char* name, size_t length);

}  // namespace opprof
