#include "call_sites/sampling.h"

#include <algorithm>
#include <cstring>

#include "call_sites/sites.h"
#include "core/open_ops.h"
#include "core/segment.h"
#include "module_parts.h"

namespace opprof {
namespace {

// Rare ops and short programs are exact, because each op's first calls are all chosen.
constexpr uint8_t kFirstCalls = 128;
constexpr uint64_t kMaxEarnedReads = 64, kFewEarnedReads = 2;
constexpr uint8_t kMissesPerTry = 32;
constexpr double kMaxOdds = 16384;
constexpr uint16_t kSamplesPerDoubling = 1024;
constexpr uint8_t kMaxDoublings = 3;

bool has_sampled = false;
// For each op, the long calls in a row that were not sure to be read.
uint8_t missed_long_calls[kMaxNames];
uint16_t samples_since_doubling[kMaxNames];

bool is_among_first_calls(const OpSampling& op) { return load(op.first_calls) < kFirstCalls; }

// Tells readers that the op's rows of this kind are estimates.
void note_skipped(NameId name, Breakdown kind) {
  uint8_t& kinds = segment->breakdowns.sampled[name];
  if ((load(kinds) & bit_of(kind)) == 0) __atomic_fetch_or(&kinds, bit_of(kind), __ATOMIC_RELAXED);
}

// Keeps the op's odds at 1 if its recent calls were long. A tiny op is chosen about once in twice
// a long call's time, as shapes cost more to read than a line does.
void learn(OpSampling& op, uint64_t time_ns) {
  const double wanted = std::min(2 * double(op.long_call_ns()) / double(time_ns + 1) - 1, kMaxOdds);
  const double odds = (3.0 * load(op.odds) + wanted) / 4;
  publish(op.odds, std::max(odds, 1.0));
  if (is_among_first_calls(op)) publish(op.first_calls, load(op.first_calls) + 1);
}

void count_sample(NameId name) {
  uint8_t& doublings = op_sampling[name].doublings;
  const uint8_t before = load(doublings);
  if (before == kMaxDoublings) return;
  const uint16_t samples = load(samples_since_doubling[name]) + 1;
  publish(samples_since_doubling[name], samples % kSamplesPerDoubling);
  if (samples == kSamplesPerDoubling) publish(doublings, before + 1);
}

// A long call pays for reading the next ones, among which may be the next long one. Where that
// keeps failing, the long calls are probably tiny ones that were interrupted, so it is tried only
// seldom.
void earn_reads(const OpFrame& frame, uint64_t reads) {
  uint8_t& missed = missed_long_calls[frame.name];
  publish(missed, frame.start_odds == 1 ? 0 : load(missed) + 1);
  const uint64_t most = load(missed) % kMissesPerTry <= 1 ? kMaxEarnedReads : kFewEarnedReads;
  uint8_t& earned = op_sampling[frame.name].earned_reads;
  publish(earned, std::min(load(earned) + reads, most));
}

// Records a value that was chosen when the op began. A long call that was not chosen goes to a row
// of its own, or its time would be shared out among the values of short calls.
void add_by_start(const OpFrame& frame, Breakdown kind, SampledCall call, bool is_long) {
  if (frame.start_odds == 0) {
    if (is_long) add_to_breakdown(frame, kind, unread_breakdown(kind), call);
    return;
  }
  (is_long ? call.unseen_long_calls : call.unseen_short_calls) = frame.start_odds - 1;
  add_to_breakdown(frame, kind, breakdown_of(frame, kind), call);
}

void add_shape(const OpFrame& frame, SampledCall call, bool is_long) {
  call.wants_histogram = is_exact(Breakdown::kShape);
  if (call.wants_histogram) {
    return add_to_breakdown(frame, Breakdown::kShape, breakdown_of(frame, Breakdown::kShape), call);
  }
  add_by_start(frame, Breakdown::kShape, call, is_long);
}

// A `with` block ends on the line on which it began, and a decorated function under the same
// caller. So a long mark that was not chosen is still located, if it ends on a line where others
// have begun.
void add_mark(ThreadState& thread, const OpFrame& frame, SampledCall call, bool is_long) {
  OpFrame located = frame;
  if (frame.start_odds == 0 && is_long) {
    locate_op(thread, located);
    located.start_odds = has_breakdown_row(frame.name, breakdown_of(located, Breakdown::kSite));
  }
  add_by_start(located, Breakdown::kSite, call, is_long);
  add_by_start(located, Breakdown::kModule, call, is_long);
}

// Records a framework op's line and layer. `weight` is 1 over its probability, or 0 if not chosen.
void add_by_end(ThreadState& thread, const OpFrame& frame, SampledCall call, double weight) {
  OpFrame located = frame;
  if (weight != 0) locate_op(thread, located);
  if (frame.known_layer != kNoBreakdown) {
    located.breakdowns[static_cast<uint8_t>(Breakdown::kModule)] = frame.known_layer;
  }
  for (const Breakdown kind : {Breakdown::kSite, Breakdown::kModule}) {
    // A value that an adapter has set for every call costs too little to need sampling.
    if (const BreakdownId id = breakdown_of(frame, kind); id != kNoBreakdown) {
      add_to_breakdown(frame, kind, id,
                       {call.duration_ns, call.lead_ns, true, call.denormal_calls});
    } else if (weight != 0) {
      call.unseen_short_calls = weight - 1;
      add_to_breakdown(frame, kind, breakdown_of(located, kind), call);
    } else {
      note_skipped(frame.name, kind);
    }
  }
}

PyObject* py_set_exact(PyObject*, PyObject* arguments) {
  int lines, shapes;
  if (!PyArg_ParseTuple(arguments, "pp", &lines, &shapes)) return nullptr;
  const int of_lines = lines ? bit_of(Breakdown::kSite) | bit_of(Breakdown::kModule) : 0;
  publish(exact_breakdowns, of_lines | (shapes ? bit_of(Breakdown::kShape) : 0));
  Py_RETURN_NONE;
}

PyObject* py_set_paused(PyObject*, PyObject* is_paused) {
  publish(is_sampling_paused, is_paused == Py_True);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"set_exact", py_set_exact, METH_VARARGS, nullptr},
    {"set_paused", py_set_paused, METH_O, nullptr},
    {},
};

const NativePart part("sampling", functions);

}  // namespace

