// Workers start when first needed and leave when idle. Nothing joins them and the pool is never
// destroyed, so there is no order to get wrong at exit, and no lock for a forked child to inherit.
#include "cpu/pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cpu/float_mode.hpp"
#include "cpu/system.hpp"
#include "format/sizes.hpp"

namespace pkg::detail::cpu {
namespace {

// Waking a thread costs as much as a small product, and a model makes one call after another.
constexpr std::chrono::microseconds kSpin{100};
constexpr std::chrono::seconds kIdle{2};

template <class Condition>
void spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

struct Job {
  Task task;
  const void* context;
  int64_t count;
  int32_t slots;
  int32_t slots_taken = 1;  // The caller has slot 0.
  Job* older = nullptr;
  std::atomic<int64_t> next{0};
  std::atomic<int32_t> helpers{0};

  bool wants_help() const { return slots_taken < slots && next.load() < count; }

  void work(int32_t slot) {
    const DefaultFloatMode mode;
    for (int64_t index; (index = next.fetch_add(1)) < count;) task(context, index, slot);
  }
};

class Pool {
 public:
  // The caller works too, so a job ends even if every worker is busy or none could start.
  void run(Job& job) {
    post(job);
    job.work(0);
    withdraw(job);
    const auto finished = [&] { return job.helpers.load() == 0; };
    spin_until(finished);
    if (finished()) return;
    std::unique_lock<std::mutex> lock(mutex_);
    // Not wait(), whose symbol in GCC 12 and later is too new for manylinux_2_28.
    while (!finished()) helper_left_.wait_for(lock, kIdle);
  }

 private:
  void post(Job& job) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      job.older = newest_;
      newest_ = &job;
      const auto serve = [](void* self) { static_cast<Pool*>(self)->serve(); };
      while (workers_ < job.slots - 1 && start_thread(serve, this)) ++workers_;
    }
    posts_.fetch_add(1);
    for (int32_t i = 1; i < job.slots; ++i) posted_.notify_one();
  }

  void withdraw(Job& job) {
    const std::lock_guard<std::mutex> lock(mutex_);
    Job** link = &newest_;
    while (*link != &job) link = &(*link)->older;
    *link = job.older;
  }

  Job* find_job() const {
    Job* job = newest_;
    while (job != nullptr && !job->wants_help()) job = job->older;
    return job;
  }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    Job* job = nullptr;
    while (posted_.wait_for(lock, kIdle, [&] { return (job = find_job()) != nullptr; })) {
      const int32_t slot = job->slots_taken++;
      job->helpers.fetch_add(1);
      lock.unlock();
      job->work(slot);
      lock.lock();
      const uint64_t seen = posts_.load();
      job->helpers.fetch_sub(1);  // The job may be gone after this.
      helper_left_.notify_all();
      if (find_job() != nullptr) continue;
      lock.unlock();
      spin_until([&] { return posts_.load() != seen; });
      lock.lock();
    }
    --workers_;
  }

  std::atomic<uint64_t> posts_{0};
  std::mutex mutex_;
  std::condition_variable posted_, helper_left_;
  Job* newest_ = nullptr;
  int32_t workers_ = 0;
};

std::atomic<Pool*> current{nullptr};

// A child has the parent's pool but none of its threads, so it abandons it and makes its own.
[[maybe_unused]] const bool kForkHandled = (on_fork([] { current.store(nullptr); }), true);

Pool& pool() {
  Pool* existing = current.load();
  if (existing != nullptr) return *existing;
  Pool* made = new Pool;
  if (current.compare_exchange_strong(existing, made)) return *made;
  delete made;
  return *existing;
}

}  // namespace

void run_tasks(int64_t count, int32_t threads, Task task, const void* context) {
  Job job{task, context, count, static_cast<int32_t>(smaller(threads, count))};
  job.slots > 1 ? pool().run(job) : job.work(0);
}

}  // namespace pkg::detail::cpu
