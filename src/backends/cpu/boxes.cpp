#include "backends/cpu/boxes.h"

#include <cmath>

namespace sampan::cpu {
namespace {

struct Point {
  double x;
  double y;
};
using Polygon = SmallVector<Point, 24>;

Polygon polygon_of(std::span<const double> coordinates) {
  Polygon polygon;
  for (size_t i = 0; i < coordinates.size(); i += 2) polygon.push_back({coordinates[i], coordinates[i + 1]});
  return polygon;
}

// Twice the triangle's area, with the sign of its direction.
double turn(Point a, Point b, Point c) { return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x); }

double signed_area(const Polygon& polygon) {
  double twice = 0;
  for (int i = 2; i < polygon.size(); ++i) twice += turn(polygon[0], polygon[i - 1], polygon[i]);
  return twice / 2;
}

// The part on that side of the line where turns have the sign of `side`.
Polygon cut(const Polygon& polygon, Point from, Point to, double side) {
  Polygon part;
  for (int i = 0; i < polygon.size(); ++i) {
    const Point p = polygon[i], q = polygon[(i + 1) % polygon.size()];
    const double here = side * turn(from, to, p), next = side * turn(from, to, q);
    if (here >= 0) part.push_back(p);
    if (here * next < 0) {
      const double along = here / (here - next);
      part.push_back({p.x + along * (q.x - p.x), p.y + along * (q.y - p.y)});
    }
  }
  return part;
}

// b is a signed sum of the triangles that fan out from its first corner, so it need not be convex.
double shared_area(const Polygon& a, const Polygon& b) {
  double total = 0;
  for (int i = 2; i < b.size(); ++i) {
    const double direction = turn(b[0], b[i - 1], b[i]);
    if (direction == 0) continue;
    const double side = std::copysign(1, direction);
    total += side * signed_area(cut(cut(cut(a, b[0], b[i - 1], side), b[i - 1], b[i], side), b[i], b[0], side));
  }
  return std::abs(total);
}

}  // namespace

double polygon_overlap(std::span<const double> a, std::span<const double> b) {
  const Polygon first = polygon_of(a), second = polygon_of(b);
  const double shared = shared_area(first, second);
  return shared == 0 ? 0 : shared / (std::abs(signed_area(first)) + std::abs(signed_area(second)) - shared);
}

std::vector<int64_t> image_starts(const char* op, const Tensor& counts, int64_t rows) {
  if (!counts.defined()) return {0, rows};
  const Tensor wide = row_major(counts, DType::kInt64);
  std::vector<int64_t> starts{0};
  for (int64_t image = 0; image < wide.numel(); ++image) {
    const int64_t count = data_of<int64_t>(wide)[image];
    check(count >= 0 && count <= rows - starts.back(), op, "image ", image, " is said to have ", count, " boxes, with ",
          rows - starts.back(), " of the ", rows, " left");
    starts.push_back(starts.back() + count);
  }
  check(starts.back() == rows, op, "the counts add up to ", starts.back(), " boxes, and there are ", rows);
  return starts;
}

}  // namespace sampan::cpu