uint16_t odds_of_unusual_start(ThreadState& thread, NameId name, Breakdown kind) {
  OpSampling& op = op_sampling[name];
  publish(has_sampled, true);
  if (const uint8_t earned = load(op.earned_reads); earned != 0) {
    publish(op.earned_reads, earned - 1);
    return 1;
  }
  if (is_among_first_calls(op)) return 1;
  const uint16_t odds = load(op.odds);
  if (draw(thread, odds) == 0) return odds;
  publish(op.was_skipped_start, true);
  note_skipped(name, kind);
  if (kind == Breakdown::kSite) note_skipped(name, Breakdown::kModule);
  return 0;
}

void choose_mark(ThreadState& thread, OpFrame& frame) {
  frame.start_odds = choose_at_start(thread, frame.name, Breakdown::kSite);
  if (frame.start_odds != 0) locate_op(thread, frame);
}

void note_has_shapes(NameId name) {
  publish(has_sampled, true);
  publish(op_sampling[name].has_shapes, true);
}

bool choose_shapes_of_mark(const OpFrame& frame) {
  if (frame.role != OpRole::kMark || !is_counting(frame.epoch)) return false;
  if (!load(op_sampling[frame.name].has_shapes)) note_has_shapes(frame.name);
  if (frame.start_odds != 0 || is_exact(Breakdown::kShape)) return true;
  note_skipped(frame.name, Breakdown::kShape);
  return false;
}

void discard_call(const OpFrame& frame) { const FloatFlags restored_at_once(frame); }

void record_breakdowns(ThreadState& thread, const OpFrame& frame, uint64_t duration_ns,
                       uint64_t lead_ns, uint64_t long_ns, bool is_drawn) {
  const FloatFlags flags(frame);
  const TableUse use(thread.is_using_tables);
  if (use.is_refused()) return;
  if (!load(has_sampled)) publish(has_sampled, true);
  OpSampling& op = op_sampling[frame.name];
  const bool is_long = duration_ns >= long_ns;
  if (is_long) {
    note_long_call(frame.name);
    earn_reads(frame, duration_ns / long_ns);
  }
  const uint64_t time_ns = duration_ns + lead_ns;
  const bool is_certain = time_ns >= long_ns || is_exact(Breakdown::kSite) ||
                          is_among_first_calls(op) || flags.met_denormals();
  const double weight = is_certain ? 1 : is_drawn ? double(long_ns) / double(time_ns) : 0;
  SampledCall call{duration_ns, lead_ns, is_exact(Breakdown::kSite)};
  if (flags.met_denormals()) call.denormal_calls = frame.start_odds;
  if (frame.role == OpRole::kMark) {
    add_mark(thread, frame, call, is_long);
  } else {
    add_by_end(thread, frame, call, weight);
  }
  call.is_free_of_denormals = flags.is_watched() && !flags.met_denormals();
  if (load(op.has_shapes)) add_shape(frame, call, is_long);
  if (weight == 0) {
    if (!load(op.was_skipped_end)) publish(op.was_skipped_end, true);
  } else if (is_drawn || is_among_first_calls(op)) {
    learn(op, time_ns);
    count_sample(frame.name);
  }
}

void forget_op_sampling() {
  exact_breakdowns = 0;
  // Clearing unused tables would make their pages resident.
  if (!has_sampled) return;
  has_sampled = false;
  memset(op_sampling, 0, sizeof op_sampling);
  memset(missed_long_calls, 0, sizeof missed_long_calls);
  memset(samples_since_doubling, 0, sizeof samples_since_doubling);
  memset(segment->breakdowns.sampled, 0, sizeof segment->breakdowns.sampled);
}

}  // namespace opprof
