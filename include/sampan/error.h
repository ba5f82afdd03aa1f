#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "sampan/small_vector.h"

namespace sampan {

// Each kind becomes the Python exception of the same name.
enum class ErrorKind { kValue, kType, kIndex, kZeroDivision, kMemory, kFileNotFound, kOS, kNotImplemented, kRuntime };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// A type can appear in `text` and in errors once it has an `append_text` overload.
void append_text(std::string& out, std::string_view part);
void append_integer(std::string& out, int64_t value);
void append_real(std::string& out, double value);

template <class Number>
requires std::is_arithmetic_v<Number>
void append_text(std::string& out, Number value) {
  if constexpr (std::is_floating_point_v<Number>) {
    append_real(out, value);
  } else {
    append_integer(out, static_cast<int64_t>(value));
  }
}

template <class T, int kInline>
void append_text(std::string& out, const SmallVector<T, kInline>& items) {
  out += '[';
  for (int i = 0; i < items.size(); ++i) {
    if (i > 0) out += ", ";
    append_text(out, items[i]);
  }
  out += ']';
}

// One piece of a message, with its type erased so that each error site compiles to little.
class TextPart {
 public:
  TextPart(const char* literal)
      : value_(literal),
        append_([](std::string& out, const void* value) { append_text(out, static_cast<const char*>(value)); }) {}
  template <class T>
  requires(!std::is_convertible_v<const T&, const char*>) TextPart(const T& part)
      : value_(&part),
        append_([](std::string& out, const void* value) { append_text(out, *static_cast<const T*>(value)); }) {}

  void append_to(std::string& out) const { append_(out, value_); }

 private:
  const void* value_;
  void (*append_)(std::string&, const void*);
};

std::string join_text(std::initializer_list<TextPart> parts);
[[noreturn]] void throw_error(ErrorKind kind, std::string_view subject, std::initializer_list<TextPart> parts);

template <class... Parts>
std::string text(const Parts&... parts) {
  return join_text({parts...});
}

// Throws "subject: parts". The subject is the operation or the file.
template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, std::string_view subject, const Parts&... parts) {
  throw_error(kind, subject, {parts...});
}

template <class... Parts>
void check(bool holds, std::string_view subject, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    throw_error(ErrorKind::kValue, subject, {parts...});
  }
}

template <class... Parts>
void check_type(bool holds, std::string_view subject, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    throw_error(ErrorKind::kType, subject, {parts...});
  }
}

template <class... Parts>
void check_index(bool holds, std::string_view subject, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    throw_error(ErrorKind::kIndex, subject, {parts...});
  }
}

}  // namespace sampan
