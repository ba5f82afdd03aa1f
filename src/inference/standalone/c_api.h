// What the functions of the C API share. Each one forwards to the C++ API.
#pragma once

#include <algorithm>
#include <functional>
#include <new>
#include <type_traits>

#include "paddle/paddle_inference_api.h"
#include "paddle/pd_inference_api.h"
#include "sampan/function_ref.h"

struct PD_Config {
  paddle_infer::Config object;
  // Most of its functions return nothing, so their failure is kept for PD_PredictorCreate.
  std::string fault;
};
struct PD_Predictor {
  std::unique_ptr<paddle_infer::Predictor> object;
};
struct PD_Tensor {
  std::unique_ptr<paddle_infer::Tensor> object;
};

namespace sampan::c_api {

// Runs the work unless the handle is null. What goes wrong is reported, and noted in `fault` if there is one.
void attempt(const char* caller, const void* handle, std::string* fault, FunctionRef<void()> work) noexcept;

// Calls `work` on the handle's object. No exception leaves it: a call that fails gives zero.
template <class Handle, class Work>
auto guarded(Handle* handle, Work work, const char* caller = __builtin_FUNCTION()) noexcept {
  using Result = decltype(std::invoke(work, handle->object));
  std::string* fault = nullptr;
  if constexpr (std::is_same_v<Handle, PD_Config>) fault = handle != nullptr ? &handle->fault : nullptr;
  if constexpr (std::is_void_v<Result>) {
    attempt(caller, handle, fault, [&] { std::invoke(work, handle->object); });
  } else {
    Result result{};
    attempt(caller, handle, fault, [&] { result = std::invoke(work, handle->object); });
    return result;
  }
}

inline std::string text_of(const char* text) { return text != nullptr ? text : ""; }

// One of the structs of a size and a pointer, with `convert` of each item.
template <class Array, class Items, class Convert = std::identity>
Array* new_array(const Items& items, Convert convert = {}) {
  using Element = std::remove_cvref_t<decltype(convert(*items.begin()))>;
  auto data = std::make_unique<Element[]>(items.size());
  std::ranges::transform(items, data.get(), convert);
  return new Array{items.size(), data.release()};
}

PD_Cstr* new_text(const std::string& text);
PD_OneDimArrayCstr* new_texts(const std::vector<std::string>& texts);

}  // namespace sampan::c_api
