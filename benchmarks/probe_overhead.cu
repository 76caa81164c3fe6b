// Times the example's kernels, and an empty one, with GPU events. probe_overhead.py builds it twice.
#define main example_main
#include "matmul_reduce.cu"
#undef main

__global__ void empty(wavegauge::Probe probe) { WAVEGAUGE_PROBE(probe); }

// Keeps the GPU waiting until the host has queued every timed launch.
__global__ void wait_for_host() {
    const unsigned long long until = wavegauge::detail::now() + 3'000'000;
    while (wavegauge::detail::now() < until) {}
}

template <typename Launch>
void time_kernel(const char* name, Launch launch) {
    constexpr int kLaunches = 50, kRepeats = 21;
    cudaEvent_t before, after;
    check(cudaEventCreate(&before));
    check(cudaEventCreate(&after));
    std::vector<float> times_ms(kRepeats);
    for (float& time_ms : times_ms) {
        wavegauge::Recorder recorder;
        wait_for_host<<<1, 1>>>();
        check(cudaEventRecord(before));
        for (int i = 0; i < kLaunches; ++i) launch(recorder);
        check(cudaEventRecord(after));
        check(cudaEventSynchronize(after));
        check(cudaEventElapsedTime(&time_ms, before, after));
    }
    std::sort(times_ms.begin(), times_ms.end());
    std::printf("%s %.3f\n", name, 1000 * times_ms[kRepeats / 2] / kLaunches);
}

int main() {
    const float* input = on_gpu(std::vector<float>(kSide * kDepth, 1));
    float* product = on_gpu(std::vector<float>(kSide * kSide));
    double *partial = on_gpu(std::vector<double>(kPartialSums)), *total = on_gpu(std::vector<double>(1));
    const dim3 tiles(kSide / kTile, kSide / kTile), threads(kThreads, kThreads);
    time_kernel("matmul_tiled", [&](auto& r) { r.launch("", matmul_tiled, tiles, threads, 0, 0, input, input, product); });
    time_kernel("reduce_sum<float>", [&](auto& r) {
        r.launch("", reduce_sum<float>, kPartialSums, kSumThreads, 0, 0, product, kSide * kSide, partial);
    });
    time_kernel("reduce_sum<double>", [&](auto& r) {
        r.launch("", reduce_sum<double>, 1, kSumThreads, 0, 0, partial, kPartialSums, total);
    });
    time_kernel("empty", [&](auto& r) { r.launch("", empty, 4096, 256, 0, 0); });
}
