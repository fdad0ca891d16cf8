// The lock that lets one thread at a time operate the collector.
#pragma once

#include <pthread.h>

#include <ctime>

namespace opprof {

// The lock is held across calls into CUPTI, so no CUPTI callback may wait for it. Waiting times
// out, so that a CUPTI that hangs cannot keep the program from exiting.
//
// The holder must not call the dynamic loader (dlopen, dlsym, dladdr, and pthread_create, which
// takes its lock too). A library's constructor holds the loader's lock, and waits for this one if
// it calls a hooked CUPTI function.
class CollectorLock {
 public:
  explicit CollectorLock(time_t timeout_s = 10) {
    timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += timeout_s;
    is_acquired_ = !is_held_by_this_thread_ && pthread_mutex_timedlock(&mutex_, &deadline) == 0;
    if (is_acquired_) is_held_by_this_thread_ = true;
  }
  CollectorLock(const CollectorLock&) = delete;
  ~CollectorLock() {
    if (!is_acquired_) return;
    is_held_by_this_thread_ = false;
    pthread_mutex_unlock(&mutex_);
  }

  // False after a timeout, and on a thread that holds the lock already, as when the collector
  // itself calls a hooked function.
  explicit operator bool() const { return is_acquired_; }

  static bool is_held_by_this_thread() { return is_held_by_this_thread_; }

  static void reset_after_fork() { pthread_mutex_init(&mutex_, nullptr); }

 private:
  static inline pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  static inline thread_local bool is_held_by_this_thread_ = false;
  bool is_acquired_;
};

}  // namespace opprof
