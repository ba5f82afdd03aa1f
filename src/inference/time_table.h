#pragma once

#include <map>
#include <span>
#include <string>

#include "sampan/inference.h"

namespace sampan {

// The times of many runs, summed for printing.
class TimeTable {
 public:
  // Telling steps apart by their shapes takes memory for each new shape.
  explicit TimeTable(bool keeps_shapes = false) : keeps_shapes_(keeps_shapes) {}

  void add_run(std::span<const StepTime> steps);
  // Means for one run, the slowest first. Given the machine's peak in FLOP/s, they show each row's share of it.
  std::string by_kind(double peak = 0) const { return print("kind of step", kinds_, peak, kinds_.size()); }
  std::string by_shape(double peak, size_t rows) const { return print("step", shapes_, peak, rows); }

 private:
  struct Total {
    double calls = 0;
    double seconds = 0;
    double flops = 0;

    void add(const StepTime& step);
  };
  using Totals = std::map<std::string, Total>;

  std::string print(const char* title, const Totals& totals, double peak, size_t most_rows) const;

  bool keeps_shapes_;
  int64_t runs_ = 0;
  Total all_;
  Totals kinds_;
  Totals shapes_;
};

}  // namespace sampan
