#include <algorithm>
#include <limits>

#include "core/tensor_state.h"
#include "graph/layout.h"
#include "inference/standalone/slot.h"

namespace paddle_infer {
namespace {

using sampan::check;
using sampan::DType;

// In the order of DataType.
constexpr DType kDTypes[] = {DType::kFloat32, DType::kInt64, DType::kInt32,   DType::kUInt8,   DType::kInt8,
                             DType::kFloat16, DType::kBool,  DType::kFloat64, DType::kBFloat16};

void check_place(const char* call, const detail::Slot& slot, PlaceType place) {
  check(place == PlaceType::kCPU, call, slot.name, " can only be on the CPU");
}

void check_pointer(const char* call, const detail::Slot& slot, const void* data) {
  check(data != nullptr || slot.shape.contains(0), call, "the pointer for ", slot.name, " is null");
}

const sampan::Tensor& value_of(const char* call, const detail::Slot& slot, DataType type) {
  check(slot.value.defined(), call, slot.name, " has no value; set the inputs and run first");
  sampan::check_type(slot.value.dtype() == kDTypes[type], call, slot.name, " is ", slot.value.dtype(), ", not ",
                     kDTypes[type]);
  return slot.value;
}

int to_int(const char* call, const detail::Slot& slot, int64_t count) {
  check(count <= std::numeric_limits<int>::max(), call, slot.name, " is ", slot.shape,
        ", too large to count in an int");
  return static_cast<int>(count);
}

// The input is left unset if this fails, so that no run takes the last value for the new one.
sampan::Tensor reusable_memory(const char* call, detail::Slot& slot, DataType type) {
  const sampan::Tensor old = std::exchange(slot.value, {});
  check(!slot.shape.contains(-1), call, slot.name, " is ", slot.shape, "; call Reshape first");
  const bool was_external = std::exchange(slot.is_external, false);
  const bool fits = old.defined() && old.dtype() == kDTypes[type];
  return fits && !was_external ? old : sampan::empty(slot.shape, kDTypes[type]);
}

}  // namespace

int GetNumBytesOfDataType(DataType type) { return item_size(kDTypes[type]); }

void Tensor::Reshape(const std::vector<int>& sizes) {
  const sampan::Tensor old = std::exchange(slot_->value, {});
  const sampan::Shape shape(sizes.begin(), sizes.end());
  slot_->shape = slot_->declared.shape;
  check(std::ranges::all_of(sizes, [](int size) { return size >= 0; }), "Reshape", slot_->name, " cannot be ", shape);
  slot_->shape = shape;
  if (old.defined() && element_count(shape) == old.numel()) {
    slot_->value = restride(old, shape, sampan::row_major_strides(integers(shape)));
  }
}

void Tensor::write(const void* data, DataType type) {
  const sampan::Tensor value = reusable_memory("CopyFromCpu", *slot_, type);
  check_pointer("CopyFromCpu", *slot_, data);
  std::copy_n(static_cast<const std::byte*>(data), value.numel() * item_size(value.dtype()), data_of(value));
  slot_->value = value;
}

void* Tensor::own_memory(DataType type, PlaceType place) {
  const sampan::Tensor value = reusable_memory("mutable_data", *slot_, type);
  check_place("mutable_data", *slot_, place);
  return data_of(slot_->value = value);
}

void Tensor::share(const void* data, DataType type, const std::vector<int>& shape, PlaceType place, DataLayout layout) {
  const char* const call = "ShareExternalData";
  slot_->value = {};
  Reshape(shape);
  check_place(call, *slot_, place);
  check_pointer(call, *slot_, data);
  check(layout == DataLayout::kNCHW, call, "the layout of ", slot_->name, " must be kNCHW, which means row-major");
  slot_->value = sampan::over_host_memory(const_cast<void*>(data), {slot_->shape, kDTypes[type]},
                                          sampan::row_major_strides(integers(slot_->shape)));
  slot_->is_external = true;
}

void Tensor::read(void* data, DataType type) const {
  const sampan::Tensor& value = value_of("CopyToCpu", *slot_, type);
  check_pointer("CopyToCpu", *slot_, data);
  copy_to_host(value, data);
}

void* Tensor::memory(DataType type, PlaceType* place, int* size) const {
  const sampan::Tensor& value = value_of("data", *slot_, type);
  if (place != nullptr) *place = PlaceType::kCPU;
  if (size != nullptr) *size = to_int("data", *slot_, value.numel());
  return data_of(value);
}

void Tensor::SetLoD(const std::vector<std::vector<size_t>>& lod) {
  slot_->lod.clear();
  for (const std::vector<size_t>& level : lod) slot_->lod.emplace_back(level.begin(), level.end());
}

std::vector<std::vector<size_t>> Tensor::lod() const {
  std::vector<std::vector<size_t>> levels;
  for (const std::vector<int64_t>& level : slot_->lod) levels.emplace_back(level.begin(), level.end());
  return levels;
}

std::vector<int> Tensor::shape() const {
  std::vector<int> sizes;
  for (const sampan::Size size : slot_->shape) sizes.push_back(to_int("shape", *slot_, size.value()));
  return sizes;
}

DataType Tensor::type() const {
  const DType* found = std::ranges::find(kDTypes, slot_->declared.dtype);
  sampan::check_type(found != std::end(kDTypes), "type", slot_->name, " is ", slot_->declared.dtype,
                     ", which DataType has no name for");
  return static_cast<DataType>(found - kDTypes);
}

const std::string& Tensor::name() const { return slot_->name; }

}  // namespace paddle_infer
