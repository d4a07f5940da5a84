#include "cpu/format_tables.hpp"

#include <cstring>

#include "format/tables.hpp"

namespace pkg::detail::cpu {
namespace {

// Constants, as the caller's rounding mode still holds when they are read.
constexpr Search nf4_search() {
  Search search{{}, {}, kNf4.zero_code};
  for (int i = 0; i < 15; ++i) search.thresholds[i] = nf4_threshold(i);
  for (uint8_t i = 0; i < 16; ++i) search.code_of_rank[i] = i;
  return search;
}

constexpr Search fp4_search() {
  Search search{{}, {}, kFp4.zero_code};
  for (int i = 0; i < 8; ++i) {
    const float threshold = i == 0 ? 0.0f : fp4_threshold(i - 1);
    search.thresholds[7 + i] = threshold;
    search.thresholds[7 - i] = -threshold;
    search.code_of_rank[8 + i] = kFp4CodeOfRank[i];
    search.code_of_rank[7 - i] = static_cast<uint8_t>(kFp4CodeOfRank[i] | 8);
  }
  return search;
}

constexpr Search kNf4Search = nf4_search();
constexpr Search kFp4Search = fp4_search();

}  // namespace

Search search_of(pkg_format format) {
  if (format == PKG_NF4) return kNf4Search;
  // A tie goes towards zero, and zero is positive: move each threshold up to zero one float down.
  Search search = kFp4Search;
  for (int i = 0; i < 8; ++i) {
    uint32_t bits;
    std::memcpy(&bits, &search.thresholds[i], sizeof bits);
    bits = (bits | 0x80000000u) + 1;
    std::memcpy(&search.thresholds[i], &bits, sizeof bits);
  }
  return search;
}

Lookup lookup_of(pkg_format format) {
  Lookup lookup;
  std::memcpy(lookup.values, table_of(format).values, sizeof lookup.values);
  for (int code = 0; code < 16; ++code) {
    uint8_t bytes[4];
    std::memcpy(bytes, &lookup.values[code], sizeof bytes);
    for (int plane = 0; plane < 4; ++plane) lookup.planes[plane][code] = bytes[plane];
  }
  return lookup;
}

}  // namespace pkg::detail::cpu
