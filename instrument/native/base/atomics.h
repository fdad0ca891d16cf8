// Atomic access to plain fields: the segment's structs cannot hold std::atomic.
#pragma once

#include <pthread.h>

namespace opprof {

template <typename T>
T load(const T& field) {
  return __atomic_load_n(&field, __ATOMIC_ACQUIRE);
}

template <typename T, typename Value>
void publish(T& field, Value value) {
  __atomic_store_n(&field, static_cast<T>(value), __ATOMIC_RELEASE);
}

template <typename T>
bool replace(T& field, T expected, T value) {
  return __atomic_compare_exchange_n(&field, &expected, value, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
}

// Marks a condition as unlikely. In a hook, a taken branch costs more than the work itself.
inline bool rarely(bool condition) { return __builtin_expect(condition, false); }

// Guards the rare changes: adding a name, row, thread or note. Recording a call does not take it.
class TableLock {
 public:
  TableLock() { acquire(); }
  ~TableLock() { release(); }
  TableLock(const TableLock&) = delete;
  TableLock& operator=(const TableLock&) = delete;

  static void acquire() { pthread_mutex_lock(&mutex_); }
  static void release() { pthread_mutex_unlock(&mutex_); }

 private:
  static inline pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace opprof
