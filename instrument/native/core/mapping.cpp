#include "core/mapping.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/segment.h"
#include "core/threads.h"

namespace opprof {
namespace {

constexpr int kWriterTimeoutMs = 200;

struct Gap {
  void* start;
  size_t size;
};

Gap gaps[8];
size_t gap_count = 0;
bool is_read_in_process = false;

// Unmaps the whole pages within a table.
template <typename Table>
void unmap(Table& table) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  const auto address = reinterpret_cast<uintptr_t>(&table);
  const uintptr_t start = (address + page - 1) / page * page;
  const Gap gap{reinterpret_cast<void*>(start), (address + sizeof table) / page * page - start};
  if (munmap(gap.start, gap.size) == 0) gaps[gap_count++] = gap;
}

// Takes the unmapped ranges again. Fails if the program has mapped something of its own there.
bool reserve_gaps() {
  for (; gap_count > 0; --gap_count) {
    const Gap gap = gaps[gap_count - 1];
    void* reserved = mmap(gap.start, gap.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == gap.start) continue;
    if (reserved == MAP_FAILED) return false;
    munmap(reserved, gap.size);
    errno = EEXIST;
    return false;
  }
  return true;
}

// Waits until no thread uses the tables. For speed, a writer has no fence between setting its flag
// and reading ours. The sleep replaces the fence: no store is delayed for a millisecond.
bool wait_for_writers() {
  const auto is_writing = [](const ThreadState& thread) { return load(thread.is_using_tables); };
  for (int waited_ms = 0; waited_ms < kWriterTimeoutMs; ++waited_ms) {
    if (usleep(1000) == 0 && std::none_of(first_thread(), end_of_threads(), is_writing))
      return true;
  }
  return false;
}

// CUPTI can deliver records at any later time, on threads of its own.
bool has_cuda() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) dlclose(driver);
  return driver != nullptr;
}

}  // namespace

Segment* map_file(int fd) {
  // The kernel places mappings downwards from the libraries. At half that address, nothing else is
  // likely to take the ranges that unmap_tables() frees.
  void* far_away = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(&segment) / 2);
  void* memory = mmap(segment == nullptr ? far_away : nullptr, sizeof(Segment),
                      PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory != MAP_FAILED ? static_cast<Segment*>(memory) : nullptr;
}

bool replace_mapping(Segment* mapping) {
  constexpr int kReplaceOld = MREMAP_MAYMOVE | MREMAP_FIXED;
  if (segment == nullptr) {
    segment = mapping;
  } else if (!reserve_gaps() || mremap(mapping, sizeof(Segment), sizeof(Segment), kReplaceOld,
                                       segment) == MAP_FAILED) {
    const int cause = errno;
    munmap(mapping, sizeof(Segment));
    errno = cause;
    return false;
  }
  publish(are_tables_mapped, true);
  return true;
}

void keep_tables_mapped() { is_read_in_process = true; }

void unmap_tables() {
  if (!are_tables_mapped || is_read_in_process) return;
  {
    TableLock lock;
    publish(are_tables_mapped, false);
  }
  if (!wait_for_writers()) return;
  unmap(segment->rows);
  unmap(segment->steps.events);
  unmap(segment->histogram_carries);
  unmap(segment->breakdowns.rows);
  unmap(segment->breakdowns.histograms);
  if (!has_cuda()) unmap(segment->gpu.records);
}

}  // namespace opprof
