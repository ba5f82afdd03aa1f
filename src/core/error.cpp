#include "sampan/error.h"

#include <charconv>

namespace sampan {

void append_text(std::string& out, std::string_view part) { out += part; }
void append_integer(std::string& out, int64_t value) { out += std::to_string(value); }

void append_real(std::string& out, double value) {
  char digits[32];
  out.append(digits, std::to_chars(std::begin(digits), std::end(digits), value).ptr);
}

std::string join_text(std::initializer_list<TextPart> parts) {
  std::string out;
  for (const TextPart& part : parts) part.append_to(out);
  return out;
}

void throw_error(ErrorKind kind, std::string_view subject, std::initializer_list<TextPart> parts) {
  throw Error(kind, std::string(subject) + ": " + join_text(parts));
}

}  // namespace sampan
