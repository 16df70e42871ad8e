// The twin of runtime/decode.py up to NMS. One thread for each cell; only those above the threshold read their box.
#include "common.cuh"

template <typename T>
__device__ inline float mean_bin(const T* logits, int step) {
    float total = 0, moment = 0;
#pragma unroll
    for (int bin = 0; bin < BINS; ++bin) {
        const float weight = __expf(fminf(fmaxf(float(logits[bin * step]), -80.0f), 80.0f));
        total += weight;
        moment += weight * bin;
    }
    return moment / total;
}

// `candidates` and `rivals` have room for every cell of every slot, so no crowd is ever cut short.
template <typename T>
__device__ void decode(Job* jobs, const Heads& heads, Candidate* __restrict__ candidates, Key* __restrict__ rivals) {
    const int cell = blockIdx.x * THREADS + threadIdx.x;
    const size_t slot = blockIdx.y;
    if (cell >= heads.cells || !jobs[slot].frame) return;
    Level level = heads.levels[0];
#pragma unroll
    for (int index = 1; index < LEVELS; ++index)
        if (cell >= heads.levels[index].first_cell) level = heads.levels[index];
    const int place = cell - level.first_cell, plane = level.height * level.width;

    const T* classes = static_cast<const T*>(level.classes) + slot * heads.classes * plane + place;
    float best = jobs[slot].min_logit;
    int class_id = -1;
    for (int index = 0; index < heads.classes; ++index) {
        const float logit = float(classes[index * plane]);
        if (logit > best) best = logit, class_id = index;
    }
    if (class_id < 0) return;

    const T* sides = static_cast<const T*>(level.boxes) + slot * 4 * BINS * plane + place;
    const float x = place % level.width + 0.5f, y = place / level.width + 0.5f, stride = level.stride;
    const Box box = {
        (x - mean_bin(sides, plane)) * stride,
        (y - mean_bin(sides + BINS * plane, plane)) * stride,
        (x + mean_bin(sides + 2 * BINS * plane, plane)) * stride,
        (y + mean_bin(sides + 3 * BINS * plane, plane)) * stride,
    };
    candidates[slot * heads.cells + atomicAdd(&jobs[slot].candidates, 1)] = {box, make_key(best, cell), best, class_id};
    rivals[slot * heads.cells + cell] = 0;
}

extern "C" __global__ void decode_float32(Job* jobs, Heads heads, Candidate* candidates, Key* rivals) {
    decode<float>(jobs, heads, candidates, rivals);
}

extern "C" __global__ void decode_float16(Job* jobs, Heads heads, Candidate* candidates, Key* rivals) {
    decode<Half>(jobs, heads, candidates, rivals);
}
