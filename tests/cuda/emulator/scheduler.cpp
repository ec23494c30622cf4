// Runs a kernel one block at a time, with a coroutine for each CUDA thread.
//
// `swapcontext` makes a system call, so it only creates the coroutines. All later switches are `__builtin_longjmp`.
#include "scheduler.hpp"

#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;
bool is_checking_races;

namespace {

constexpr int MAX_THREADS = 1024, WARP_SIZE = 32;
constexpr long STACK_BYTES = 128 << 10, SHARED_BYTES = 48 << 10;
// Race checks slow a block down several times, so a long launch is checked only at its start.
constexpr long MAX_CHECKED_ACCESSES = 1 << 19;

using JumpBuffer = void* [5];

struct Barrier {
  unsigned long generation;
  int arrived_count, line;
};

struct Thread {
  JumpBuffer start, resume;
  bool is_created, is_started, is_finished;
  Barrier* barrier;  // it waits until this barrier leaves `generation`
  unsigned long generation;
  int warp_epoch, exchange_count;
  unsigned long published[2];  // two slots, so that a shuffle needs only one barrier
};

struct Access {
  unsigned long block_epoch;
  int thread, warp_epoch;
};

// The accesses to one element of shared memory. Two readers suffice: one of them differs from any writer.
struct History {
  unsigned long time_slice;
  Access write, reads[2];
};

struct PendingAccess {
  long offset;
  int size_bytes;
  char previous_value[8];
};

Thread threads[MAX_THREADS];
Barrier block_barrier, warp_barriers[MAX_THREADS];  // a warp barrier has the index of the first thread in its mask
alignas(64) char stacks[MAX_THREADS][STACK_BYTES + 64];  // the padding spreads the stacks over the cache sets
alignas(64) char shared_memory[SHARED_BYTES];
History histories[SHARED_BYTES];
std::vector<PendingAccess> pending_accesses;

JumpBuffer scheduler;
ucontext_t creator;
void (*kernel)(void**);
void** kernel_arguments;
int thread_count, current;
long used_shared_bytes, checked_access_count;
unsigned long block_serial, time_slice;
char error_message[400];

[[noreturn, gnu::noipa]] void jump(JumpBuffer target) { __builtin_longjmp(target, 1); }

[[gnu::noipa]] void switch_context(JumpBuffer saved, JumpBuffer target) {
  if (!__builtin_setjmp(saved)) jump(target);
}

[[gnu::format(printf, 1, 2)]] void set_error(const char* format, ...) {
  va_list values;
  va_start(values, format);
  int length = vsnprintf(error_message, sizeof error_message, format, values);
  va_end(values);
  snprintf(error_message + length, sizeof error_message - length, " (block (%u, %u, %u), thread %d)", blockIdx.x,
           blockIdx.y, blockIdx.z, current);
}

void run_coroutine() {
  ucontext_t discarded;
  if (!__builtin_setjmp(threads[current].start)) swapcontext(&discarded, &creator);
  kernel(kernel_arguments);
  threads[current].is_finished = true;
  jump(scheduler);
}

void create_coroutine() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[current];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, run_coroutine, 0);
  swapcontext(&creator, &context);
  threads[current].is_created = true;
}

void wait_at(Barrier& barrier, int expected_count) {
  Thread& thread = threads[current];
  thread.barrier = &barrier;
  thread.generation = barrier.generation;
  if (++barrier.arrived_count == expected_count) {
    barrier.arrived_count = 0;
    barrier.generation++;
  }
  switch_context(thread.resume, scheduler);
}

unsigned get_existing_lanes() {
  int lane_count = thread_count - current / WARP_SIZE * WARP_SIZE;
  return lane_count >= WARP_SIZE ? ~0u : (1u << lane_count) - 1;
}

void wait_for_lanes(unsigned mask) {
  mask &= get_existing_lanes();
  if (!(mask >> current % WARP_SIZE & 1)) {
    set_error("warp mask 0x%x omits the calling lane", mask);
    jump(scheduler);
  }
  wait_at(warp_barriers[current / WARP_SIZE * WARP_SIZE + __builtin_ctz(mask)], __builtin_popcount(mask));
}

bool is_concurrent(const Access& earlier, const Access& later) {
  bool is_ordered_in_warp =
      earlier.thread / WARP_SIZE == later.thread / WARP_SIZE && earlier.warp_epoch != later.warp_epoch;
  return earlier.block_epoch == later.block_epoch && earlier.thread != later.thread && !is_ordered_in_warp;
}

