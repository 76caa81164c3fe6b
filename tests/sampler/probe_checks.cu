// Awkward launches for the probe. test_probe.py says what each capture must hold.
#include <string>

#include "wavegauge_probe.h"

using wavegauge::Probe;

__device__ void spin(unsigned long long ticks) {
    const unsigned long long until = wavegauge::detail::now() + ticks;
    while (wavegauge::detail::now() < until) {}
}

__global__ void hold(Probe probe, int ticks) {
    WAVEGAUGE_PROBE(probe);
    spin(ticks);
}

// The second wave leaves at once. Of the first, lane 0 leaves at once and the last lane stays longest.
__global__ void early_returns(Probe probe, int ticks) {
    WAVEGAUGE_PROBE(probe);
    if (threadIdx.x == 0 || threadIdx.x >= warpSize) return;
    spin(ticks);
    if (threadIdx.x != warpSize - 1) return;
    spin(ticks);
}

// The common bounds check, before a barrier, splitting a wave.
__global__ void return_before_barrier(Probe probe, int ticks) {
    WAVEGAUGE_PROBE(probe);
    if (threadIdx.x >= 70) return;
    __syncthreads();
    spin(ticks);
    __syncthreads();
}

__global__ void unprobed(Probe) {}

int main(int, char** argv) {
    const std::filesystem::path out = argv[1];
    wavegauge::Recorder::Stream streams[2];
    for (auto& stream : streams)
        if (WAVEGAUGE_API(StreamCreate)(&stream) != WAVEGAUGE_API(Success)) return 1;

    wavegauge::Recorder shapes;
    shapes.launch("early_returns", early_returns, 10, 64, 0, nullptr, 20000);
    shapes.launch("return_before_barrier", return_before_barrier, 10, 128, 0, nullptr, 20000);
    shapes.launch("grid \"3-D\", odd", hold, dim3(3, 5, 7), dim3(5, 3, 7), 1000, nullptr, 2000);
    shapes.launch("left", hold, 8, 64, 0, streams[0], 500000);
    hold<<<8, 64, 0, streams[1]>>>(shapes.next("right", hold, 8, 64, 0, streams[1]), 500000);
    shapes.launch("unprobed", unprobed, 1, 32, 0, nullptr);

    wavegauge::Recorder full(100);
    full.launch("fits", hold, 40, 64, 0, nullptr, 2000);
    full.launch("too_many", hold, 500, 64, 0, nullptr, 20000);
    full.launch("fits_again", hold, 10, 64, 0, nullptr, 2000);

    wavegauge::Recorder none(0);
    for (int i = 0; i < 16384 + 5; ++i) none.launch("flood", hold, 1, 32, 0, nullptr, 0);

    return shapes.write(out / "shapes") && full.write(out / "full") && none.write(out / "flood") ? 0 : 1;
}
