#include <algorithm>
#include <optional>

#include "core/large_integer.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

int category(DType dtype) { return is_complex(dtype) ? 3 : is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

using MaybeDType = std::optional<DType>;

// The weaker side matters only if it is of a higher category.
MaybeDType combine(MaybeDType strong, MaybeDType weak) {
  if (!strong || !weak) return strong ? strong : weak;
  return category(*weak) > category(*strong) ? promote(*strong, *weak) : strong;
}

// Tensors with axes decide before 0-d ones, and those before numbers.
DType common_dtype(std::initializer_list<Operand> operands) {
  MaybeDType by_strength[3];
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    const DType dtype = tensor != nullptr ? tensor->dtype() : operand.number().natural_dtype();
    MaybeDType& joined = by_strength[tensor == nullptr ? 2 : tensor->rank() == 0 ? 1 : 0];
    joined = joined ? promote(*joined, dtype) : dtype;
  }
  return *combine(combine(by_strength[0], by_strength[1]), by_strength[2]);
}

bool fits(const Scalar& number, DType dtype) {
  if (exceeds_int64(number)) return dtype == DType::kUInt64;
  if (item_size(dtype) == 8) return true;
  const int64_t value = number.integer();
  const int64_t count = int64_t{1} << (8 * item_size(dtype));
  return is_unsigned(dtype) ? value > -count && value < count : value >= -count / 2 && value < count / 2;
}

Tensors converted(std::string_view op, std::initializer_list<Operand> operands, DType dtype) {
  const bool has_tensor =
      std::ranges::any_of(operands, [](const Operand& operand) { return operand.tensor() != nullptr; });
  Tensors tensors;
  for (const Operand& operand : operands) {
    if (operand.tensor() != nullptr) {
      tensors.push_back(cast(*operand.tensor(), dtype));
    } else if (operand.is_symbolic()) {
      tensors.push_back(cast(reshape(from_sizes({operand.size()}), {}), widened(dtype)));
    } else {
      check(!is_integer(dtype) || fits(operand.number(), dtype), op, operand.number(), " does not fit in ", dtype);
      tensors.push_back(scalar_tensor(operand.number(), has_tensor ? widened(dtype) : dtype));
    }
  }
  return tensors;
}

}  // namespace

Tensors promoted(std::string_view op, std::initializer_list<Operand> operands) {
  return converted(op, operands, common_dtype(operands));
}

Tensors promoted_to_inexact(std::string_view op, std::initializer_list<Operand> operands) {
  const DType dtype = common_dtype(operands);
  return converted(op, operands, is_inexact(dtype) ? dtype : default_dtype());
}

Tensor to_inexact(const Tensor& x) { return is_inexact(x.dtype()) ? x : cast(x, default_dtype()); }

}  // namespace sampan
