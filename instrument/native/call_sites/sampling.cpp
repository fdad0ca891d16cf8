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
constexpr uint64_t kMaxEarnedReads = 64;
constexpr double kMaxOdds = 2048;

bool has_sampled = false;

bool is_among_first_calls(const OpSampling& op) { return load(op.first_calls) < kFirstCalls; }

// Tells readers that the op's rows of this kind are estimates.
void note_skipped(NameId name, Breakdown kind) {
  uint8_t& kinds = segment->breakdowns.sampled[name];
  if ((load(kinds) & bit_of(kind)) == 0) __atomic_fetch_or(&kinds, bit_of(kind), __ATOMIC_RELAXED);
}

// Keeps the op's odds near kLongCallNs divided by the mean time of its recent calls.
void learn(OpSampling& op, uint64_t time_ns) {
  const double wanted = std::min(double(kLongCallNs) / double(time_ns + 1), kMaxOdds);
  const double odds = (3.0 * load(op.odds) + wanted) / 4;
  publish(op.odds, std::max(odds, 1.0));
  if (is_among_first_calls(op)) publish(op.first_calls, load(op.first_calls) + 1);
  if (time_ns >= kLongCallNs) {
    const uint64_t earned = load(op.earned_reads) + time_ns / kLongCallNs;
    publish(op.earned_reads, std::min(earned, kMaxEarnedReads));
  }
}

// Records a value that was chosen when the op began. A long call that was not chosen goes to a row
// of its own, or its time would be shared out among the values of short calls.
void add_by_start(const OpFrame& frame, Breakdown kind, SampledCall call) {
  const bool is_long = call.duration_ns >= kLongCallNs;
  if (frame.start_odds == 0) {
    if (is_long) add_to_breakdown(frame, kind, unread_breakdown(kind), call);
    return;
  }
  (is_long ? call.unseen_long_calls : call.unseen_short_calls) = frame.start_odds - 1;
  add_to_breakdown(frame, kind, breakdown_of(frame, kind), call);
}

// Records a framework op's line and layer. `weight` is 1 over its probability, or 0 if not chosen.
void add_by_end(ThreadState& thread, const OpFrame& frame, SampledCall call, double weight) {
  OpFrame located = frame;
  if (weight != 0) locate_op(thread, located);
  for (const Breakdown kind : {Breakdown::kSite, Breakdown::kModule}) {
    // A value that an adapter has set for every call costs too little to need sampling.
    if (const BreakdownId id = breakdown_of(frame, kind); id != kNoBreakdown) {
      add_to_breakdown(frame, kind, id, {call.duration_ns, call.lead_ns, true});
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

PyMethodDef functions[] = {{"set_exact", py_set_exact, METH_VARARGS, nullptr}, {}};

const NativePart part("sampling", functions);

}  // namespace

uint16_t odds_of_unusual_start(ThreadState& thread, NameId name, Breakdown kind) {
  OpSampling& op = op_sampling[name];
  publish(has_sampled, true);
  publish(op.has_start_choice, true);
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

void record_breakdowns(ThreadState& thread, const OpFrame& frame, uint64_t duration_ns,
                       uint64_t lead_ns, bool is_drawn) {
  const TableUse use(thread.is_using_tables);
  if (use.is_refused()) return;
  if (!load(has_sampled)) publish(has_sampled, true);
  OpSampling& op = op_sampling[frame.name];
  if (duration_ns >= kLongCallNs) note_long_call(frame.name);
  const uint64_t time_ns = duration_ns + lead_ns;
  const bool is_certain =
      time_ns >= kLongCallNs || is_exact(Breakdown::kSite) || is_among_first_calls(op);
  const double weight = is_certain ? 1 : is_drawn ? double(kLongCallNs) / double(time_ns) : 0;
  if (frame.role == OpRole::kMark) {
    const SampledCall call{duration_ns, lead_ns, is_exact(Breakdown::kSite)};
    add_by_start(frame, Breakdown::kSite, call);
    add_by_start(frame, Breakdown::kModule, call);
  } else {
    add_by_end(thread, frame, {duration_ns, lead_ns, is_exact(Breakdown::kSite)}, weight);
    if (frame.start_odds != 0 || load(op.has_start_choice)) {
      add_by_start(frame, Breakdown::kShape, {duration_ns, lead_ns, is_exact(Breakdown::kShape)});
    }
  }
  if (weight == 0) {
    if (!load(op.was_skipped_end)) publish(op.was_skipped_end, true);
  } else if (is_drawn || is_among_first_calls(op)) {
    learn(op, time_ns);
  }
}

void forget_op_sampling() {
  exact_breakdowns = 0;
  // Clearing unused tables would make their pages resident.
  if (!has_sampled) return;
  has_sampled = false;
  memset(op_sampling, 0, sizeof op_sampling);
  memset(segment->breakdowns.sampled, 0, sizeof segment->breakdowns.sampled);
}

}  // namespace opprof
