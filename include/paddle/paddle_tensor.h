#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

// The bits of a 16-bit float, with no arithmetic.
namespace phi {
namespace dtype {
struct float16 {
  uint16_t x;
};
struct bfloat16 {
  uint16_t x;
};
}  // namespace dtype
}  // namespace phi

namespace paddle_infer {

enum DataType { FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 };
enum class PlaceType { kUNK = -1, kCPU, kGPU, kXPU, kIPU, kCUSTOM };
enum class DataLayout { kUNK = -1, kAny, kNHWC, kNCHW };

namespace detail {

struct Slot;

inline DataType type_of(const float*) { return FLOAT32; }
inline DataType type_of(const int64_t*) { return INT64; }
inline DataType type_of(const int32_t*) { return INT32; }
inline DataType type_of(const uint8_t*) { return UINT8; }
inline DataType type_of(const int8_t*) { return INT8; }
inline DataType type_of(const phi::dtype::float16*) { return FLOAT16; }
inline DataType type_of(const bool*) { return BOOL; }
inline DataType type_of(const double*) { return FLOAT64; }
inline DataType type_of(const phi::dtype::bfloat16*) { return BFLOAT16; }
template <class T>
DataType type_of() {
  return type_of(static_cast<const T*>(nullptr));
}

}  // namespace detail

// A handle on one input or output of a predictor. Data is row-major. A run checks the type of each input.
class Tensor {
 public:
  explicit Tensor(std::shared_ptr<detail::Slot> slot) : slot_(std::move(slot)) {}

  // Comes before an input is filled, unless the model fixes its shape.
  void Reshape(const std::vector<int>& shape);
  template <class T>
  void CopyFromCpu(const T* data) {
    write(data, detail::type_of<T>());
  }
  // The input's own memory, which every run reads, until the input gets another number of elements.
  template <class T>
  T* mutable_data(PlaceType place) {
    return static_cast<T*>(own_memory(detail::type_of<T>(), place));
  }
  // Runs read the caller's memory, until the input is set again.
  template <class T>
  void ShareExternalData(const T* data, const std::vector<int>& shape, PlaceType place,
                         DataLayout layout = DataLayout::kNCHW) {
    share(data, detail::type_of<T>(), shape, place, layout);
  }

  template <class T>
  void CopyToCpu(T* data) const {
    read(data, detail::type_of<T>());
  }
  // An output's memory lasts until the next run. `size` gets the number of elements.
  template <class T>
  T* data(PlaceType* place, int* size) const {
    return static_cast<T*>(memory(detail::type_of<T>(), place, size));
  }

  // Levels of offsets that cut the rows into sequences: {{0, 2, 5}} makes two, of 2 and 3 rows.
  void SetLoD(const std::vector<std::vector<size_t>>& lod);
  std::vector<std::vector<size_t>> lod() const;
  // Until there is a value, the model's shape, with -1 for an open size.
  std::vector<int> shape() const;
  DataType type() const;
  PlaceType place() const { return PlaceType::kCPU; }
  const std::string& name() const;

 private:
  void write(const void* data, DataType type);
  void* own_memory(DataType type, PlaceType place);
  void share(const void* data, DataType type, const std::vector<int>& shape, PlaceType place, DataLayout layout);
  void read(void* data, DataType type) const;
  void* memory(DataType type, PlaceType* place, int* size) const;

  std::shared_ptr<detail::Slot> slot_;
};

int GetNumBytesOfDataType(DataType type);

}  // namespace paddle_infer
