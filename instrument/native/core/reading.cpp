// Copies rows out of a running writer's memory, with the memory ordering that Python cannot
// provide. This code runs in the viewer, and uses none of the agent's state.

#include <cstring>

#include "base/atomics.h"
#include "layout.h"
#include "module_parts.h"

namespace opprof {
namespace {

// The words of a row before its histogram.
constexpr size_t kSummaryWords = offsetof(Row, padding) / sizeof(uint64_t);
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

// Returns false if the row was in mid-update at every attempt. If a row is never idle for long
// enough, its histogram is ahead by the calls that ended during the copy, which takes under a
// microsecond.
bool copy_row(const Row& row, bool writer_is_dead, Row& copy) {
  uint64_t summary[kSummaryWords];
  int copies = 0;
  for (int attempt = 0; attempt < kAttempts && copies < kWholeAttempts; ++attempt) {
    const uint64_t sequence = load(row.sequence);
    copy_words(&row, kSummaryWords, summary);
    if (!writer_is_dead && (sequence % 2 != 0 || load(row.sequence) != sequence)) continue;
    copy_words(row.histogram, kHistogramBuckets, copy.histogram);
    memcpy(&copy, summary, sizeof summary);
    ++copies;
    if (load(row.sequence) == sequence) break;
  }
  return copies > 0;
}

// Returns the number of the first bucket in use, and the counts from there to the last one in use.
PyObject* used_buckets(const Row& row) {
  const uint64_t* first = row.histogram;
  const uint64_t* end = first + kHistogramBuckets;
  while (end != first && end[-1] == 0) --end;
  while (first != end && *first == 0) ++first;
  return Py_BuildValue("ny#", first - row.histogram, first, (end - first) * sizeof *first);
}

PyObject* py_copy_changed_rows(PyObject*, PyObject* arguments) {
  uintptr_t rows_address, summaries_address;
  Py_ssize_t count;
  int writer_is_dead;
  if (!PyArg_ParseTuple(arguments, "kknp", &rows_address, &summaries_address, &count,
                        &writer_is_dead)) {
    return nullptr;
  }
  const auto* rows = reinterpret_cast<const Row*>(rows_address);
  auto* summaries = reinterpret_cast<uint64_t (*)[kSummaryWords]>(summaries_address);
  PyObject* changed = PyList_New(0);
  for (Py_ssize_t index = 0; changed != nullptr && index < count; ++index) {
    static_assert(offsetof(Row, sequence) == 0);
    if (load(rows[index].sequence) == summaries[index][0]) continue;
    Row copy;
    if (!copy_row(rows[index], writer_is_dead != 0, copy)) continue;
    memcpy(summaries[index], &copy, sizeof summaries[index]);
    PyObject* entry = Py_BuildValue("nN", index, used_buckets(copy));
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
    {"copy_changed_rows", py_copy_changed_rows, METH_VARARGS, nullptr},
    {"order_reads", py_order_reads, METH_NOARGS, nullptr},
    {},
};

const NativePart part("reading", functions);

}  // namespace
}  // namespace opprof
