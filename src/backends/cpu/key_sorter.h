#pragma once

#include <cstdint>

#include "core/allocator.h"

namespace sampan::cpu {

// Orders the positions of a list of keys. Equal keys keep their order. One serves many lists of one length.
class KeySorter {
 public:
  explicit KeySorter(int64_t length);

  // To be filled before each call of `find_smallest`.
  uint64_t* keys() const { return keys_; }
  // Writes the positions of the `count` smallest keys, in order.
  void find_smallest(int64_t count, int64_t* positions);

 private:
  int64_t keep_candidates(int64_t count);
  void sort(uint64_t* entries, int64_t count);
  void sort_between(uint64_t lowest, uint64_t highest, uint64_t* entries, int64_t count);
  void radix_sort(uint64_t* entries, int64_t count, int bits);

  int64_t length_;
  // An entry holds a position in this many low bits, and above them as many of its key's leading bits as fit.
  int position_bits_;
  Scratch memory_;
  uint64_t* keys_;
  uint64_t* entries_;
  uint64_t* spare_;
};

}  // namespace sampan::cpu
