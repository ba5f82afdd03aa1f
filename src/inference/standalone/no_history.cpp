// Stands in for autograd, in a library where no tensor has a history. See NOTE [Inference only].
#include "core/tensor_state.h"
#include "graph/history.h"
#include "sampan/autograd.h"

namespace sampan {

void record_history(const Call& /*call*/, const Fusion* /*fusion*/, std::span<const Tensor> /*outputs*/) {}
void adopt_history(const Tensor& /*x*/, const Tensor& /*value*/) {}
void respecify_history(const Tensor& /*x*/) {}
Tensor without_data(const Tensor& x) { return make_tensor(x.spec(), x.device()); }
bool is_leaf(const Tensor& /*x*/) { return true; }

}  // namespace sampan
