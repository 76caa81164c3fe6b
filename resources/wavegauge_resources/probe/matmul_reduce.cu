// The probe's example: the sum of all elements of a matrix product, three times over.
//
//   nvcc -std=c++17 -O3 -arch=native matmul_reduce.cu -o matmul_reduce     or
//   hipcc -std=c++17 -O3 -x hip matmul_reduce.cu -o matmul_reduce
//   ./matmul_reduce capture && wavegauge capture
//
// SPDX-License-Identifier: MIT
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "wavegauge_probe.h"

#define GPU(name) WAVEGAUGE_API(name)

constexpr int kSide = 2048, kDepth = 128;  // C (side × side) = A (side × depth) · B (depth × side)
constexpr int kThreads = 16, kEach = 4, kTile = kThreads * kEach, kStep = 16;
constexpr int kSumThreads = 256, kPartialSums = 1024, kRounds = 3;

// A workgroup of 16 × 16 threads makes a 64 × 64 tile of C; each thread keeps 4 × 4 of it in registers.
__global__ void matmul_tiled(wavegauge::Probe probe, const float* a, const float* b, float* c) {
    WAVEGAUGE_PROBE(probe);
    __shared__ float a_tile[kTile][kStep + 1], b_tile[kStep][kTile];
    const int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * kTile, left = blockIdx.x * kTile;
    float sums[kEach][kEach] = {};
    for (int depth = 0; depth < kDepth; depth += kStep) {
        for (int i = 0; i < kTile; i += kThreads) {
            a_tile[y + i][x] = a[(top + y + i) * kDepth + depth + x];
            b_tile[y][x + i] = b[(depth + y) * kSide + left + x + i];
        }
        __syncthreads();
        for (int k = 0; k < kStep; ++k)
            for (int i = 0; i < kEach; ++i)
                for (int j = 0; j < kEach; ++j)
                    sums[i][j] += a_tile[y + i * kThreads][k] * b_tile[k][x + j * kThreads];
        __syncthreads();
    }
    for (int i = 0; i < kEach; ++i)
        for (int j = 0; j < kEach; ++j) c[(top + y + i * kThreads) * kSide + left + x + j * kThreads] = sums[i][j];
}

// Each workgroup adds up its share of `values`. Threads return as soon as the tree has no use for them.
template <typename Value>
__global__ void reduce_sum(wavegauge::Probe probe, const Value* values, int count, double* totals) {
    WAVEGAUGE_PROBE(probe);
    __shared__ double tree[kSumThreads];
    const int thread = threadIdx.x;
    double sum = 0;
    for (int i = blockIdx.x * kSumThreads + thread; i < count; i += gridDim.x * kSumThreads) sum += values[i];
    tree[thread] = sum;
    for (int width = kSumThreads / 2; width >= 16; width /= 2) {
        __syncthreads();
        if (thread < width) tree[thread] += tree[thread + width];
    }
    __syncthreads();
    if (thread != 0) return;
    for (int i = 1; i < 16; ++i) tree[0] += tree[i];
    totals[blockIdx.x] = tree[0];
}

void check(GPU(Error_t) error) {
    if (error == GPU(Success)) return;
    std::fprintf(stderr, "%s\n", GPU(GetErrorString)(error));
    std::exit(1);
}

template <typename Value>
Value* on_gpu(const std::vector<Value>& values) {
    Value* copy = nullptr;
    check(GPU(Malloc)(&copy, values.size() * sizeof(Value)));
    check(GPU(Memcpy)(copy, values.data(), values.size() * sizeof(Value), GPU(MemcpyHostToDevice)));
    return copy;
}

int main(int argc, char** argv) {
    // Small whole numbers keep every sum exact.
    std::vector<float> a(kSide * kDepth), b(kDepth * kSide);
    std::vector<double> a_columns(kDepth), b_rows(kDepth);
    for (int i = 0; i < kSide * kDepth; ++i) {
        a_columns[i % kDepth] += a[i] = i % 7;
        b_rows[i / kSide] += b[i] = i % 5;
    }
    double expected = 0;
    for (int k = 0; k < kDepth; ++k) expected += a_columns[k] * b_rows[k];

    const float *gpu_a = on_gpu(a), *gpu_b = on_gpu(b);
    float* product = on_gpu(std::vector<float>(kSide * kSide));
    double *partial = on_gpu(std::vector<double>(kPartialSums)), *total = on_gpu(std::vector<double>(1));

    const auto round = [&](wavegauge::Recorder& recorder) {
        const dim3 tiles(kSide / kTile, kSide / kTile), threads(kThreads, kThreads);
        recorder.launch("matmul_tiled", matmul_tiled, tiles, threads, 0, nullptr, gpu_a, gpu_b, product);
        recorder.launch("reduce_sum<float>", reduce_sum<float>, kPartialSums, kSumThreads, 0, nullptr, product,
                        kSide * kSide, partial);
        recorder.launch("reduce_sum<double>", reduce_sum<double>, 1, kSumThreads, 0, nullptr, partial,
                        kPartialSums, total);
        double result = 0;
        check(GPU(Memcpy)(&result, total, sizeof result, GPU(MemcpyDeviceToHost)));
        if (result == expected) return;
        std::fprintf(stderr, "the sum is %.0f, not %.0f\n", result, expected);
        std::exit(1);
    };

    wavegauge::Recorder warm_up(1 << 16), recorder(1 << 16);
    round(warm_up);  // the first launch of a kernel also loads it
    for (int i = 0; i < kRounds; ++i) round(recorder);
    std::printf("sum %.0f\n", expected);
    return recorder.write(argc > 1 ? argv[1] : "capture") ? 0 : 1;
}
