#include "cuda/cublas.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cuda/runtime.hpp"
#include "cuda/shared_library.hpp"
#include "format/failure.hpp"

namespace pkg::detail::cuda::cublas {
namespace {

// Where to look for the library, from the folder of libpkg. A wheel's build defines it.
#ifndef PKG_CUBLAS_FOLDER
#define PKG_CUBLAS_FOLDER ""
#endif

#ifdef _WIN32
#define PKG_CUBLAS_NAME "cublasLt64_" PKG_CUDA_MAJOR ".dll"
#else
#define PKG_CUBLAS_NAME "libcublasLt.so." PKG_CUDA_MAJOR
#endif

// The part of cuBLASLt's ABI that we use, which is the same in CUDA 11, 12 and 13.
constexpr int kSuccess = 0;
constexpr int kFloat32 = 0, kFloat16 = 2, kBfloat16 = 14;
constexpr int kCompute32F = 68;  // never TF32
constexpr int kTransposeA = 3, kEpilogue = 7, kBiasPointer = 8;
constexpr int kMaxWorkspace = 1, kReductionMask = 3, kAlignmentA = 5, kAlignmentD = 8;
constexpr int32_t kTransposed = 1;
constexpr uint32_t kAddBias = 4;
constexpr uint32_t kReduceInComputeType = 2;  // float32 partial sums, and no atomics

struct Heuristic {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

using Destroy = int(void*);
using SetAttribute = int(void*, int, const void*, size_t);
using Owned = std::unique_ptr<void, Destroy*>;

struct Api {
  int (*create)(void**);
  int (*create_operation)(void**, int compute_type, int scale_type);
  int (*create_layout)(void**, int type, uint64_t rows, uint64_t columns, int64_t pitch);
  int (*create_preference)(void**);
  SetAttribute *set_operation, *set_preference;
  Destroy *destroy_operation, *destroy_layout, *destroy_preference;
  int (*choose)(void* handle, void* operation, void* a, void* b, void* c, void* d, void* preference,
                int wanted, Heuristic* results, int* found);
  int (*matmul)(void* handle, void* operation, const void* alpha, const void* a, void* a_layout,
                const void* b, void* b_layout, const void* beta, const void* c, void* c_layout,
                void* d, void* d_layout, const void* algorithm, void* workspace,
                size_t workspace_bytes, void* stream);
};

std::optional<Api> open() {
  auto library = SharedLibrary::already_loaded(PKG_CUBLAS_NAME);
  if (!library) library = SharedLibrary::beside_us(PKG_CUBLAS_FOLDER PKG_CUBLAS_NAME);
  Api lt{};
  const bool complete = library && library.bind("cublasLtCreate", lt.create) &&
                        library.bind("cublasLtMatmulDescCreate", lt.create_operation) &&
                        library.bind("cublasLtMatrixLayoutCreate", lt.create_layout) &&
                        library.bind("cublasLtMatmulPreferenceCreate", lt.create_preference) &&
                        library.bind("cublasLtMatmulDescSetAttribute", lt.set_operation) &&
                        library.bind("cublasLtMatmulPreferenceSetAttribute", lt.set_preference) &&
                        library.bind("cublasLtMatmulDescDestroy", lt.destroy_operation) &&
                        library.bind("cublasLtMatrixLayoutDestroy", lt.destroy_layout) &&
                        library.bind("cublasLtMatmulPreferenceDestroy", lt.destroy_preference) &&
                        library.bind("cublasLtMatmulAlgoGetHeuristic", lt.choose) &&
                        library.bind("cublasLtMatmul", lt.matmul);
  return complete ? std::optional<Api>(lt) : std::nullopt;
}

// Decided once, so that equal calls give equal results for the life of the process.
const std::optional<Api>& api() {
  static const std::optional<Api> opened = open();
  return opened;
}

void require(int status) {
  if (status == kSuccess) return;
  throw Failure(PKG_ERROR_CUDA, "cuBLAS failed with status " + std::to_string(status) +
                                    ". Set PKG_CUBLAS=0 to work without it");
}

// Null if cuBLAS cannot start on this GPU, as when it is older than the GPU.
// Handles are never destroyed: at exit the driver may be gone before we are.
void* handle_of(int32_t device) {
  static std::mutex mutex;
  static std::map<int32_t, void*> handles;
  const std::lock_guard<std::mutex> lock(mutex);
  const auto [entry, is_new] = handles.try_emplace(device, nullptr);
  if (is_new) {
    // What cuBLAS does to set itself up must not spoil a graph capture that is under way.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check(cudaThreadExchangeStreamCaptureMode(&mode), "set up cuBLAS");
    void* created = nullptr;
    const int status = api()->create(&created);
    check(cudaThreadExchangeStreamCaptureMode(&mode), "set up cuBLAS");
    if (status == kSuccess) entry->second = created;
  }
  return entry->second;
}

template <class Create, class... Arguments>
Owned make(Create create, Destroy* destroy, Arguments... arguments) {
  void* object = nullptr;
  require(create(&object, arguments...));
  return Owned(object, destroy);
}

template <class Value>
void set(SetAttribute* setter, const Owned& object, int attribute, Value value) {
  require(setter(object.get(), attribute, &value, sizeof value));
}

}  // namespace

bool is_available() { return api().has_value(); }

bool multiply(const Product& product, int32_t device, void* stream) {
  const Api& lt = *api();
  void* handle = handle_of(device);
  if (handle == nullptr) return false;
  const int type = product.dtype == PKG_FLOAT32   ? kFloat32
                   : product.dtype == PKG_FLOAT16 ? kFloat16
                                                  : kBfloat16;
  // cuBLAS is column-major, so it computes y.T = w @ x.T.
  const auto layout = [&](int64_t lines, int64_t length, int64_t pitch) {
    return make(lt.create_layout, lt.destroy_layout, type, static_cast<uint64_t>(length),
                static_cast<uint64_t>(lines), pitch);
  };
  const Owned w = layout(product.features, product.depth, product.depth);
  const Owned x = layout(product.rows, product.depth, product.depth);
  const Owned y = layout(product.rows, product.features, product.y_pitch);

  const Owned operation = make(lt.create_operation, lt.destroy_operation, kCompute32F, kFloat32);
  set(lt.set_operation, operation, kTransposeA, kTransposed);
  if (product.bias != nullptr) {
    set(lt.set_operation, operation, kEpilogue, kAddBias);
    set(lt.set_operation, operation, kBiasPointer, product.bias);
  }

  const Owned preference = make(lt.create_preference, lt.destroy_preference);
  set(lt.set_preference, preference, kMaxWorkspace, static_cast<uint64_t>(product.scratch_bytes));
  set(lt.set_preference, preference, kReductionMask, kReduceInComputeType);
  for (int operand = kAlignmentA; operand <= kAlignmentD; ++operand) {
    set(lt.set_preference, preference, operand, uint32_t{16});
  }

  Heuristic best{};
  int found = 0;
  const int status = lt.choose(handle, operation.get(), w.get(), x.get(), y.get(), y.get(),
                               preference.get(), 1, &best, &found);
  if (status != kSuccess || found == 0) return false;

  const float one = 1, zero = 0;
  require(lt.matmul(handle, operation.get(), &one, product.w, w.get(), product.x, x.get(), &zero,
                    product.y, y.get(), product.y, y.get(), best.algorithm, product.scratch,
                    static_cast<size_t>(product.scratch_bytes), stream));
  return true;
}

}  // namespace pkg::detail::cuda::cublas
