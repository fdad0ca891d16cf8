#include "steps/loaders.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/owned_object.h"
#include "call_sites/sites.h"
#include "core/breakdowns.h"
#include "steps/loops.h"

namespace opprof {
namespace {

// Returns an option of a loader or its iterator. The name begins with an underscore, which some
// classes leave off. The class's __getattr__ is bypassed.
uint64_t option_of(PyObject* object, const char* name) {
  for (const char* spelling : {name, name + 1}) {
    const OwnedObject key(PyUnicode_FromString(spelling));
    const OwnedObject value(key != nullptr ? PyObject_GenericGetAttr(object, key) : nullptr);
    const long number = value != nullptr && PyLong_Check(value.get()) ? PyLong_AsLong(value) : -1;
    PyErr_Clear();
    if (number >= 0) return static_cast<uint64_t>(number);
  }
  return 0;
}

// Returns the entry for the calling line. In a full table, it is any of the thread's, or null.
Loader* entry_for(ThreadState& thread, PyObject* object) {
  const uint64_t workers = option_of(object, "_num_workers");
  const uint64_t is_persistent = workers != 0 && option_of(object, "_persistent_workers") != 0;
  const BreakdownId line = current_line(thread);
  const std::string_view site = line != kNoBreakdown ? text_of_breakdown(line) : "";
  LoaderTable& loaders = segment->loaders;
  TableLock lock;
  const uint64_t count = std::min(loaders.count, kMaxLoaders);
  Loader* of_thread = nullptr;
  for (Loader* entry = loaders.entries; entry != loaders.entries + count; ++entry) {
    if (entry->thread != thread.slot) continue;
    of_thread = entry;
    const bool is_alike = entry->workers == workers && entry->is_persistent == is_persistent;
    if (is_alike && entry->site_length == site.size() &&
        memcmp(entry->site, site.data(), site.size()) == 0) {
      return entry;
    }
  }
  if (count == kMaxLoaders) return of_thread;
  Loader& entry = loaders.entries[count];
  entry = {};
  entry.thread = thread.slot;
  entry.workers = workers;
  entry.is_persistent = is_persistent;
  entry.site_length = site.copy(reinterpret_cast<char*>(entry.site), sizeof entry.site);
  publish(loaders.count, count + 1);
  return &entry;
}

OpenEpoch* find_epoch(StepState& state, const void* iterator) {
  for (OpenEpoch& epoch : state.open_epochs) {
    if (epoch.iterator == iterator) return &epoch;
  }
  return nullptr;
}

OpenEpoch& open_epoch(StepState& state, const void* iterator, Loader* loader) {
  OpenEpoch* epoch = find_epoch(state, iterator);
  if (epoch == nullptr) epoch = &state.open_epochs[state.next_open_epoch++ % kMaxOpenEpochs];
  return *epoch = {iterator, loader, false};
}

// The start is subtracted now and the end is added later. So a reader can tell from the sign of one
// word that a wait is going on, and how long it has lasted.
LoaderCall begin_wait(const PartTicket& part, Loader* loader) {
  const Moment& now = part.thread->steps.sums;
  if (loader == nullptr || !is_counting(now.epoch)) return {part};
  publish(loader->wait_ns, loader->wait_ns - now.ns);
  return {part, loader, now.ns};
}

// The part has been left.
void end_wait(const LoaderCall& call, bool is_turnover) {
  if (call.loader == nullptr) return;
  const uint64_t end_ns = call.part.thread->steps.sums.ns;
  publish(call.loader->wait_ns, call.loader->wait_ns + end_ns);
  if (is_turnover) call.loader->turnover_ns += end_ns - call.start_ns;
}

}  // namespace

LoaderCall begin_epoch_start(ThreadState& thread, PyObject* loader) {
  const PartTicket part = enter_part(thread, StepPart::kInput);
  if (!part.is_entered()) return {};
  note_epoch_start(thread);
  return begin_wait(part, entry_for(thread, loader));
}

void end_epoch_start(const LoaderCall& call, PyObject* iterator) {
  if (!leave_part(call.part)) return;
  end_wait(call, true);
  if (iterator != nullptr && call.loader != nullptr) {
    open_epoch(call.part.thread->steps, iterator, call.loader);
  }
}

LoaderCall begin_fetch(ThreadState& thread, PyObject* iterator) {
  const PartTicket part = enter_part(thread, StepPart::kInput);
  if (!part.is_entered()) return {};
  note_fetch(thread);
  OpenEpoch* epoch = find_epoch(thread.steps, iterator);
  if (epoch == nullptr) {
    epoch = &open_epoch(thread.steps, iterator, entry_for(thread, iterator));
    epoch->has_fetched = true;  // its epoch began unseen
  }
  return begin_wait(part, epoch->loader);
}

void end_fetch(const LoaderCall& call, PyObject* iterator, bool has_batch) {
  if (!leave_part(call.part)) return;
  ThreadState& thread = *call.part.thread;
  OpenEpoch* epoch = find_epoch(thread.steps, iterator);
  const bool is_first = epoch != nullptr && !std::exchange(epoch->has_fetched, true);
  end_wait(call, is_first || !has_batch);
  if (call.loader != nullptr) {
    call.loader->batches += has_batch;
    call.loader->epochs += is_first;
  }
  if (has_batch) return;
  if (epoch != nullptr) *epoch = {};
  note_epoch_end(thread);
}

LoaderCall begin_iterator_end(ThreadState& thread, PyObject* iterator) {
  OpenEpoch* epoch = iterator != nullptr ? find_epoch(step_state(thread), iterator) : nullptr;
  if (epoch == nullptr) return {};
  Loader* loader = std::exchange(*epoch, {}).loader;
  const PartTicket part = enter_part(thread, StepPart::kInput);
  return part.is_entered() ? begin_wait(part, loader) : LoaderCall{};
}

void end_iterator_end(const LoaderCall& call) {
  if (leave_part(call.part)) end_wait(call, true);
}

}  // namespace opprof
