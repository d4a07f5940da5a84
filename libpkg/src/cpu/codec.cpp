// Quantise and dequantise: pieces go to the threads, and each piece's tail to the scalar code.
#include "cpu/backend.hpp"
#include "cpu/format_tables.hpp"
#include "cpu/scalar.hpp"
#include "format/sizes.hpp"
#include "format/tables.hpp"

namespace pkg::detail::cpu {
namespace {

// Tens of microseconds of work: enough to pay for waking a thread.
constexpr int64_t kPiece = 32 * kMaxBlockSize;

// A result this large would not stay in the caches. Writing around them saves reading it first.
constexpr int64_t kStreamBytes = int64_t{16} << 20;

// Calls body(begin, middle, end) for each piece, where [begin, middle) is whole `unit`s.
template <class Body>
void for_each_piece(int64_t count, const Kernels* kernels, int64_t unit, const Body& body) {
  parallel_for(divide_up(count, kPiece), thread_count(), [&](int64_t piece, int32_t) {
    const int64_t begin = piece * kPiece, end = smaller(begin + kPiece, count);
    body(begin, kernels ? end - end % unit : begin, end);
  });
}

}  // namespace

void quantize(const QuantizeProblem& p) {
  const Kernels* kernels = current_path().kernels;
  const Search search = search_of(p.format);
  for_each_piece(p.count, kernels, p.block_size, [&](int64_t begin, int64_t middle, int64_t end) {
    if (begin < middle) kernels->quantize(p, search, begin, middle);
    scalar::quantize(p, middle, end);
  });
}

void dequantize(const DequantizeProblem& p) {
  const Kernels* kernels = current_path().kernels;
  const Lookup lookup = lookup_of(p.format);
  const bool stream =
      p.count * size_of(p.dtype) >= kStreamBytes && reinterpret_cast<uintptr_t>(p.values) % 16 == 0;
  for_each_piece(p.count, kernels, kStep, [&](int64_t begin, int64_t middle, int64_t end) {
    if (begin < middle) kernels->dequantize(p, lookup, begin, middle, stream);
    scalar::dequantize(p, middle, end);
  });
}

}  // namespace pkg::detail::cpu
