// Lets one thread at a time work the collector.
#pragma once

#include <pthread.h>

#include <ctime>

namespace opprof {

// It is held across calls into CUPTI, so none of CUPTI's callbacks may wait for it. It gives up
// after a while, so that a CUPTI that hangs cannot keep the program from exiting.
class Turn {
 public:
  explicit Turn(time_t patience_s = 10) {
    timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += patience_s;
    has_come_ = !is_held_here_ && pthread_mutex_timedlock(&mutex_, &deadline) == 0;
    if (has_come_) is_held_here_ = true;
  }
  Turn(const Turn&) = delete;
  ~Turn() {
    if (!has_come_) return;
    is_held_here_ = false;
    pthread_mutex_unlock(&mutex_);
  }

  // False too on a thread that has the turn already, as when the collector itself calls CUPTI.
  explicit operator bool() const { return has_come_; }

  static void reset_after_fork() { pthread_mutex_init(&mutex_, nullptr); }

 private:
  static inline pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  static inline thread_local bool is_held_here_ = false;
  bool has_come_;
};

}  // namespace opprof
