#include "inference/standalone/c_api.h"

#include <cstdio>
#include <span>
#include <stdexcept>

namespace sampan::c_api {
namespace {

// Of a fixed size, so that reporting cannot fail.
thread_local char last_error[4096];

char* new_characters(const std::string& text) {
  char* characters = new char[text.size() + 1];
  std::copy_n(text.c_str(), text.size() + 1, characters);
  return characters;
}

template <class Array, class DestroyItem = std::identity>
void destroy(Array* array, DestroyItem destroy_item = {}) {
  if (array == nullptr) return;
  const auto [size, items] = *array;
  std::ranges::for_each(std::span(items, size), destroy_item);
  delete[] items;
  delete array;
}

}  // namespace

void attempt(const char* caller, const void* handle, std::string* fault, FunctionRef<void()> work) noexcept {
  try {
    if (handle == nullptr) throw std::invalid_argument("its handle is NULL");
    work();
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof last_error, "%s: %s", caller, error.what());
    std::fprintf(stderr, "%s\n", last_error);
    if (fault != nullptr) attempt(caller, handle, nullptr, [&] { *fault = last_error; });
  }
}

PD_Cstr* new_text(const std::string& text) { return new PD_Cstr{text.size() + 1, new_characters(text)}; }

PD_OneDimArrayCstr* new_texts(const std::vector<std::string>& texts) {
  return new_array<PD_OneDimArrayCstr>(texts, new_characters);
}

}  // namespace sampan::c_api

using sampan::c_api::destroy;

const char* PD_GetLastError() { return sampan::c_api::last_error; }

void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array) { destroy(array); }
void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array) { destroy(array); }
void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array) { destroy(array); }
void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array) { destroy(array, PD_OneDimArraySizeDestroy); }
void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array) { destroy(array, std::default_delete<char[]>()); }
void PD_CstrDestroy(PD_Cstr* text) { destroy(text); }
void PD_IOInfosDestroy(PD_IOInfos* infos) { destroy(infos, PD_IOInfoDestroy); }

void PD_IOInfoDestroy(PD_IOInfo* info) {
  if (info == nullptr) return;
  destroy(info->name);
  destroy(info->shape);
  delete info;
}
