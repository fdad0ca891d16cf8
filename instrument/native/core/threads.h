// The agent's state for each thread, in private memory that is never freed.
#pragma once

#include "base/atomics.h"
#include "base/clock.h"
#include "core/mapping.h"
#include "core/names.h"
#include "core/rings.h"
#include "core/rows.h"
#include "core/step_state.h"
#include "hooks/phase_log.h"
#include "layout.h"

struct _object;

namespace opprof {

// Pairs an op's end with its begin: a framework's own object, or an odd serial number for a mark.
using OpKey = uintptr_t;

// The key of an op that has ended where it could not be taken off its stack.
constexpr OpKey kAbandoned = 0;

using BreakdownId = uint16_t;

enum class OpRole : uint8_t {
  kOperator,      // a framework's operator: by default nothing that it calls has a row
  kMark,          // operators within it have no row by default
  kContainer,     // a custom op or compiled region: hides nothing
  kBackwardNode,  // by default, only the operators that it calls through Python have rows
};

struct OpFrame {
  OpKey key;
  OpKey hidden_operator;  // the operator that is running within this mark, if any
  uint64_t start_ns;
  uint64_t resumed_ns;     // equal to start_ns, unless the op has been suspended since
  uint64_t hooked_phases;  // a stack of Phase, 3 bits each, innermost lowest
  PhaseTimes phases;
  uint32_t phases_too_deep;  // the number of phases entered while the stack was full
  uint32_t epoch;
  NameId name;
  NameId range;
  uint8_t marked_phase;  // the Phase plus 1, or 0
  OpRole role;
  BreakdownId breakdowns[kBreakdownCount];
  uint16_t start_odds;     // see choose_at_start()
  bool had_denormal_flag;  // see call_sites/denormals.h
  // An op that runs outside any layer's call may have one all the same, for when it is sampled.
  BreakdownId known_layer;
  uint8_t padding[6];
};

// Every hook indexes the stack several times, which a power of two makes a single shift.
static_assert(sizeof(OpFrame) == 128);

struct OpenRange {
  uint64_t serial;    // 0 when free; cleared by whichever thread ends the range
  uint64_t start_ns;  // when it began, or when its task resumed
  uint32_t epoch;
  NameId name;
  uint8_t depth;
  bool is_suspended;  // see suspend_labels()
};

struct RangeTicket;
struct Step;

struct OpenScope {
  OpKey key;
  uint64_t outer_filter;
  RangeTicket* range;
  Span span;
};

struct OpenLayer {
  _object* object;  // its call is running, and keeps it alive
  BreakdownId path;
  bool is_model;  // whether paths begin below it
};

// Where a forward op was called.
struct Origin {
  BreakdownId site;
  BreakdownId layer;
};

// See call_sites/backward.h.
struct OpenNode {
  uintptr_t python_code;  // of the innermost frame as the node began
  Origin origin;
  uint16_t outer_layers;  // the number of layers that were open as it began
  bool is_joined;         // whether its forward op has been looked up
};

struct BackwardState {
  OpenNode nodes[kMaxDepth];  // for the frames that have the role kBackwardNode
  uint64_t next_node;         // for an adapter that learns of a node before its op begins
  uint64_t newest_origin_ns;  // the start of the op that has `newest_origin`
  Origin newest_origin;
  Origin previous_node;
  uint32_t previous_node_epoch;
};

constexpr size_t kMaxOpenLayers = 64;
constexpr size_t kMaxOpenRanges = 64;
constexpr size_t kMaxOpenScopes = 64;

struct alignas(64) ThreadState {
  PhaseLog hooks;
  bool inside_operator;         // whether calls by a framework are hidden now
  bool has_only_our_callbacks;  // cached by an adapter until the next op begins or ends
  bool in_use;
  bool is_using_tables;  // see mapping.h
  bool is_in_model;      // whether a call that counts as a step is running
  uint16_t slot;
  uint32_t depth;
  uint32_t hook_calls;
  uint64_t charged_until_ns;
  uint64_t previous_end_ns;  // of the outermost op before the open one
  uint64_t random;
  ThreadClock clock;
  Thread* record;
  Event* next_event;
  uint64_t last_serial;
  uint64_t scope_filter;
  OpenRange* newest_range;
  const void* waiting_call;  // the call into CUDA that is being timed as a wait
  Step* step_until_next;     // the step that a bare opprof.step() has begun
  uint64_t counted_op_ns;    // the start of the op whose FLOPs are being counted
  uint32_t range_slots_used;
  uint32_t open_scopes;
  OpenRange ranges[kMaxOpenRanges];
  OpenScope scopes[kMaxOpenScopes];
  OpFrame frames[kMaxDepth];
  bool is_reading_frames;
  uint32_t layers_epoch;
  uint32_t open_layers;
  OpenLayer layers[kMaxOpenLayers];
  StepState steps;
  BackwardState backward;

  OpFrame& top() { return frames[depth - 1]; }

  OpKey new_op_key() { return ++last_serial << 1 | 1; }

  void write_event(const Event& event) {
    *next_event++ = event;
    const uint64_t written = record->events_written + 1;
    publish(record->events_written, written);
    if (rarely(written % kBlockEvents == 0)) next_event = take_block(*record);
  }
};

// Initial-exec TLS is the cheapest kind, and scarce in a library that is loaded late.
extern "C" [[gnu::tls_model("initial-exec")]] __thread ThreadState* opprof_thread;

// Gives the calling thread a state. Returns null, and counts the loss, if all are taken.
[[gnu::cold, gnu::noinline]] ThreadState* adopt_thread();

inline ThreadState* this_thread() { return opprof_thread ? opprof_thread : adopt_thread(); }

// While a thread is hidden, every hook finds it without a state, and so records nothing.
void hide_thread();
void show_thread();
ThreadState* hidden_thread();

// Returns the index in the segment that a thread has or last had, or 0. Other threads may have used
// the same index before or since.
uint16_t entry_of_thread(uint32_t tid);

// The bounds of all states that have ever been in use.
const ThreadState* first_thread();
const ThreadState* end_of_threads();

void watch_thread_exits();

// Stops open ranges from labelling ops, because their names are about to be forgotten.
void forget_range_labels();

// Frees all slots. A forked child's new segment has no threads.
void forget_threads();

}  // namespace opprof
