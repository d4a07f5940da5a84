// The NF4 and FP4 tables. Every CPU and GPU path derives its constants from these.
#pragma once

#include <pkg/pkg.h>

#include <cstdint>

namespace pkg::detail {

constexpr int64_t kMinBlockSize = 32;
constexpr int64_t kMaxBlockSize = 4096;

// The scale of a block that holds a NaN or an infinity. One bit pattern, so that paths agree.
constexpr uint32_t kNanScaleBits = 0x7FC00000u;

struct Table {
  float values[16];
  uint8_t zero_code;
};

constexpr Table kNf4 = {
    {-1.0f, -0.6961928009986877f, -0.5250730514526367f, -0.39491748809814453f,
     -0.28444138169288635f, -0.18477343022823334f, -0.09105003625154495f, 0.0f,
     0.07958029955625534f, 0.16093020141124725f, 0.24611230194568634f, 0.33791524171829224f,
     0.44070982933044434f, 0.5626170039176941f, 0.7229568362236023f, 1.0f},
    7};

// Bit 3 is the sign. This is not E2M1.
constexpr Table kFp4 = {{0.0f, 1.0f / 192, 2.0f / 3, 1.0f, 1.0f / 3, 0.5f, 1.0f / 6, 0.25f, -0.0f,
                         -1.0f / 192, -2.0f / 3, -1.0f, -1.0f / 3, -0.5f, -1.0f / 6, -0.25f},
                        0};

// FP4's unsigned codes, from the smallest magnitude to the largest.
constexpr uint8_t kFp4CodeOfRank[8] = {0, 1, 6, 7, 4, 5, 2, 3};

constexpr const Table& table_of(pkg_format format) { return format == PKG_NF4 ? kNf4 : kFp4; }

// A scaled value's NF4 code is the number of these 15 thresholds that it exceeds.
constexpr float nf4_threshold(int i) { return (kNf4.values[i] + kNf4.values[i + 1]) / 2; }

// A scaled magnitude's FP4 rank is the number of these 7 thresholds that it exceeds.
constexpr float fp4_threshold(int i) {
  return (kFp4.values[kFp4CodeOfRank[i]] + kFp4.values[kFp4CodeOfRank[i + 1]]) / 2;
}

}  // namespace pkg::detail
