#include "core/threads.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "core/open_ops.h"
#include "core/segment.h"
#include "core/steps.h"
#include "lifecycle/leases.h"

namespace opprof {

[[gnu::tls_model("initial-exec")]] __thread ThreadState* opprof_thread = nullptr;

namespace {

// Beyond this many slots, new threads reuse those of ended ones. A server with a thread per request
// would otherwise fill the row table with copies of the same ops.
constexpr uint16_t kSlotsBeforeReuse = 64;

ThreadState states[kMaxThreads];
uint16_t slots_used = 0;
uint16_t slots_taken = 0;
pthread_key_t exit_key;

[[gnu::tls_model("initial-exec")]] __thread ThreadState* hidden_state = nullptr;

// CUPTI's records can name a thread that ended long ago. Each word packs a thread id and its slot.
constexpr size_t kRememberedThreads = 1 << 14;
uint64_t entries_by_tid[kRememberedThreads];

void release_thread(void* state) {
  if (state != opprof_thread) return;  // left over from before a fork
  cancel_step(opprof_thread->step_until_next);
  std::fill_n(open_op_entries(*opprof_thread), opprof_thread->depth, 0);
  opprof_thread = nullptr;
  TableLock lock;
  static_cast<ThreadState*>(state)->in_use = false;
  publish(slots_taken, slots_taken - 1);
}

// Prefers a slot that is shared already, so that few threads lose their identity.
ThreadState* ended_thread() {
  ThreadState* found = nullptr;
  for (ThreadState* state = states; state != states + slots_used; ++state) {
    if (state->in_use) continue;
    if (state->record->owner_count > 1) return state;
    found = state;
  }
  return found;
}

ThreadState* new_slot() {
  const uint16_t slot = slots_used++;
  Thread& record = segment->threads[kSharedThread + 1 + slot];
  ThreadState& state = states[slot];
  state.slot = static_cast<uint16_t>(&record - segment->threads);
  state.record = &record;
  state.next_event = take_block(record);
  return &state;
}

ThreadState* take_slot() {
  if (load(slots_taken) == kMaxThreads) return nullptr;
  TableLock lock;
  ThreadState* state = nullptr;
  if (slots_used >= kSlotsBeforeReuse || rows_are_filling_up()) state = ended_thread();
  if (state == nullptr && slots_used < kMaxThreads) state = new_slot();
  if (state == nullptr) return nullptr;
  state->in_use = true;
  state->record->tid = static_cast<uint64_t>(syscall(SYS_gettid));
  state->record->pthread = pthread_self();
  state->record->owner_count += 1;
  const uint64_t tid = state->record->tid;
  publish(entries_by_tid[tid % kRememberedThreads], tid << 16 | state->slot);
  publish(slots_taken, slots_taken + 1);
  publish(segment->header.thread_count, 1 + slots_used);
  return state;
}

}  // namespace

ThreadState* adopt_thread() {
  if (hidden_state != nullptr) return nullptr;
  ThreadState* state = take_slot();
  if (state == nullptr) {
    count_loss(Loss::kTooManyThreads);
    return nullptr;
  }
  state->hooks = {};
  state->hooks.are_ops_armed = true;
  state->inside_operator = false;
  state->is_in_model = false;
  state->is_using_tables = false;
  state->step_until_next = nullptr;
  state->steps = {};
  state->depth = 0;
  state->newest_range = nullptr;
  state->range_slots_used = 0;
  state->open_scopes = 0;
  state->scope_filter = 0;
  state->open_layers = 0;
  state->clock.start();
  check_viewers(state->clock.now());  // a server's threads may all end before a periodic check
  pthread_setspecific(exit_key, state);
  return opprof_thread = state;
}

void hide_thread() { hidden_state = std::exchange(opprof_thread, nullptr); }

void show_thread() { opprof_thread = std::exchange(hidden_state, nullptr); }

ThreadState* hidden_thread() { return hidden_state; }

uint16_t entry_of_thread(uint32_t tid) {
  const uint64_t word = load(entries_by_tid[tid % kRememberedThreads]);
  return word >> 16 == tid ? static_cast<uint16_t>(word) : 0;
}

const ThreadState* first_thread() { return states; }

const ThreadState* end_of_threads() { return states + load(slots_used); }

void watch_thread_exits() { pthread_key_create(&exit_key, release_thread); }

void forget_range_labels() {
  for (ThreadState* state = states; state != states + slots_used; ++state) {
    for (OpenRange& label : state->ranges) publish(label.serial, 0);
  }
}

void forget_threads() {
  opprof_thread = hidden_state = nullptr;
  slots_used = slots_taken = 0;
}

}  // namespace opprof
