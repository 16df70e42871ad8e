// The twin of models/carafe.py's reassemble: pixel shuffle, softmax and reassembly in one pass.
//
// A block takes TILE source pixels. It puts their four kernels each into shared memory, and then every value that it
// loads serves all four output pixels. Sums are FP32 whatever the tensors' type.
#include "common.cuh"

constexpr int TAPS = WINDOW * WINDOW;
constexpr int TILE = CARAFE_TILE;
constexpr int LANES = THREADS / TILE;  // threads for each pixel

struct alignas(16) Quad {
    float of[4];
};

template <typename T, int COUNT>
struct alignas(sizeof(T) * COUNT) Pack {
    T of[COUNT];
};

struct Steps {
    size_t image;
    int pixel, channel;
};

// TensorRT pads the channels of a channels-last FP16 tensor to a multiple of 8, and those of an FP32 one not at all.
template <typename T, bool CHANNELS_LAST>
__device__ inline Steps steps_of(int channels, int plane) {
    if (!CHANNELS_LAST) return {size_t(channels) * plane, 1, plane};
    const int padded = sizeof(T) == 2 ? (channels + 7) / 8 * 8 : channels;
    return {size_t(padded) * plane, padded, 1};
}

template <typename T>
__device__ inline void softmax_into(Quad* kernel, int corner, const T* logits, int tap_step) {
    float weights[TAPS], largest = -3e38f, total = 0;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) largest = fmaxf(largest, weights[tap] = float(logits[tap * tap_step]));
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) total += weights[tap] = __expf(weights[tap] - largest);
    const float scale = 1.0f / total;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) kernel[tap].of[corner] = weights[tap] * scale;
}

// The grid is (tiles, channel groups, images). Channels-last needs a channel count that is a multiple of 8.
template <typename T, bool CHANNELS_LAST>
__device__ void carafe(const T* __restrict__ features, const T* __restrict__ logits, T* __restrict__ output, int channels, int height, int width) {
    __shared__ Quad kernels[TILE][TAPS];
    constexpr int PACK = CHANNELS_LAST ? 16 / sizeof(T) : 1;
    // Neighbouring threads take whatever is neighbouring in memory.
    const int own = CHANNELS_LAST ? threadIdx.x / LANES : threadIdx.x % TILE;
    const int lane = CHANNELS_LAST ? threadIdx.x % LANES : threadIdx.x / TILE;
    const int plane = height * width, pixel = blockIdx.x * TILE + own;

    if (lane < 4 && pixel < plane) {
        const Steps steps = steps_of<T, CHANNELS_LAST>(4 * TAPS, plane);
        softmax_into(kernels[own], lane, logits + blockIdx.z * steps.image + pixel * steps.pixel + lane * steps.channel, 4 * steps.channel);
    }
    __syncthreads();
    if (pixel >= plane) return;

    const Steps in = steps_of<T, CHANNELS_LAST>(channels, plane), out = steps_of<T, CHANNELS_LAST>(channels, 4 * plane);
    const int y = pixel / width, x = pixel % width;
    for (int channel = (blockIdx.y * LANES + lane) * PACK; channel < channels; channel += gridDim.y * LANES * PACK) {
        const T* source = features + blockIdx.z * in.image + channel * in.channel;
        float sums[4][PACK] = {};
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap) {
            const int row = y + tap / WINDOW - WINDOW / 2, column = x + tap % WINDOW - WINDOW / 2;
            if (row < 0 || row >= height || column < 0 || column >= width) continue;
            const Pack<T, PACK> values = *reinterpret_cast<const Pack<T, PACK>*>(source + (row * width + column) * in.pixel);
            const Quad weights = kernels[own][tap];
#pragma unroll
            for (int item = 0; item < PACK; ++item)
#pragma unroll
                for (int corner = 0; corner < 4; ++corner) sums[corner][item] += weights.of[corner] * float(values.of[item]);
        }
        T* target = output + blockIdx.z * out.image + channel * out.channel;
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
            Pack<T, PACK> values;
#pragma unroll
            for (int item = 0; item < PACK; ++item) values.of[item] = T(sums[corner][item]);
            *reinterpret_cast<Pack<T, PACK>*>(target + ((2 * y + corner / 2) * 2 * width + 2 * x + corner % 2) * out.pixel) = values;
        }
    }
}

#define CARAFE_KERNEL(name, T, channels_last)                                                                               \
    extern "C" __global__ void name(const T* features, const T* logits, T* output, int channels, int height, int width) { \
        carafe<T, channels_last>(features, logits, output, channels, height, width);                                       \
    }

CARAFE_KERNEL(carafe_linear_float32, float, false)
CARAFE_KERNEL(carafe_linear_float16, Half, false)
CARAFE_KERNEL(carafe_channels_last_float32, float, true)
CARAFE_KERNEL(carafe_channels_last_float16, Half, true)
