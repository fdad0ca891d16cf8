// Works out a layer's path in its model, such as "transformer.h.3.mlp".
//
// A path comes from the layers' dicts, which only a thread with the GIL may read. Ops run without
// it. So a path is worked out when the layer is called, and cached for later calls.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/memory_access.h"
#include "core/breakdowns.h"

namespace opprof {

struct CachedPath {
  // A weak reference, so that no layer is kept alive, and a new one at the same address is noticed.
  PyObject* reference;
  uint64_t expires_ns;  // a program can also move a layer within its model
  uint32_t epoch;
  BreakdownId parent;
  BreakdownId path;
};

// Outermost layers cost more to look up, so they have entries that no other layer can take.
constexpr uint64_t kInnerPaths = 1 << 13, kOutermostPaths = 1 << 10;
inline CachedPath cached_paths[kInnerPaths + kOutermostPaths];

inline CachedPath& cache_entry(PyObject* layer, BreakdownId parent) {
  const uint64_t hash = hash_word(reinterpret_cast<uintptr_t>(layer) + parent) >> 40;
  return cached_paths[parent != kNoBreakdown ? hash % kInnerPaths
                                             : kInnerPaths + hash % kOutermostPaths];
}

// The offset of the object in a weak reference. features/layers.py tests it.
constexpr uintptr_t kReferent = 16;

inline bool is_entry_of(const CachedPath& entry, PyObject* layer, BreakdownId parent) {
  return entry.epoch == breakdown_epoch() && entry.parent == parent &&
         read_at<PyObject*>(reinterpret_cast<uintptr_t>(entry.reference) + kReferent) == layer;
}

[[gnu::cold]] BreakdownId look_up_path(ThreadState& thread, PyObject* layer,
                                       PyObject* children_attribute);

// Returns the path of a layer that is called within the thread's open layers. It needs the GIL.
inline BreakdownId path_of_call(ThreadState& thread, PyObject* layer,
                                PyObject* children_attribute) {
  const uint32_t depth = thread.open_layers;
  const BreakdownId parent = depth > 0 ? thread.layers[depth - 1].path : BreakdownId{kNoBreakdown};
  const CachedPath& entry = cache_entry(layer, parent);
  if (rarely(!is_entry_of(entry, layer, parent) || thread.charged_until_ns > entry.expires_ns)) {
    return look_up_path(thread, layer, children_attribute);
  }
  return entry.path;
}

// The next two need no GIL. The first returns the path that a layer was last seen to have in a
// model, or kNoBreakdown. The second names a layer after its class, for want of a path.
BreakdownId last_known_path(PyObject* layer);
BreakdownId path_by_class(BreakdownId parent, PyObject* layer);

// Releases the cache's weak references. It needs the GIL.
void forget_layer_paths();

}  // namespace opprof