// Classifies the accesses of the time slice that just ended. An element whose value changed was written.
void check_races(const Access& access) {
  for (const PendingAccess& pending : pending_accesses) {
    History& history = histories[pending.offset];
    bool is_write = memcmp(pending.previous_value, shared_memory + pending.offset, pending.size_bytes);
    for (const Access* earlier : {&history.write, &history.reads[0], &history.reads[1]}) {
      bool was_write = earlier == &history.write;
      if ((is_write || was_write) && is_concurrent(*earlier, access) && !*error_message)
        set_error("data race: shared memory at byte %ld is %s with no barrier after thread %d %s it", pending.offset,
                  is_write ? "written" : "read", earlier->thread, was_write ? "wrote" : "read");
    }
    if (is_write) {
      history.write = access;
    } else {
      if (history.reads[0].thread != current) history.reads[1] = history.reads[0];
      history.reads[0] = access;
    }
  }
  pending_accesses.clear();
  is_checking_races = checked_access_count < MAX_CHECKED_ACCESSES;
}

// Runs the current thread until it waits or finishes.
void run_time_slice() {
  Thread& thread = threads[current];
  threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y, current / blockDim.x / blockDim.y};
  Access access = {block_barrier.generation, current, thread.warp_epoch};
  bool was_started = thread.is_started;
  thread.is_started = true;
  time_slice++;
  switch_context(scheduler, was_started ? thread.resume : thread.start);
  if (is_checking_races) check_races(access);
}

void run_block(bool is_reversed) {
  block_serial++;
  used_shared_bytes = 0;
  block_barrier = {block_barrier.generation + 1};
  for (current = 0; current < thread_count; current++) {
    Thread& thread = threads[current];
    if (!thread.is_created) create_coroutine();
    thread.is_started = thread.is_finished = false;
    thread.barrier = nullptr;
    thread.warp_epoch = thread.exchange_count = warp_barriers[current].arrived_count = 0;
  }
  for (int running_count = thread_count; running_count;) {
    int blocked_count = 0, finished_count = 0;
    for (int position = 0; position < thread_count; position++) {
      current = is_reversed ? thread_count - 1 - position : position;
      Thread& thread = threads[current];
      if (thread.is_finished) continue;
      if (thread.barrier && thread.barrier->generation == thread.generation) {
        blocked_count++;
        continue;
      }
      run_time_slice();
      if (*error_message) return;
      finished_count += thread.is_finished;
    }
    if (blocked_count == running_count)
      return set_error("deadlock: %d of %d threads wait at a barrier that the others do not reach", blocked_count,
                       thread_count);
    running_count -= finished_count;
  }
}

}  // namespace

void fail_index(const char* memory_kind, long index, long extent) {
  set_error("index %ld is out of bounds for %s with extent %ld", index, memory_kind, extent);
  jump(scheduler);
}

bool allocate_shared(SharedSlot* slot, long size_bytes) {
  if (slot->block_serial == block_serial) return false;
  *slot = {block_serial, shared_memory + used_shared_bytes};
  if (used_shared_bytes + size_bytes > SHARED_BYTES) {
    set_error("static shared memory exceeds %ld bytes", SHARED_BYTES);
    jump(scheduler);
  }
  used_shared_bytes += (size_bytes + 15) / 16 * 16;
  return true;
}

void record_shared_access(void* address, int size_bytes) {
  long offset = static_cast<char*>(address) - shared_memory;
  checked_access_count++;
  if (histories[offset].time_slice == time_slice) return;
  histories[offset].time_slice = time_slice;
  pending_accesses.push_back({offset, size_bytes});
  memcpy(pending_accesses.back().previous_value, address, size_bytes);
}

void record_atomic_access(void* address) {
  std::erase_if(pending_accesses, [=](const PendingAccess& each) { return shared_memory + each.offset == address; });
}

void synchronize_block(int line) {
  if (block_barrier.arrived_count && block_barrier.line != line) {
    set_error("deadlock: threads wait at different barriers, on lines %d and %d", block_barrier.line, line);
    jump(scheduler);
  }
  block_barrier.line = line;
  wait_at(block_barrier, thread_count);
}

void synchronize_warp(unsigned mask) {
  threads[current].warp_epoch++;
  wait_for_lanes(mask);
}

unsigned long exchange_in_warp(unsigned mask, unsigned long bits, int source_lane) {
  if (!((mask & get_existing_lanes()) >> source_lane & 1)) {
    set_error("shuffle reads lane %d, which does not take part", source_lane);
    jump(scheduler);
  }
  int slot = threads[current].exchange_count++ % 2;
  threads[current].published[slot] = bits;
  wait_for_lanes(mask);
  return threads[current / WARP_SIZE * WARP_SIZE + source_lane].published[slot];
}

// Returns an error message, which is empty on success. `dimensions` holds the grid, then the block.
extern "C" const char* launch(void (*entry)(void**), void** arguments, const dim3* dimensions) {
  kernel = entry, kernel_arguments = arguments, gridDim = dimensions[0], blockDim = dimensions[1];
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  *error_message = checked_access_count = 0;
  is_checking_races = true;
  pending_accesses.clear();
  bool is_reversed = false;  // alternates, so that no result can rely on the order of threads
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x && !*error_message; blockIdx.x++) {
        run_block(is_reversed);
        is_reversed = !is_reversed;
      }
  return error_message;
}
