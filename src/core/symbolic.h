#pragma once

#include <vector>

#include "sampan/function_ref.h"
#include "sampan/size.h"

// A symbolic size is a polynomial with integer coefficients over atoms. Both are interned, so equal expressions have
// equal ids. Symbols are numbered within their graph, so capturing the same program again adds nothing to the tables.
namespace sampan {

struct Atom {
  enum class Kind {
    kSymbol,        // `a` is its number; it is not negative
    kSignedSymbol,  // `a` is its number
    kFloorDivide,
    kModulo,
    kMin,
    kMax,
    kBroadcast,  // b if a is 1, or else a
  };
  Kind kind = Kind::kSymbol;
  Size a;
  Size b;

  bool is_symbol() const { return kind == Kind::kSymbol || kind == Kind::kSignedSymbol; }
  friend bool operator==(const Atom&, const Atom&) = default;
};

struct Term {
  int64_t coefficient = 1;
  std::vector<Atom> factors;
};

Size symbol(int number, bool may_be_negative = false);
// The size is their sum.
std::vector<Term> terms_of(Size size);
Size substitute(Size size, FunctionRef<Size(int number)> value_of_symbol);
Size broadcast_sizes(Size a, Size b);

}  // namespace sampan
