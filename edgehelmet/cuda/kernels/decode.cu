// The twin of runtime/decode.py up to NMS. One thread for each cell; only those above the threshold read their box.
#include "common.cuh"

__device__ inline float within(float value, float limit) { return fminf(fmaxf(value, -limit), limit); }

template <typename T>
__device__ inline float mean_bin(const T* logits, int step) {
    float total = 0, moment = 0;
#pragma unroll
    for (int bin = 0; bin < BINS; ++bin) {
        const float weight = __expf(within(float(logits[bin * step]), 80));
        total += weight;
        moment += weight * bin;
    }
    return moment / total;
}

template <typename T>
__device__ inline Box free_box(const T* sides, int plane, float x, float y, float stride) {
    return {
        (x - mean_bin(sides, plane)) * stride,
        (y - mean_bin(sides + BINS * plane, plane)) * stride,
        (x + mean_bin(sides + 2 * BINS * plane, plane)) * stride,
        (y + mean_bin(sides + 3 * BINS * plane, plane)) * stride,
    };
}

__device__ inline float growth(float logit, bool squares) {
    if (!squares) return expf(within(logit, MAX_LOG_SIZE));
    const float root = 1 + tanhf(logit / 2);
    return root * root;
}

template <typename T>
__device__ inline Box anchored_box(const T* logits, int plane, float x, float y, const Grid& grid, float reach, bool squares) {
    x = (x + tanhf(float(logits[0]) / 2) * (reach / 2)) * grid.stride;
    y = (y + tanhf(float(logits[plane]) / 2) * (reach / 2)) * grid.stride;
    const float half_width = grid.anchor_width / 2 * growth(float(logits[2 * plane]), squares);
    const float half_height = grid.anchor_height / 2 * growth(float(logits[3 * plane]), squares);
    return {x - half_width, y - half_height, x + half_width, y + half_height};
}

// Of sigmoid(first) * sigmoid(second).
__device__ inline float joint_logit(float first, float second) {
    const float a = expf(-within(first, 40)), b = expf(-within(second, 40));
    return -logf(a + b + a * b);
}

// `candidates` and `rivals` have room for every cell of every slot, so no crowd is ever cut short.
template <typename T>
__device__ void decode(Job* jobs, const Heads& heads, Candidate* __restrict__ candidates, Key* __restrict__ rivals) {
    const int cell = blockIdx.x * THREADS + threadIdx.x;
    const size_t slot = blockIdx.y;
    if (cell >= heads.cells || !jobs[slot].frame) return;
    Grid grid = heads.grids[0];
#pragma unroll
    for (int index = 1; index < MAX_GRIDS; ++index)
        if (cell >= heads.grids[index].first_cell) grid = heads.grids[index];
    const int place = cell - grid.first_cell, plane = grid.height * grid.width;
    const bool anchored = heads.reach > 0;

    const T* classes = static_cast<const T*>(grid.classes) + slot * heads.class_channels * plane + place;
    float best = jobs[slot].min_logit, objectness = 0;
    if (anchored) {
        objectness = float(*classes);
        if (!(objectness > best)) return;
        classes += plane;
    }
    int class_id = -1;
    for (int index = 0; index < heads.classes; ++index) {
        const float own = float(classes[index * plane]), logit = anchored ? joint_logit(objectness, own) : own;
        if (logit > best) best = logit, class_id = index;
    }
    if (class_id < 0) return;

    const T* logits = static_cast<const T*>(grid.boxes) + slot * heads.box_channels * plane + place;
    const float x = place % grid.width + 0.5f, y = place / grid.width + 0.5f;
    const Box box = anchored ? anchored_box(logits, plane, x, y, grid, heads.reach, heads.squares) : free_box(logits, plane, x, y, grid.stride);
    candidates[slot * heads.cells + atomicAdd(&jobs[slot].candidates, 1)] = {box, make_key(best, cell), best, class_id};
    rivals[slot * heads.cells + cell] = 0;
}

extern "C" __global__ void decode_float32(Job* jobs, Heads heads, Candidate* candidates, Key* rivals) {
    decode<float>(jobs, heads, candidates, rivals);
}

extern "C" __global__ void decode_float16(Job* jobs, Heads heads, Candidate* candidates, Key* rivals) {
    decode<Half>(jobs, heads, candidates, rivals);
}
