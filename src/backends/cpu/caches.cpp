#include "backends/cpu/caches.h"

#include <unistd.h>

namespace sampan::cpu {

const CacheSizes& cache_sizes() {
  const auto reported = [](int level, int64_t usual) {
    const int64_t bytes = sysconf(level);
    return bytes > 0 ? bytes : usual;
  };
  static const CacheSizes sizes{reported(_SC_LEVEL1_DCACHE_SIZE, 32 << 10), reported(_SC_LEVEL2_CACHE_SIZE, 512 << 10),
                                reported(_SC_LEVEL3_CACHE_SIZE, 8 << 20)};
  return sizes;
}

}  // namespace sampan::cpu
