#pragma once

#include <cstdint>

namespace sampan::cpu {

// Bytes of data cache, as this machine reports them.
struct CacheSizes {
  int64_t l1 = 0;
  int64_t l2 = 0;
  int64_t l3 = 0;
};

const CacheSizes& cache_sizes();

}  // namespace sampan::cpu
