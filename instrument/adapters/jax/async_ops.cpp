#include "adapters/jax/async_ops.h"

#include <pthread.h>

#include <cstdlib>

#include "base/memory_access.h"
#include "core/op_stack.h"

namespace opprof::jax {
namespace {

// An AsyncValue begins with its count of references. Its second word holds the first of a list of
// waiters, and its state in the two lowest bits.
constexpr uintptr_t kStateOffset = 8, kStateMask = 3, kReadyBit = 2;

// Mirrors an AsyncValue::WaiterListNode, up to `context`. thunks.py checks its virtual functions.
struct Waiter {
  void (*const* virtual_functions)(Waiter*);
  uintptr_t next_of_value;
  uintptr_t context[6];  // empty in the public builds
  uintptr_t value;
  Waiter* next_running;
  uint64_t handed_over_ns;
  OpFrame frame;
};

// A value is alive until it has run its waiters, and ours leaves this list before it returns.
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Waiter* running = nullptr;

uintptr_t& state_of(uintptr_t value) { return *reinterpret_cast<uintptr_t*>(value + kStateOffset); }

void run_and_delete(Waiter* waiter) {
  end_ready_ops();
  // Another thread may still be ending it.
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
  free(waiter);
}

void never_called(Waiter*) {}

// The pool's threads are not in the child, and one of them may have held the lock.
void in_forked_child() {
  pthread_mutex_init(&lock, nullptr);
  running = nullptr;
}

[[maybe_unused]] const int at_fork = pthread_atfork(nullptr, nullptr, in_forked_child);

// The first two are the destructors, which only the third would call.
constexpr void (*kVirtualFunctions[])(Waiter*) = {never_called, never_called, run_and_delete};

// Returns false if the value has become ready meanwhile.
bool join_waiters(uintptr_t value, Waiter* waiter) {
  uintptr_t& word = state_of(value);
  for (uintptr_t old = __atomic_load_n(&word, __ATOMIC_ACQUIRE); (old & kReadyBit) == 0;) {
    waiter->next_of_value = old & ~kStateMask;
    const uintptr_t joined = reinterpret_cast<uintptr_t>(waiter) | (old & kStateMask);
    if (__atomic_compare_exchange_n(&word, &old, joined, true, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool is_async_value(uintptr_t value) {
  if (value % sizeof value != 0 || !CheckedMemory::is_readable(value, 2 * sizeof value))
    return false;
  const uintptr_t word = load(state_of(value)), first_waiter = word & ~kStateMask;
  if (first_waiter == 0) return word != 0 || read_at<uint32_t>(value) != 0;
  return (word & kReadyBit) == 0 && CheckedMemory::is_readable(first_waiter, sizeof value);
}

bool is_ready(uintptr_t value) { return (load(state_of(value)) & kReadyBit) != 0; }

void end_when_ready(ThreadState& thread, uintptr_t value) {
  const OpFrame frame = hand_over_op(thread);
  auto* waiter = static_cast<Waiter*>(malloc(sizeof(Waiter)));
  if (waiter == nullptr) return end_handed_over_op(frame, thread.charged_until_ns);
  pthread_mutex_lock(&lock);
  *waiter = {kVirtualFunctions, 0, {}, value, running, thread.charged_until_ns, frame};
  publish(running, waiter);
  pthread_mutex_unlock(&lock);
  if (!join_waiters(value, waiter)) run_and_delete(waiter);
}

void end_ready_ops() {
  if (load(running) == nullptr) return;
  pthread_mutex_lock(&lock);
  for (Waiter** link = &running; *link != nullptr;) {
    Waiter* waiter = *link;
    if (is_ready(waiter->value)) {
      publish(*link, waiter->next_running);
      end_handed_over_op(waiter->frame, waiter->handed_over_ns);
    } else {
      link = &waiter->next_running;
    }
  }
  pthread_mutex_unlock(&lock);
}

}  // namespace opprof::jax
