#include "inference/time_table.h"

#include <algorithm>
#include <cstdio>
#include <functional>

namespace sampan {
namespace {

std::string column(const char* format, double value) {
  char digits[64];
  std::snprintf(digits, sizeof digits, format, value);
  return digits;
}

}  // namespace

void TimeTable::Total::add(const StepTime& step) {
  ++calls;
  seconds += step.seconds;
  flops += step.flops;
}

void TimeTable::add_run(std::span<const StepTime> steps) {
  ++runs_;
  for (const StepTime& step : steps) {
    all_.add(step);
    kinds_[step.name].add(step);
    if (keeps_shapes_) shapes_[text(step.name, "  ", step.input, " -> ", step.output)].add(step);
  }
}

std::string TimeTable::print(const char* title, const Totals& totals, double peak, size_t most_rows) const {
  if (totals.empty()) return "";
  std::multimap<double, const Totals::value_type*, std::greater<>> rows;
  for (const auto& row : totals) rows.emplace(row.second.seconds, &row);
  const auto runs = static_cast<double>(runs_);
  const auto line = [&](const std::string& label, const Total& total) {
    std::string rate = column("%9.1f", total.flops / total.seconds / 1e9);
    if (peak > 0) rate += column("%8.0f%%", 100 * total.flops / total.seconds / peak);
    if (total.flops == 0) rate.assign(rate.size(), ' ');
    return text(column("%9.3f", 1e3 * total.seconds / runs), column("%7.1f%%", 100 * total.seconds / all_.seconds),
                column("%7g", total.calls / runs), rate, "  ", label, "\n");
  };
  std::string table = text("       ms   share  calls  GFLOP/s", peak > 0 ? "  of peak" : "", "  ", title, "\n");
  for (size_t shown = 0; const auto& [seconds, row] : rows) {
    if (shown++ < most_rows) table += line(row->first, row->second);
  }
  return table + line(text("all ", totals.size(), ", the mean of ", runs_, runs_ == 1 ? " run" : " runs"), all_);
}

}  // namespace sampan
