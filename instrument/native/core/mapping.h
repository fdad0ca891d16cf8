// Where the segment lies in the address space. Its large tables can be unmapped while nobody
// watches. The rest stays for good, because hooks can fire after switching off.
#pragma once

#include "base/atomics.h"
#include "layout.h"

namespace opprof {

// Whether rows, breakdown rows, events and the events of kept steps may be touched. Code that does
// so holds either a TableUse or the TableLock.
inline bool are_tables_mapped = false;

class TableUse {
 public:
  // The flag is the calling thread's ThreadState::is_using_tables.
  explicit TableUse(bool& flag) : flag_(flag) {
    __atomic_store_n(&flag_, true, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
  }
  ~TableUse() { publish(flag_, false); }
  TableUse(const TableUse&) = delete;
  TableUse& operator=(const TableUse&) = delete;

  bool is_refused() const { return rarely(!load(are_tables_mapped)); }

 private:
  bool& flag_;
};

// Returns null, with errno set, if the file cannot be mapped.
Segment* map_file(int fd);

// Makes this mapping the process's segment, at the address of the one before it, if there was one.
// If that fails it is unmapped, and errno is set.
bool replace_mapping(Segment* mapping);

// For a reader inside the process, whose views of the segment may live on.
void keep_tables_mapped();

// Recording must be off.
void unmap_tables();

}  // namespace opprof
