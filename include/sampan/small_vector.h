#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <new>
#include <type_traits>
#include <utility>

namespace sampan {

// A vector whose first elements live inline. Its size is an `int`, as are ranks and axes.
template <class T, int kInline = 6>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): a defaulted one would zero the inline bytes
  explicit SmallVector(int count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  // Lets integers stand wherever sizes are wanted.
  template <class U, int kOther>
  requires(std::is_integral_v<U> && !std::is_same_v<U, T> && std::is_convertible_v<U, T>)
      SmallVector(const SmallVector<U, kOther>& other) {
    append(other.begin(), other.end());
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::ptrdiff_t index) { return data_[index]; }
  const T& operator[](std::ptrdiff_t index) const { return data_[index]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  bool contains(const T& value) const {
    for (const T& item : *this) {
      if (item == value) return true;
    }
    return false;
  }

  void push_back(T value) {
    if (size_ == capacity_) grow(2 * capacity_);
    new (data_ + size_++) T(std::move(value));
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() {
    while (size_ > 0) pop_back();
  }
  void reserve(int count) {
    if (count > capacity_) grow(count);
  }
  void resize(int count, const T& value = T()) {
    reserve(count);
    while (size_ > count) pop_back();
    while (size_ < count) new (data_ + size_++) T(value);
  }
  template <class Iterator>
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(T(*first));
  }
  T* insert(const T* position, T value) {
    const std::ptrdiff_t index = position - data_;
    push_back(std::move(value));
    for (std::ptrdiff_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
    return data_ + index;
  }
  T* erase(const T* position) {
    const std::ptrdiff_t index = position - data_;
    for (std::ptrdiff_t i = index + 1; i < size_; ++i) data_[i - 1] = std::move(data_[i]);
    pop_back();
    return data_ + index;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }

  void move_items_to(T* target) {
    for (int i = 0; i < size_; ++i) {
      new (target + i) T(std::move(data_[i]));
      data_[i].~T();
    }
  }

  [[gnu::noinline]] void grow(int capacity) {
    T* larger = static_cast<T*>(::operator new(sizeof(T[1]) * static_cast<size_t>(capacity)));
    move_items_to(larger);
    if (data_ != inline_data()) ::operator delete(data_);
    data_ = larger;
    capacity_ = capacity;
  }

  void release() {
    clear();
    if (data_ != inline_data()) ::operator delete(data_);
  }

  void take(SmallVector& other) {
    size_ = other.size_;
    capacity_ = other.capacity_;
    if (other.data_ == other.inline_data()) {
      data_ = inline_data();
      other.move_items_to(data_);
    } else {
      data_ = std::exchange(other.data_, other.inline_data());
      other.capacity_ = kInline;
    }
    other.size_ = 0;
  }

  T* data_ = inline_data();
  int size_ = 0;
  int capacity_ = kInline;
  alignas(T) std::byte inline_[sizeof(T[kInline])];
};

using Ints = SmallVector<int64_t>;

}  // namespace sampan
