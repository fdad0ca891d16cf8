#include "core/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/atomics.h"
#include "core/mapping.h"
#include "core/names.h"

namespace opprof {
namespace {

// Growing a file past the limit raises SIGXFSZ, which can kill the program.
bool fits_file_size_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= sizeof(Segment)) return true;
  errno = EFBIG;
  return false;
}

bool install_mapping(int fd, bool with_threads) {
  // The seals keep a reader from shrinking the file, which would kill this process with SIGBUS.
  if (ftruncate(fd, sizeof(Segment)) != 0) return false;
  if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) return false;
  Segment* fresh = map_file(fd);
  if (fresh == nullptr) return false;

  fresh->header.magic = kMagic;
  fresh->header.version = kVersion;
  if (segment == nullptr) {
    replace_mapping(fresh);
    reset_names();
    return true;
  }
  copy_names_to(*fresh);
  if (with_threads) {
    memcpy(fresh->threads, segment->threads, sizeof fresh->threads);
    fresh->header.thread_count = segment->header.thread_count;
  }
  return replace_mapping(fresh);
}

}  // namespace

int map_new_segment(bool with_threads) {
  if (!fits_file_size_limit()) return -1;
  const int fd = memfd_create("opprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (fd < 0 || install_mapping(fd, with_threads)) return fd;
  const int cause = errno;
  close(fd);
  errno = cause;
  return -1;
}

void add_note(std::string_view note) {
  TableLock lock;
  const uint64_t used = segment->header.note_bytes;
  if (used + note.size() + 1 > kNoteBytes) return count_loss(Loss::kNotesFull);
  memcpy(segment->notes + used, note.data(), note.size());
  segment->notes[used + note.size()] = 0;
  publish(segment->header.note_bytes, used + note.size() + 1);
}

}  // namespace opprof
