// Chooses the calls whose line, layer and shapes are recorded, so that their cost is bounded.
//
// Each choice is random, and its probability is known. A call that is chosen with the probability
// 1/N stands for N - 1 others, and its row sums those weights. model/estimates.py shares the calls
// that were not chosen out by them.
//
// A framework op's line and layer are chosen when it ends, in proportion to its time. Shapes, and a
// mark's line and layer, must be read when it begins. They are chosen by the op's recent calls.
#pragma once

#include "call_sites/denormals.h"
#include "core/breakdowns.h"

namespace opprof {

// A long call is always chosen at its end. Shorter ones are chosen about once in a long call's
// time. That is this much at first, and doubles a few times as an op's samples pile up: with cold
// caches a sample takes several microseconds, and each further one adds less accuracy.
constexpr uint64_t kFirstLongCallNs = 1 << 19;

// All threads share this, and change it without a lock. A lost update only alters a later
// probability, and a weight always comes from the probability that was used.
struct OpSampling {
  uint16_t odds;           // one in this many calls is chosen at its start
  uint8_t first_calls;     // counts the first calls, which are all chosen
  uint8_t earned_reads;    // this many further calls are chosen, which a long one has paid for
  bool has_shapes;         // whether its calls are offered for their shapes
  bool was_skipped_start;  // whether the segment says so already
  bool was_skipped_end;
  uint8_t doublings;

  uint64_t long_call_ns() const { return kFirstLongCallNs << load(doublings); }
};

inline OpSampling op_sampling[kMaxNames];

// The bits of those kinds of Breakdown that are recorded for every call.
inline uint8_t exact_breakdowns = 0;

// Set only by scripts/bench, to measure what sampling costs.
inline bool is_sampling_paused = false;

constexpr uint8_t bit_of(Breakdown kind) { return uint8_t(1 << static_cast<uint8_t>(kind)); }

inline bool is_exact(Breakdown kind) { return (load(exact_breakdowns) & bit_of(kind)) != 0; }

// Returns a random number below `limit`. The clock's low bits serve as the generator's seed.
inline uint64_t draw(ThreadState& thread, uint64_t limit) {
  const uint64_t product = thread.random * 0x5851f42d4c957f2d;
  thread.random = product + thread.charged_until_ns;
  return (product >> 32) * limit >> 32;
}

[[gnu::noinline]] uint16_t odds_of_unusual_start(ThreadState& thread, NameId name, Breakdown kind);

// Decides whether to read what must be read at the start of this op. Returns the N of the
// probability 1/N with which it was chosen, or 0.
inline uint16_t choose_at_start(ThreadState& thread, NameId name, Breakdown kind) {
  if (rarely(is_exact(kind))) return 1;
  const OpSampling& op = op_sampling[name];
  if (rarely(!load(op.was_skipped_start) | (load(op.earned_reads) != 0))) {
    return odds_of_unusual_start(thread, name, kind);
  }
  const uint16_t odds = load(op.odds);
  return rarely(draw(thread, odds) == 0) ? odds : 0;
}

[[gnu::cold, gnu::noinline]] void note_has_shapes(NameId name);

// Decides whether the adapter should read the shapes of the op that has just begun.
inline bool choose_shapes(ThreadState& thread) {
  if (rarely(load(is_sampling_paused))) return false;
  OpFrame& frame = thread.top();
  frame.start_odds = choose_at_start(thread, frame.name, Breakdown::kShape);
  if (!rarely(frame.start_odds != 0)) return false;
  if (!load(op_sampling[frame.name].has_shapes)) note_has_shapes(frame.name);
  watch_denormals(frame);
  return true;
}

// The same for an op that the program tells its shapes. Only a mark takes them.
bool choose_shapes_of_mark(const OpFrame& frame);

// Whether the innermost op was chosen for its shapes, and has not been given them yet.
inline bool awaits_shapes(ThreadState& thread) {
  const OpFrame& frame = thread.top();
  return frame.start_odds != 0 && frame.role != OpRole::kMark &&
         breakdown_of(frame, Breakdown::kShape) == kNoBreakdown;
}

// Gives a mark that is about to begin its line and layer, if it is chosen. It may end elsewhere.
[[gnu::noinline]] void choose_mark(ThreadState& thread, OpFrame& frame);

[[gnu::noinline]] void record_breakdowns(ThreadState& thread, const OpFrame& frame,
                                         uint64_t duration_ns, uint64_t lead_ns, uint64_t long_ns,
                                         bool is_drawn);

// Offers a call that has ended. `lead_ns` is the time between the thread's previous op and it.
inline void sample_call(ThreadState& thread, const OpFrame& frame, uint64_t duration_ns,
                        uint64_t lead_ns) {
  if (rarely(load(is_sampling_paused))) return;
  const uint64_t long_ns = op_sampling[frame.name].long_call_ns();
  const bool is_drawn = draw(thread, long_ns) < duration_ns + lead_ns;
  const bool has_more = (frame.start_odds | load(exact_breakdowns)) != 0 || has_breakdowns(frame);
  if (rarely(is_drawn | has_more | !load(op_sampling[frame.name].was_skipped_end))) {
    record_breakdowns(thread, frame, duration_ns, lead_ns, long_ns, is_drawn);
  }
}

// Takes the place of sample_call() for a call that is not counted.
[[gnu::cold, gnu::noinline]] void discard_call(const OpFrame& frame);

void forget_op_sampling();

}  // namespace opprof
