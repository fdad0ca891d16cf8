// Maps the segment into the address space. Its large tables can be unmapped while no viewer is
// connected. The rest stays mapped, because hooks can still fire after recording stops.
#pragma once

#include "base/atomics.h"
#include "layout.h"

namespace opprof {

// Whether rows, breakdown rows and the events of kept steps may be touched. Code that does so holds
// either a TableUse or the TableLock. The rings stay mapped, since a check for each event would add
// to the overhead of every op.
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

// Makes this mapping the process's segment, at the address of the previous one if there was one. On
// failure it unmaps the new one and sets errno.
bool replace_mapping(Segment* mapping);

// Disables unmap_tables(), because a reader inside the process may keep views of the segment.
void keep_tables_mapped();

// Gives the address space of the large tables back. Recording must be off.
void unmap_tables();

}  // namespace opprof
