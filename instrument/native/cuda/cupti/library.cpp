#include "cuda/cupti/library.h"

#include <link.h>
#include <sys/stat.h>
#include <unwind.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cuda/notes.h"
#include "hooks/loaded_libraries.h"

namespace opprof {
namespace {

constexpr int kOldestMajor = 12, kNewestMajor = 13;
// The API versions of CUPTI 12.0 and of a future 14.0. Before CUDA 13, they were small serial
// numbers.
constexpr uint32_t kOldestVersion = 18, kFirstUnknownVersion = 140000;

// NVIDIA's release notes list a crash in flushing and a deadlock in stopping for this version.
constexpr uint32_t kUnsafeVersion = 130000;

char search_folders[16384];
void* driver_handle = nullptr;
void* chosen_cupti = nullptr;  // becomes cupti_handle once its functions have been looked up
int wanted_major = 0;          // the CUDA version whose libcupti was last searched for

// Returns 0 if the program has linked its runtime statically, or uses the driver alone.
int major_of_runtime() {
  constexpr char kPrefix[] = "libcudart.so.";
  char path[PATH_MAX];
  return find_loaded(kPrefix, path) ? atoi(file_name(path) + strlen(kPrefix)) : 0;
}

int major_of_driver() {
  int version = 0;
  OPPROF_CALL(cuDriverGetVersion, &version);
  return version / 1000;
}

bool is_supported(int major) { return major >= kOldestMajor && major <= kNewestMajor; }

void* open_installed(int major) {
  char path[PATH_MAX];
  struct stat file;
  for (const char* folder = search_folders; *folder != 0; folder += strlen(folder) + 1) {
    snprintf(path, sizeof path, "%.4000s/libcupti.so.%d", folder, major);
    if (stat(path, &file) != 0) continue;
    if (void* handle = dlopen(path, RTLD_LAZY)) return handle;
  }
  snprintf(path, sizeof path, "libcupti.so.%d", major);
  return dlopen(path, RTLD_LAZY);
}

// A second copy would conflict with the program's own, and one newer than the driver fails.
void* open_best_cupti() {
  if (char path[PATH_MAX]; find_loaded("libcupti", path)) {
    if (void* handle = dlopen(path, RTLD_LAZY)) return handle;
  }
  const int runtime = major_of_runtime();
  const int best = runtime != 0 ? runtime : std::min(major_of_driver(), kNewestMajor);
  publish(wanted_major, best);
  if (!is_supported(best)) return nullptr;
  for (int major = best; major >= (runtime != 0 ? runtime : kOldestMajor); --major) {
    if (void* handle = open_installed(major)) return handle;
  }
  return nullptr;
}

void look_up_functions(void* library, bool is_of_cupti) {
  for (size_t index = 0; index < std::size(kCudaFunctionNames); ++index) {
    const char* name = kCudaFunctionNames[index];
    if (starts_with(name, "cupti") != is_of_cupti) continue;
    publish(cuda_functions[index], dlsym(library, name));
  }
  dlerror();  // older versions lack some of the functions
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

bool find_loaded(const char* prefix, char (&path)[PATH_MAX], size_t nth) {
  size_t seen = 0;
  for_each_library([&](const dl_phdr_info& library) {
    if (starts_with(file_name(library.dlpi_name), prefix) && seen++ == nth) {
      snprintf(path, sizeof path, "%s", library.dlpi_name);
    }
  });
  return seen > nth;
}

bool find_driver() {
  if (is_driver_found()) return true;
  void* handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return false;
  look_up_functions(handle, /*is_of_cupti=*/false);
  publish(driver_handle, handle);
  return true;
}

bool is_driver_found() { return load(driver_handle) != nullptr; }

bool cuda_is_initialised() {
  int devices = 0;
  return is_driver_found() && OPPROF_CALL(cuDeviceGetCount, &devices) == CUDA_SUCCESS;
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

void open_cupti() {
  if (load(cupti_handle) != nullptr) return;
  // Two threads can get here at once, and must agree on one copy.
  replace<void*>(chosen_cupti, nullptr, open_best_cupti());
  if (void* handle = load(chosen_cupti)) {
    look_up_functions(handle, /*is_of_cupti=*/true);
    publish(cupti_handle, handle);
  }
}

bool check_cupti() {
  const bool is_open = load(cupti_handle) != nullptr;
  const int major = load(wanted_major);
  uint32_t version = 0;
  if (!is_open && !is_supported(major)) {
    note(kNoGpu, "the program runs on CUDA %d. Use CUDA 12 or 13", major);
  } else if (!is_open) {
    note(kNoGpu, "libcupti.so.%d was not found. Install it: pip install 'opprof[cuda%d]'", major,
         major);
  } else if (const CUptiResult result = OPPROF_CALL(cuptiGetVersion, &version)) {
    note(kNoGpu, "libcupti does not work with this driver (%s). Update the driver",
         describe(result));
  } else if (version < kOldestVersion || version >= kFirstUnknownVersion) {
    note(kNoGpu,
         "libcupti has API version %u, whose records opprof cannot read. Use that of CUDA 12 or 13",
         version);
  } else if (version == kUnsafeVersion) {
    note(kNoGpu,
         "CUPTI 13.0.48 can crash or hang the program. Update it: "
         "pip install 'nvidia-cuda-cupti>=13.0.85,<13.1'");
  } else {
    cupti_version = version;
    return true;
  }
  return false;
}

// CUPTI opens this library by name, and would otherwise get the system's, of another version.
void load_nvperf() {
  char path[PATH_MAX + sizeof "/libnvperf_host.so"];
  if (dlinfo(cupti_handle, RTLD_DI_ORIGIN, path) != 0) return;
  dlopen(strcat(path, "/libnvperf_host.so"), RTLD_LAZY);
}

const char* describe(CUptiResult result) {
  static char text[128];
  const char* name = nullptr;  // some versions report success and leave it unset
  OPPROF_CALL(cuptiGetResultString, result, &name);
  snprintf(text, sizeof text, "error %d%s%s", result, name ? ", " : "", name ? name : "");
  return text;
}

}  // namespace opprof
