// Just enough of CUDA C for g++ to compile the kernels.
#pragma once
#include <algorithm>
#include <atomic>
#include <barrier>
#include <bit>
#include <cmath>
#include <cstddef>

#define __global__
#define __device__
#define __shared__ static  // blocks run one after the other

struct Index {
    unsigned x, y, z;
};
inline thread_local Index threadIdx, blockIdx, gridDim;
inline thread_local std::barrier<>* block_barrier;

using std::max;
using std::min;
#define __expf expf
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }

inline void __syncthreads() { block_barrier->arrive_and_wait(); }

inline bool __syncthreads_or(bool vote) {
    static std::atomic<int> votes;
    votes += vote;
    __syncthreads();
    const bool any = votes;
    __syncthreads();
    if (threadIdx.x == 0) votes = 0;
    __syncthreads();
    return any;
}

// Relaxed, as on a GPU, so that ThreadSanitizer does not take them for synchronization.
inline int atomicAdd(int* total, int value) { return std::atomic_ref(*total).fetch_add(value, std::memory_order_relaxed); }

inline void atomicMax(unsigned long long* largest, unsigned long long value) {
    std::atomic_ref shared(*largest);
    auto seen = shared.load(std::memory_order_relaxed);
    while (seen < value && !shared.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {}
}
