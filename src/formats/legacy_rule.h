#pragma once

#include <span>
#include <string_view>

#include "formats/program_desc.h"

// A rule restates an op of Paddle 1.x or 2.x as an operation of Paddle 3, which the import rules then read.
namespace sampan::formats {

class Translator;

// Each of the three lists has its items between spaces.
struct LegacyRule {
  std::string_view type;
  // Of an import rule. Empty if it is the same, and kByFunction if `adjust` emits all that is needed.
  std::string_view name{};
  // In order. `X` is the variable in that slot, `X*` is all of them as a list, and `@axis` is an attribute as a tensor.
  // `A|B*|@c` is the first that the op has, and `@c=1` has a default. What the op lacks, such as `-`, is absent.
  // With no `adjust`, an op that has a slot not named here is refused.
  std::string_view operands = "X";
  // In order. `Out*` takes a list apart. `Out+` gains a last axis of size 1 if it is declared so, as before 2.5.
  std::string_view results = "Out";
  // All are passed on. `new<old` renames one, `name=1,1` gives it a default, and `new<old=text` does both.
  // The code in `dtype` becomes a name.
  std::string_view attributes{};
  // Changes the operation when it has its operands and attributes, and is yet to be emitted.
  void (*adjust)(Translator& translator, const OpDesc& op, Operation& operation) = nullptr;
};

inline constexpr std::string_view kByFunction = "-";

// One for each legacy_*.cpp.
std::span<const LegacyRule> legacy_detection();
std::span<const LegacyRule> legacy_flow();
std::span<const LegacyRule> legacy_math();
std::span<const LegacyRule> legacy_network();
std::span<const LegacyRule> legacy_sequence();
std::span<const LegacyRule> legacy_tensor();

}  // namespace sampan::formats
