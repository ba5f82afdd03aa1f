#include "backends/cpu/kernels.h"
#include "ops/reduction.h"

namespace sampan::cpu {
namespace {

template <Reducer kReducer>
void reduce(const Call& call, Outputs outputs) {
  allocate(outputs[0]);
  const Shape kept = kept_shape(call.input().shape(), call.attrs<Reduction>().axes);
  reduce_into(call.input(), restride(outputs[0], kept, row_major_strides(integers(kept))), kReducer);
}

}  // namespace

Kernels reduction_kernels() {
  static const Kernel kernels[] = {
      {&kSum, reduce<Reducer::kSum>},
      {&kProd, reduce<Reducer::kProduct>},
      {&kMax, reduce<Reducer::kMax>},
      {&kMin, reduce<Reducer::kMin>},
  };
  return kernels;
}

}  // namespace sampan::cpu
