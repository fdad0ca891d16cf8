#include "cuda/cupti/library.h"

#include <link.h>
#include <sys/stat.h>
#include <unwind.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cuda/notes.h"

namespace opprof {
namespace {

constexpr int kOldestMajor = 12, kNewestMajor = 13;
// What cuptiGetVersion gives for 12.0, and would for 14.0. It counted 1, 2, 3 until CUDA 13.
constexpr uint32_t kOldestVersion = 18, kFirstUnknownVersion = 140000;

// Its release notes admit to a crash in flushing, and a deadlock in stopping.
constexpr uint32_t kUnsafeVersion = 130000;

char search_folders[16384];
char cupti_path[PATH_MAX];

struct Search {
  const char* prefix;
  char path[PATH_MAX];
};

bool find_loaded(Search& search) {
  const auto check = [](dl_phdr_info* library, size_t, void* data) -> int {
    auto& wanted = *static_cast<Search*>(data);
    if (!starts_with(file_name(library->dlpi_name), wanted.prefix)) return false;
    snprintf(wanted.path, sizeof wanted.path, "%s", library->dlpi_name);
    return true;
  };
  return dl_iterate_phdr(check, &search) != 0;
}

// 0 where the program has linked its runtime statically, or uses the driver alone.
int major_of_runtime() {
  Search runtime{"libcudart.so.", {}};
  return find_loaded(runtime) ? atoi(file_name(runtime.path) + strlen(runtime.prefix)) : 0;
}

int major_of_driver() {
  int version = 0;
  OPPROF_DRIVER(cuDriverGetVersion, &version);
  return version / 1000;
}

bool open_cupti(const char* path) {
  cupti_handle = dlopen(path, RTLD_LAZY);
  if (cupti_handle != nullptr) snprintf(cupti_path, sizeof cupti_path, "%s", path);
  return cupti_handle != nullptr;
}

bool open_installed(int major) {
  char path[PATH_MAX];
  struct stat file;
  for (const char* folder = search_folders; *folder != 0; folder += strlen(folder) + 1) {
    snprintf(path, sizeof path, "%.4000s/libcupti.so.%d", folder, major);
    if (stat(path, &file) == 0 && open_cupti(path)) return true;
  }
  snprintf(path, sizeof path, "libcupti.so.%d", major);
  return open_cupti(path);
}

// A second copy beside the program's own would fight it, and one newer than the driver fails.
bool find_cupti() {
  if (Search loaded{"libcupti", {}}; find_loaded(loaded) && open_cupti(loaded.path)) return true;
  const int runtime = major_of_runtime();
  const int best = runtime != 0 ? runtime : std::min(major_of_driver(), kNewestMajor);
  if (best < kOldestMajor || best > kNewestMajor) {
    return explain_no_gpu("the program runs on CUDA %d. Use CUDA 12 or 13", best);
  }
  for (int major = best; major >= (runtime != 0 ? runtime : kOldestMajor); --major) {
    if (open_installed(major)) return true;
  }
  return explain_no_gpu("libcupti.so.%d was not found. Install it: pip install 'opprof[cuda%d]'",
                        best, best);
}

}  // namespace

const char* file_name(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

bool starts_with(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool is_cupti(const char* path) { return starts_with(file_name(path), "libcupti"); }

bool driver_is_loaded() {
  if (driver_handle == nullptr) driver_handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver_handle != nullptr;
}

bool cuda_is_initialised() {
  int devices = 0;
  return driver_is_loaded() && OPPROF_DRIVER(cuDeviceGetCount, &devices) == CUDA_SUCCESS;
}

bool is_called_by_cupti() {
  const auto check = [](_Unwind_Context* frame, void* found) {
    Dl_info place;
    if (dladdr(reinterpret_cast<void*>(_Unwind_GetIP(frame)), &place) != 0) {
      *static_cast<bool*>(found) |= is_cupti(place.dli_fname);
    }
    return _URC_NO_REASON;
  };
  bool found = false;
  _Unwind_Backtrace(check, &found);
  return found;
}

void set_cupti_folders(std::string_view folders) {
  const size_t length = std::min(folders.size(), sizeof search_folders - 2);
  memcpy(search_folders, folders.data(), length);
  search_folders[length] = search_folders[length + 1] = 0;
}

bool load_cupti() {
  if (cupti_handle == nullptr && !find_cupti()) return false;
  uint32_t version = 0;
  if (const CUptiResult result = OPPROF_CUPTI(cuptiGetVersion, &version)) {
    return explain_no_gpu("libcupti does not work with this driver (%s). Update the driver",
                          describe(result));
  }
  if (version < kOldestVersion || version >= kFirstUnknownVersion) {
    return explain_no_gpu(
        "libcupti has API version %u, whose records opprof cannot read. Use "
        "that of CUDA 12 or 13",
        version);
  }
  if (version == kUnsafeVersion) {
    return explain_no_gpu(
        "CUPTI 13.0.48 can crash or hang the program. Update it: "
        "pip install 'nvidia-cuda-cupti>=13.0.85,<13.1'");
  }
  cupti_version = version;
  return true;
}

// CUPTI opens it by name, and would otherwise get the system's, of another version.
void load_nvperf() {
  char path[PATH_MAX];
  const int folder_length = static_cast<int>(file_name(cupti_path) - cupti_path);
  snprintf(path, sizeof path, "%.*slibnvperf_host.so", folder_length, cupti_path);
  if (folder_length != 0) dlopen(path, RTLD_LAZY);
}

const char* describe(CUptiResult result) {
  static char text[128];
  const char* name = nullptr;  // some versions report success and leave it unset
  OPPROF_CUPTI(cuptiGetResultString, result, &name);
  snprintf(text, sizeof text, "error %d%s%s", result, name ? ", " : "", name ? name : "");
  return text;
}

}  // namespace opprof
