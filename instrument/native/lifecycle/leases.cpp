#include "lifecycle/leases.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "core/mapping.h"
#include "core/recording.h"
#include "core/segment.h"
#include "lifecycle/callback_thread.h"
#include "memory/tensor_memory.h"

namespace opprof {
namespace {

constexpr uint64_t kCheckPeriodNs = 100'000'000;

int kept_fd = -1;
struct stat kept_file;
bool leases_work = true;
bool is_held = false;
bool assumes_viewer = false;
uint64_t next_check_ns = 0;

// Moves the descriptor to a high number, so that the program gets the low ones that it would have
// had.
int move_to_high_number(int fd) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto lowest = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024) / 8 * 7);
  const int moved = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
  if (moved < 0) return fd;
  close(fd);
  return moved;
}

// The program may have closed the descriptor, and opened something else under its number.
bool is_segment(int fd) {
  struct stat file;
  return fstat(fd, &file) == 0 && file.st_ino == kept_file.st_ino &&
         file.st_dev == kept_file.st_dev;
}

struct flock whole_file(short type) {
  struct flock lock{};
  lock.l_type = type;
  return lock;
}

// Returns true once for each new set of options that a viewer requests, even if enabling them
// fails.
bool has_new_requested_options() {
  static uint64_t last_reported = 0;  // the epoch, and the options in the lowest byte
  const uint64_t requested = static_cast<uint8_t>(load(segment->control.requested_options));
  const uint64_t stamped = uint64_t{load(recording.epoch)} << 8 | requested;
  return is_recording() && (requested & ~load(segment->header.options)) != 0 &&
         __atomic_exchange_n(&last_reported, stamped, __ATOMIC_RELAXED) != stamped;
}

}  // namespace

void keep_descriptor(int fd) {
  fstat(fd, &kept_file);
  leases_work = true;
  publish(kept_fd, move_to_high_number(fd));
}

bool has_descriptor() { return is_segment(load(kept_fd)); }

bool remap_segment() {
  if (are_tables_mapped) return true;
  Segment* mapping = map_file(kept_fd);
  return mapping != nullptr && replace_mapping(mapping);
}

void forget_viewers() {
  if (has_descriptor()) close(kept_fd);
  kept_fd = -1;
  is_held = false;
}

int open_lease() {
  if (!has_descriptor()) {
    errno = EBADF;
    return -1;
  }
  // Locks belong to an open file description, which dup() would share with our own descriptor.
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", kept_fd);
  const int lease = open(path, O_RDWR | O_CLOEXEC);
  struct flock lock = whole_file(F_RDLCK);
  if (lease >= 0 && fcntl(lease, F_OFD_SETLK, &lock) == 0) return lease;
  if (lease >= 0) close(lease);
  leases_work = false;
  return fcntl(kept_fd, F_DUPFD_CLOEXEC, 0);
}

void set_held(bool held) { publish(is_held, held); }

void set_assumes_viewer(bool assumes) { publish(assumes_viewer, assumes); }

bool is_watched() {
  if (!owns_segment()) return false;
  if (load(is_held)) return true;
  struct flock lock = whole_file(F_WRLCK);
  if (has_descriptor() && fcntl(kept_fd, F_OFD_GETLK, &lock) == 0) {
    if (lock.l_type != F_UNLCK) return true;
    if (leases_work) return false;
  }
  return load(assumes_viewer) && load(segment->control.stop_requested) == 0;
}

void check_viewers(uint64_t now_ns) {
  const uint64_t due_ns = load(next_check_ns);
  if (now_ns < due_ns || !replace(next_check_ns, due_ns, now_ns + kCheckPeriodNs)) return;
  const int programs_errno = errno;
  if (stop_recording_if_unwatched() || has_new_requested_options() ||
      leak_check_needs_agent(now_ns)) {
    run_agent_callback();
  }
  errno = programs_errno;
}

}  // namespace opprof
