#include "graph/modes.h"

#include <algorithm>
#include <utility>

#include "core/tensor_state.h"
#include "graph/apply.h"
#include "graph/fusion.h"
#include "graph/layout.h"

namespace sampan {
namespace {

thread_local std::shared_ptr<Autocast> thread_autocast;
thread_local std::shared_ptr<OpObserver> thread_observer;

bool is_castable(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

// A float64 or complex input decides the dtype. A tensor with neither data nor a captured value is only replaying
// history, in the dtypes that it had.
bool forbids_casts(const Tensor& x) {
  if (!x.defined()) return false;
  return (is_inexact(x.dtype()) && !is_castable(x.dtype())) || (!x.has_data() && state_of(x).captured.capture == 0);
}

}  // namespace

constinit thread_local bool has_op_modes = false;

std::optional<Autocast::Rule> Autocast::rule_for(const Op& op) {
  const auto [place, is_new] = seen_.try_emplace(&op);
  if (!is_new || &op == &kCast || &op == &kClone || op.has(kConstant) || op.view != nullptr || op.run != nullptr) {
    return place->second;
  }
  if (const auto found = rules_.find(op.name); found != rules_.end()) {
    place->second = found->second;
  } else if (elementwise_ && op.has(kElementwise)) {
    place->second = Rule{*elementwise_};
  }
  return place->second;
}

Tensors Autocast::cast_inputs(const Call& call) {
  Tensors inputs(call.inputs.begin(), call.inputs.end());
  const std::optional<Rule> rule = rule_for(call.op);
  if (!rule || std::ranges::any_of(inputs, forbids_casts)) return inputs;
  for (int i = 0; i < std::min(inputs.size(), rule->inputs); ++i) {
    Tensor& x = inputs[i];
    if (!x.defined() || !is_castable(x.dtype()) || x.dtype() == rule->dtype) continue;
    // A number stays in float32 beside narrow floats.
    if (call.op.has(kElementwise) && x.rank() == 0 && x.dtype() == DType::kFloat32) continue;
    x = apply(kCast, {x}, Cast{rule->dtype});
  }
  return inputs;
}

std::shared_ptr<Autocast> exchange_autocast(std::shared_ptr<Autocast> autocast) {
  has_op_modes = autocast || thread_observer;
  return std::exchange(thread_autocast, std::move(autocast));
}

std::shared_ptr<OpObserver> exchange_observer(std::shared_ptr<OpObserver> observer) {
  has_op_modes = observer || thread_autocast;
  return std::exchange(thread_observer, std::move(observer));
}

bool is_autocasting() { return has_op_modes && thread_autocast; }

DType autocast_dtype(const Op& op, DType dtype) {
  if (!is_autocasting() || !is_castable(dtype)) return dtype;
  const std::optional<Autocast::Rule> rule = thread_autocast->rule_for(op);
  return rule ? rule->dtype : dtype;
}

Tensors apply_in_modes(const Call& call) {
  const std::shared_ptr<Autocast> autocast = thread_autocast;
  const std::shared_ptr<OpObserver> observer = thread_observer;
  const PlainOps plain;
  const Tensors inputs = autocast ? autocast->cast_inputs(call) : Tensors(call.inputs.begin(), call.inputs.end());
  Tensors outputs = apply_all(call.op, inputs, call.attributes);
  const auto is_computed = [](const Tensor& x) { return x.defined() && x.has_data() && !x.spec().is_list; };
  if (observer && std::ranges::all_of(outputs, is_computed)) (*observer)({call.op, inputs, call.attributes}, outputs);
  return outputs;
}

}  // namespace sampan
