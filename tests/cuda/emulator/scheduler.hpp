// The interface between a compiled kernel and the scheduler. It includes nothing, so that kernels compile quickly.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

// Where one `__shared__` declaration lives in the block that `block_serial` identifies.
struct SharedSlot {
  unsigned long block_serial;
  void* address;
};

extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern bool is_checking_races;

[[noreturn]] void fail_index(const char* memory_kind, long index, long extent);
// Returns true if this call allocated the slot, which the caller must then poison.
bool allocate_shared(SharedSlot* slot, long size_bytes);
void record_shared_access(void* address, int size_bytes);
void record_atomic_access(void* address);
void synchronize_block(int line);
void synchronize_warp(unsigned mask);
// Publishes `bits` to the lanes in `mask`, and returns what `source_lane` published.
unsigned long exchange_in_warp(unsigned mask, unsigned long bits, int source_lane);
}
