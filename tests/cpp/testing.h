// A small test runner with GoogleTest's spelling, so that the tests need nothing but a compiler.
#pragma once

#include <cmath>
#include <sstream>
#include <string>
#include <type_traits>

// A size is compared with a literal in most tests.
#pragma GCC diagnostic ignored "-Wsign-compare"

namespace testing {

bool add_test(const char* name, void (*body)());

struct Verdict {
  bool holds;
  std::string failure;
};

class Message {
 public:
  template <class T>
  Message& operator<<(const T& value) {
    if constexpr (requires { stream_ << value; }) {
      stream_ << value;
    } else if constexpr (std::is_enum_v<T>) {
      stream_ << static_cast<long>(value);
    } else if constexpr (requires { value.begin() != value.end(); }) {
      stream_ << "{ ";
      for (const auto& element : value) *this << element << ' ';
      stream_ << '}';
    } else {
      stream_ << "(not printable)";
    }
    return *this;
  }
  std::string text() const { return stream_.str(); }

 private:
  std::ostringstream stream_;
};

struct Failure {
  const char* file;
  int line;
  const std::string& what;
  // Binds more loosely than <<, and returns void, so that `return Failure{} & Message() << ...` ends a test.
  void operator&(const Message& detail) const;
};

template <class A, class B, class Relation>
Verdict compare(const A& a, const B& b, Relation relation, const char* text) {
  if (relation(a, b)) return {true, {}};
  return {false, (Message() << text << " is false for " << a << " and " << b).text()};
}

inline Verdict near(double a, double b, double tolerance, const char* text) {
  return compare(
      a, b, [&](double x, double y) { return x == y || std::abs(x - y) <= tolerance; }, text);
}

inline Verdict near_relative(double a, double b, double tolerance, const char* text) {
  return near(a, b, tolerance * std::fmin(std::abs(a), std::abs(b)), text);
}

template <class Error, class Statement>
Verdict throws(Statement statement, const char* text) {
  try {
    statement();
  } catch (const Error&) {
    return {true, {}};
  }
  return {false, text};
}

}  // namespace testing

#define TEST(suite, name)                                                                           \
  static void suite##_##name();                                                                     \
  static const bool suite##_##name##_added = ::testing::add_test(#suite "." #name, suite##_##name); \
  static void suite##_##name()

#define TESTING_CHECK(on_failure, ...)                               \
  switch (const ::testing::Verdict testing_verdict = __VA_ARGS__; 0) \
  default:                                                           \
    if (testing_verdict.holds) {                                     \
    } else                                                           \
      on_failure ::testing::Failure{__FILE__, __LINE__, testing_verdict.failure} & ::testing::Message()

#define TESTING_COMPARE(on_failure, a, op, b) \
  TESTING_CHECK(on_failure,                   \
                ::testing::compare(           \
                    a, b, [](const auto& lhs_, const auto& rhs_) { return bool(lhs_ op rhs_); }, #a " " #op " " #b))

#define EXPECT_TRUE(...) TESTING_CHECK(, {bool(__VA_ARGS__), #__VA_ARGS__ " is false"})
#define EXPECT_FALSE(...) TESTING_CHECK(, {!(__VA_ARGS__), #__VA_ARGS__ " is true"})
#define EXPECT_EQ(a, b) TESTING_COMPARE(, a, ==, b)
#define EXPECT_NE(a, b) TESTING_COMPARE(, a, !=, b)
#define EXPECT_LT(a, b) TESTING_COMPARE(, a, <, b)
#define EXPECT_LE(a, b) TESTING_COMPARE(, a, <=, b)
#define EXPECT_GT(a, b) TESTING_COMPARE(, a, >, b)
#define EXPECT_GE(a, b) TESTING_COMPARE(, a, >=, b)
#define EXPECT_NEAR(a, b, tolerance) TESTING_CHECK(, ::testing::near(a, b, tolerance, #a " near " #b))
#define EXPECT_FLOAT_EQ(a, b) TESTING_CHECK(, ::testing::near_relative(a, b, 0x1p-21, #a " near " #b))
#define EXPECT_DOUBLE_EQ(a, b) TESTING_CHECK(, ::testing::near_relative(a, b, 0x1p-50, #a " near " #b))
#define EXPECT_THROW(statement, Error) \
  TESTING_CHECK(, ::testing::throws<Error>([&] { statement; }, #statement " did not throw " #Error))
#define ADD_FAILURE() TESTING_CHECK(, {false, "failed"})

#define ASSERT_TRUE(...) TESTING_CHECK(return, {bool(__VA_ARGS__), #__VA_ARGS__ " is false"})
#define ASSERT_FALSE(...) TESTING_CHECK(return, {!(__VA_ARGS__), #__VA_ARGS__ " is true"})
#define ASSERT_EQ(a, b) TESTING_COMPARE(return, a, ==, b)
#define ASSERT_NE(a, b) TESTING_COMPARE(return, a, !=, b)
#define ASSERT_LT(a, b) TESTING_COMPARE(return, a, <, b)
#define ASSERT_LE(a, b) TESTING_COMPARE(return, a, <=, b)
#define ASSERT_GT(a, b) TESTING_COMPARE(return, a, >, b)
#define ASSERT_GE(a, b) TESTING_COMPARE(return, a, >=, b)
#define ASSERT_NEAR(a, b, tolerance) TESTING_CHECK(return, ::testing::near(a, b, tolerance, #a " near " #b))
#define FAIL() TESTING_CHECK(return, {false, "failed"})
