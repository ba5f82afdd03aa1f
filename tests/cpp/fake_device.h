#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <vector>

#include "core/device.h"

namespace sampan {

// An accelerator at its most awkward. Its addresses crash the host if read, it does nothing until someone waits for it,
// and it knows only float32 matrix products and fused sums and products. Freed memory turns to NaN.
class FakeDevice final : public Device {
 public:
  // Never destroyed, as compiled kernels are cached for good.
  static FakeDevice& instance();

  std::string_view name() const override { return "fake:0"; }

  void* allocate(size_t bytes) override;
  void free(void* memory) noexcept override;
  void copy_from_host(void* target, const void* source, size_t bytes) override;
  void copy_to_host(void* target, const void* source, size_t bytes) override;
  void synchronize() override;

  bool supports(const Call& call) const override;
  void run(const Call& call, std::span<const Tensor> outputs) override;
  std::unique_ptr<FusedKernel> compile(const Graph& elementwise) override;

  void enqueue(std::function<void()> work) { queue_.push_back(std::move(work)); }
  // Where the memory behind one of its addresses really is.
  std::byte* resolve(const void* address);

  size_t live_blocks() const { return blocks_.size(); }
  int waits() const { return waits_; }

 private:
  FakeDevice();

  std::byte* addresses_;
  std::vector<std::byte> memory_;
  size_t used_ = 0;
  std::map<void*, size_t> blocks_;
  std::vector<std::function<void()>> queue_;
  int waits_ = 0;
};

}  // namespace sampan
