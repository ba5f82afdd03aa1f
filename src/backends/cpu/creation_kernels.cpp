#include <algorithm>
#include <numeric>

#include "backends/cpu/kernels.h"
#include "ops/creation.h"

namespace sampan::cpu {
namespace {

void run_full(const Call& call, Outputs outputs) {
  allocate(outputs[0]);
  fill(outputs[0], call.attrs<Full>().value);
}

void run_iota(const Call& /*call*/, Outputs outputs) {
  auto* values = allocate<int64_t>(outputs[0]);
  std::iota(values, values + outputs[0].numel(), int64_t{0});
}

void run_from_sizes(const Call& call, Outputs outputs) {
  std::ranges::copy(integers(call.attrs<FromSizes>().sizes), allocate<int64_t>(outputs[0]));
}

}  // namespace

Kernels creation_kernels() {
  static const Kernel kernels[] = {{&kFull, run_full}, {&kIota, run_iota}, {&kFromSizes, run_from_sizes}};
  return kernels;
}

}  // namespace sampan::cpu
