// How marks reach the agent. The two may belong to different installations of opprof, so they meet
// in capsules in the interpreter's dictionary. Each capsule holds a pointer to a table of
// functions.
#pragma once

#include <cstddef>
#include <cstdint>

struct _object;

namespace opprof {

// Holds what a sink needs to end a mark. Only the sink that filled it in knows the contents.
struct MarkTicket {
  uint64_t words[4];
};

struct MarkCalls {
  bool (*begin)(const char* name, size_t length, MarkTicket* ticket);  // false: nothing to end
  void (*end)(const MarkTicket* ticket);
};

// MarkSink and StepSink have been released without a size, and must never change.
struct MarkSink {
  static constexpr const char* kCapsuleName = "opprof.switchboard.v1";
  MarkCalls op;
  MarkCalls phase;
  MarkCalls range;
  void* (*active_segment)(size_t* size);  // null in a forked child that has none of its own
};

struct StepSink {
  static constexpr const char* kCapsuleName = "opprof.step_switchboard.v1";
  void (*next)(const char* name, size_t length);  // ends the step that its last call began
  void (*cancel_next)();
  MarkCalls block;
};

// New functions go at the end of this one. A caller uses only those that `size` covers.
struct ExtensionSink {
  static constexpr const char* kCapsuleName = "opprof.extension_switchboard";
  size_t size;
  uintptr_t (*running_task_id)();  // lets a mark that many tasks share end the right block
  void (*set_shapes)(_object* const* shapes, size_t count);
};

// The pointer in a capsule, which is null while no agent records. Whichever installation is
// imported first creates the capsule.
template <typename Sink>
inline const Sink** switchboard = nullptr;

template <typename Sink>
const Sink* active_sink() {
  return *switchboard<Sink>;
}

// Sends all marks to this agent, or to none if they were going to this one.
void connect_marks(bool connected);

// Returns the Phase with this name, or -1.
int phase_by_name(const char* name, size_t length);

}  // namespace opprof
