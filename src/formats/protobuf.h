#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The protocol buffer wire format, with no schema.
namespace sampan::formats {

struct Field {
  uint64_t number = 0;
  // A varint, or the bits of a fixed-width number.
  int64_t value = 0;
  // A string or a nested message.
  std::optional<std::string_view> bytes;
};

// The fields of a message in order, or nothing if the bytes are not one.
std::optional<std::vector<Field>> read_fields(std::string_view message);
void append_varint_field(std::string& message, int number, int64_t value);

}  // namespace sampan::formats
