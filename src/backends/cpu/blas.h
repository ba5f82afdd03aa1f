// Products of the dtypes that have no loops of our own. OpenBLAS does them if it can be loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "sampan/dtype.h"

namespace sampan::cpu {

// Where SciPy's build of OpenBLAS is. It is loaded by the first product that needs it.
void set_blas_path(std::string path);
// Null if the library or the function is missing.
void* blas_function(const char* name);

// c = a b, where one of the two strides of each is 1.
struct DenseProduct {
  struct Factor {
    const std::byte* data = nullptr;
    int64_t stride = 0;
    bool transposed = false;
  };

  DType dtype = DType::kFloat64;  // Or complex, or int64.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Factor a;
  Factor b;
  std::byte* c = nullptr;
};

// Uses the thread pool. All sizes are positive.
void multiply(const DenseProduct& product);

}  // namespace sampan::cpu
