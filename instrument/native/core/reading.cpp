// Copies rows out of a running writer's memory, with the memory ordering that Python cannot
// provide. This code runs in the viewer, and uses none of the agent's state.

#include <algorithm>
#include <cstring>

#include "base/atomics.h"
#include "layout.h"
#include "module_parts.h"

namespace opprof {
namespace {

constexpr int kAttempts = 200;
// Each attempt takes cache lines from the writer, so only a few include the row's histogram.
constexpr int kWholeAttempts = 8;

// The race with the writer is intended: the row's sequence tells whether there was one.
[[gnu::no_sanitize_thread, gnu::noinline]] void copy_words(const void* from, size_t count,
                                                           void* to) {
  const auto* source = static_cast<const volatile uint64_t*>(from);
  for (size_t word = 0; word < count; ++word) {
    const uint64_t value = source[word];
    memcpy(static_cast<char*>(to) + word * sizeof value, &value, sizeof value);
  }
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

using Buckets = uint64_t[kHistogramBuckets];

// Each kind of table says how many words of a row are copied, and where its histogram is.
struct OpTable {
  static constexpr size_t kSummaryWords = offsetof(Row, padding) / sizeof(uint64_t);
  static const Row* rows(const Segment& from) { return from.rows; }

  static void copy_histogram(const Segment& from, size_t index, const uint64_t* summary,
                             Buckets& to) {
    uint32_t words[kHistogramBuckets];
    copy_words(from.rows[index].histogram, kHistogramBuckets / 2, words);
    std::copy_n(words, kHistogramBuckets, to);
    // Reading carries that were never written would make their pages resident.
    if (summary[offsetof(Row, whole.calls) / sizeof *summary] <= UINT32_MAX) return;
    copy_words(from.histogram_carries[index], kHistogramBuckets / 2, words);
    for (size_t at = 0; at < kHistogramBuckets; ++at) to[at] += uint64_t{words[at]} << 32;
  }

  static bool has_histogram(const uint64_t*) { return true; }
};

struct BreakdownTable {
  static constexpr size_t kSummaryWords = sizeof(BreakdownRow) / sizeof(uint64_t);
  static const BreakdownRow* rows(const Segment& from) { return from.breakdowns.rows; }

  static void copy_histogram(const Segment& from, size_t index, const uint64_t*, Buckets& to) {
    copy_words(from.breakdowns.histograms[index], kHistogramBuckets, to);
  }

  static bool has_histogram(const uint64_t* summary) {
    return summary[offsetof(BreakdownRow, histogram_calls) / sizeof *summary] != 0;
  }
};

// Returns false if the row was in mid-update at every attempt. If a row is never idle for long
// enough, its histogram is ahead by the calls that ended during the copy, which takes under a
// microsecond.
template <typename Table>
bool copy_row(const Segment& from, size_t index, bool writer_is_dead, uint64_t* to,
              Buckets& buckets) {
  const auto& row = Table::rows(from)[index];
  uint64_t summary[Table::kSummaryWords];
  int copies = 0;
  for (int attempt = 0; attempt < kAttempts && copies < kWholeAttempts; ++attempt) {
    const uint64_t sequence = load(row.sequence);
    copy_words(&row, Table::kSummaryWords, summary);
    if (!writer_is_dead && (sequence % 2 != 0 || load(row.sequence) != sequence)) continue;
    if (Table::has_histogram(summary)) Table::copy_histogram(from, index, summary, buckets);
    memcpy(to, summary, sizeof summary);
    ++copies;
    if (load(row.sequence) == sequence) break;
  }
  return copies > 0;
}

// Returns the number of the first bucket in use, and the counts from there to the last one in use.
PyObject* used_buckets(const Buckets& buckets, bool has_any) {
  const uint64_t* first = buckets;
  const uint64_t* end = has_any ? first + kHistogramBuckets : first;
  while (end != first && end[-1] == 0) --end;
  while (first != end && *first == 0) ++first;
  return Py_BuildValue("ny#", first - buckets, first, (end - first) * sizeof *first);
}

template <typename Table>
PyObject* py_copy_changed_rows(PyObject*, PyObject* arguments) {
  uintptr_t segment_address, summaries_address;
  Py_ssize_t count;
  int writer_is_dead;
  if (!PyArg_ParseTuple(arguments, "kknp", &segment_address, &summaries_address, &count,
                        &writer_is_dead)) {
    return nullptr;
  }
  const auto& from = *reinterpret_cast<const Segment*>(segment_address);
  auto* summaries = reinterpret_cast<uint64_t (*)[Table::kSummaryWords]>(summaries_address);
  PyObject* changed = PyList_New(0);
  for (size_t index = 0; changed != nullptr && index < static_cast<size_t>(count); ++index) {
    static_assert(offsetof(Row, sequence) == 0 && offsetof(BreakdownRow, sequence) == 0);
    uint64_t* summary = summaries[index];
    if (load(Table::rows(from)[index].sequence) == summary[0]) continue;
    Buckets buckets;
    if (!copy_row<Table>(from, index, writer_is_dead != 0, summary, buckets)) continue;
    PyObject* entry =
        Py_BuildValue("kN", index, used_buckets(buckets, Table::has_histogram(summary)));
    if (entry == nullptr || PyList_Append(changed, entry) != 0) Py_CLEAR(changed);
    Py_XDECREF(entry);
  }
  return changed;
}

PyObject* py_order_reads(PyObject*, PyObject*) {
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"copy_changed_rows", py_copy_changed_rows<OpTable>, METH_VARARGS, nullptr},
    {"copy_changed_breakdowns", py_copy_changed_rows<BreakdownTable>, METH_VARARGS, nullptr},
    {"order_reads", py_order_reads, METH_NOARGS, nullptr},
    {},
};

const NativePart part("reading", functions);

}  // namespace
}  // namespace opprof
