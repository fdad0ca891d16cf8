// Native code that would notice being interrupted.

#include <immintrin.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

extern "C" {

volatile int should_stop = 0;
volatile int has_started = 0;

// Keeps two counts in step, one in vector registers and one in a general register, with errno and
// the stack's red zone in use. Returns whether they all agree at the end.
__attribute__((target("avx2"))) int spin(int* error) {
  volatile uint64_t in_red_zone[8];
  for (int index = 0; index < 8; ++index) in_red_zone[index] = index;
  *error = EDOM;
  const __m256i steps = _mm256_set_epi64x(4, 3, 2, 1);
  __m256i sums = _mm256_setzero_si256();
  int64_t count = 0;
  for (has_started = 1; !should_stop; ++count) {
    sums = _mm256_add_epi64(sums, steps);
    asm volatile("" : "+x"(sums), "+r"(count));
  }
  bool is_intact = *static_cast<volatile int*>(error) == EDOM;
  for (int lane = 0; lane < 4; ++lane) is_intact &= sums[lane] == count * (lane + 1);
  for (uint64_t index = 0; index < 8; ++index) is_intact &= in_red_zone[index] == index;
  return is_intact;
}

int run_spin() { return spin(&errno); }

// These two do not try again after EINTR.
int read_once() {
  char byte;
  return read(STDIN_FILENO, &byte, 1) == 1;
}

int poll_once() {
  const int poller = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  return epoll_wait(poller, &event, 1, -1) == 1 && read_once();
}
}
