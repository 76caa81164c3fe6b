// Records when and where every wave of a CUDA or HIP kernel ran, as tables that wavegauge opens.
//
//   __global__ void scale(wavegauge::Probe probe, float* x) {
//       WAVEGAUGE_PROBE(probe);  // the kernel's first statement
//       ...
//   }
//
//   wavegauge::Recorder recorder;
//   recorder.launch("scale", scale, grid, block, dynamic_lds_bytes, stream, x);
//   recorder.write("capture");  // then: wavegauge capture
//
// A recorder takes 24 bytes a wave, for 4 million waves unless it is given a number, and 12 MiB more. Make
// one for each GPU; any thread may launch. `next` gives the Probe for a launch that you make yourself.
// A wave is placed where it started, even if it is preempted and moved.
//
// The AMD registers' fields follow AMD's ISA guides (CDNA 3, section 3.12; RDNA 3, section 3.4.8; RDNA 4's
// message table), HIP's amd_device_functions.h for gfx90a and gfx10, and ROCr's trap handler for gfx1250.
//
// Needs C++17. With -DWAVEGAUGE_PROBE_OFF, kernels hold no probe code and nothing is recorded.
// SPDX-License-Identifier: MIT
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define WAVEGAUGE_API(name) hip##name
#else
#include <cuda_runtime.h>
#define WAVEGAUGE_API(name) cuda##name
#endif

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <locale>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#if defined(WAVEGAUGE_PROBE_OFF)
#define WAVEGAUGE_PROBE(probe) (void)(probe)
#else
#define WAVEGAUGE_PROBE(probe) const ::wavegauge::detail::WaveScope wavegauge_scope_(probe)
#endif

namespace wavegauge {
namespace detail {

using u64 = unsigned long long;

// The start is stored inverted, so that zeroed memory and an atomic maximum serve both times.
struct Record {
    u64 inverted_start, end;
    unsigned hardware_id, extra;
};

// `extra` holds the wave size in its low byte, and above it the register that HW_ID lacks.
constexpr unsigned kExtraShift = 8;

}  // namespace detail

// A kernel argument, from Recorder::next. An empty one records nothing.
struct Probe {
    detail::Record* records = nullptr;
    unsigned waves_per_workgroup = 0;
    // Folds the waves of a dispatch that found the buffer full onto a few records.
    unsigned index_mask = 0;
};

namespace detail {

#if defined(__HIP_DEVICE_COMPILE__)

// s_getreg's operand: all 32 bits of the register with this number.
constexpr int whole_register(int number) { return 31 << 11 | number; }

__device__ inline unsigned wave_size() { return __builtin_amdgcn_wavefrontsize(); }
__device__ inline u64 active_lanes() { return __builtin_amdgcn_read_exec(); }

__device__ inline u64 now() {
#if defined(__GFX9__) || defined(__GFX10__)
    return __builtin_amdgcn_s_memrealtime();
#else
    return __builtin_amdgcn_s_sendmsg_rtnl(0x83);  // RTN_GET_REALTIME
#endif
}

__device__ inline unsigned hardware_id() {
#if defined(__GFX9__)
    return __builtin_amdgcn_s_getreg(whole_register(4));  // HW_ID
#else
    return __builtin_amdgcn_s_getreg(whole_register(23));  // HW_ID1
#endif
}

__device__ inline unsigned second_id() {
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__) || \
    defined(__gfx9_4_generic__)
    return __builtin_amdgcn_s_getreg(whole_register(20)) & 15;  // XCC_ID
#elif defined(__GFX12__)
    return __builtin_amdgcn_s_sendmsg_rtn(0x87) & 0xF000F;  // RTN_GET_SE_HW_ID: engine, and on gfx125x the XCD
#else
    return 0;
#endif
}

#elif defined(__CUDA_ARCH__)

__device__ inline unsigned wave_size() { return 32; }
__device__ inline u64 active_lanes() { return __activemask(); }

__device__ inline u64 now() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time) : : "memory");
    return time;
}

__device__ inline unsigned hardware_id() {
    unsigned sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    return sm;
}

__device__ inline unsigned second_id() {
    unsigned slot;
    asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
    return slot;
}

#else  // The host pass parses kernels but never runs them.

__device__ inline unsigned wave_size() { return 1; }
__device__ inline u64 active_lanes() { return 0; }
__device__ inline u64 now() { return 0; }
__device__ inline unsigned hardware_id() { return 0; }
__device__ inline unsigned second_id() { return 0; }

#endif

// The destructor runs on every way out of the kernel. Lanes may leave at different times, so one
// lane of each leaving group reports, and the latest report stands.
class WaveScope {
public:
    __device__ __forceinline__ explicit WaveScope(const Probe& probe) : probe_(probe) {
        const u64 time = now();
        if (probe_.records && item() % wave_size() == 0) {
            Record* mine = record();
            atomicMax(&mine->inverted_start, ~time);
            mine->hardware_id = hardware_id();
            mine->extra = second_id() << kExtraShift | wave_size();
        }
    }

    __device__ __forceinline__ ~WaveScope() {
        const u64 lanes_below = active_lanes() & ((1ull << item() % wave_size()) - 1);
        if (probe_.records && !lanes_below) {
            Record* mine = record();
            atomicMax(&mine->end, now());
        }
    }

    WaveScope(const WaveScope&) = delete;
    WaveScope& operator=(const WaveScope&) = delete;

private:
    __device__ static unsigned item() {
        return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    }

    __device__ Record* record() const {
        const unsigned workgroup = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        const unsigned wave = workgroup * probe_.waves_per_workgroup + item() / wave_size();
        return probe_.records + (wave & probe_.index_mask);
    }

    const Probe probe_;
};

struct Place {
    unsigned se, cu, simd, slot;
};

constexpr unsigned bits(unsigned word, int high, int low) { return word >> low & ((2u << (high - low)) - 1); }

// CUs are numbered as AMD's thread traces number them. `target` is such as "gfx90a".
inline Place amd_place(const std::string& target, unsigned id, unsigned second) {
    if (target.rfind("gfx9", 0) == 0) {
        // Four shader engines to an XCD; `second` is 0 where there are no XCDs.
        const unsigned cu = bits(id, 12, 12) * 16 + bits(id, 11, 8);
        const bool has_xcds = target.rfind("gfx94", 0) == 0 || target.rfind("gfx95", 0) == 0;
        return {second * 4 + bits(id, has_xcds ? 14 : 15, 13), cu, bits(id, 5, 4), bits(id, 3, 0)};
    }
    // How many engines an XCD of gfx125x has is not published, so each gets all 16 numbers of the field.
    const unsigned xcd = target.rfind("gfx125", 0) == 0 ? bits(second, 19, 16) : 0;
    const unsigned se = target.rfind("gfx12", 0) == 0 ? xcd * 16 + bits(second, 3, 0) : bits(id, 20, 18);
    return {se, bits(id, 16, 16) * 128 + bits(id, 13, 10), bits(id, 9, 8), bits(id, 4, 0)};
}

inline auto csv_text(const std::string& text) { return std::quoted(text, '"', '"'); }

struct Launch {
    std::string name;
    u64 queue, workgroups, workgroup_size, lds_bytes, scratch_bytes;
    int vgprs;
    Probe probe;
};

}  // namespace detail

// Records launches on the GPU that is current when it is made. Any thread may launch.
class Recorder {
public:
    using Stream = WAVEGAUGE_API(Stream_t);

    // A wave takes 24 bytes of GPU memory.
    explicit Recorder(size_t capacity_waves = size_t{1} << 22)
        : capacity_(std::min<size_t>(capacity_waves, kEveryWave)) {
#if !defined(WAVEGAUGE_PROBE_OFF)
        const size_t bytes = (capacity_ + kSpareDispatches * kFoldedRecords) * sizeof(detail::Record);
        ready_ = succeeded(WAVEGAUGE_API(GetDevice)(&device_), "finding the GPU") && describe_device() &&
                 succeeded(WAVEGAUGE_API(Malloc)(&records_, bytes), "allocating the buffer") &&
                 succeeded(WAVEGAUGE_API(Memset)(records_, 0, bytes), "clearing the buffer") &&
                 succeeded(WAVEGAUGE_API(DeviceSynchronize)(), "clearing the buffer");
#endif
    }

    ~Recorder() {
        if (records_) (void)WAVEGAUGE_API(Free)(records_);
    }

    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;

    // Launches a kernel whose first parameter is a Probe.
    template <typename... Parameters, typename... Arguments>
    void launch(const std::string& name, void (*kernel)(Probe, Parameters...), dim3 grid, dim3 block,
                size_t dynamic_lds_bytes, Stream stream, Arguments... arguments) {
        const Probe probe = next(name, kernel, grid, block, dynamic_lds_bytes, stream);
        kernel<<<grid, block, dynamic_lds_bytes, stream>>>(probe, arguments...);
    }

    // The argument for one launch that you make yourself, with this very shape.
    template <typename... Parameters>
    Probe next(const std::string& name, void (*kernel)(Parameters...), dim3 grid, dim3 block,
               size_t dynamic_lds_bytes = 0, Stream stream = nullptr) {
        if (!ready_) return {};
        int device = -1;
        WAVEGAUGE_API(FuncAttributes) attributes{};
        const void* function = reinterpret_cast<const void*>(kernel);
        const bool usable =
            succeeded(WAVEGAUGE_API(GetDevice)(&device), "finding the GPU") && device == device_ &&
            succeeded(WAVEGAUGE_API(FuncGetAttributes)(&attributes, function), "reading a kernel's resources");
        const u64 workgroups = u64{grid.x} * grid.y * grid.z, size = u64{block.x} * block.y * block.z;

        const std::lock_guard<std::mutex> lock(mutex_);
        const Probe probe = usable ? reserve(workgroups, size) : Probe{};
        if (!probe.records) {
            ++(usable ? dropped_ : foreign_);
            return probe;
        }
        const u64 queue = std::find(streams_.begin(), streams_.end(), stream) - streams_.begin();
        if (queue == streams_.size()) streams_.push_back(stream);
        launches_.push_back({name, queue, workgroups, size, attributes.sharedSizeBytes + dynamic_lds_bytes,
                             attributes.localSizeBytes, attributes.numRegs, probe});
        return probe;
    }

    // Waits for the GPU, and writes everything so far. On failure it says why and returns false.
    bool write(const std::filesystem::path& folder) {
#if defined(WAVEGAUGE_PROBE_OFF)
        (void)folder;
        return true;
#else
        const std::lock_guard<std::mutex> lock(mutex_);
        std::vector<detail::Record> records(used_ + folded_ * kFoldedRecords);
        if (!ready_ || !fetch(records)) return false;

        std::error_code failure;
        std::filesystem::create_directories(folder, failure);
        constexpr int kFiles = 4;
        const char* const names[kFiles] = {"waves.csv", "dispatches.csv", "diagnostics.csv", "trace.json"};
        const auto draft = [&](int file) { return folder / (std::string(".") + names[file] + ".part"); };
        std::ofstream files[kFiles];
        for (int file = 0; file < kFiles; ++file) {
            files[file].imbue(std::locale::classic());  // no thousands separators
            files[file].open(draft(file));
        }
        write_diagnostics(write_tables(records, files[0], files[1]), files[2]);
        write_description(files[3]);
        bool written = true;
        for (std::ofstream& file : files) {
            file.close();
            written = written && !file.fail();
        }
        for (int file = 0; file < kFiles; ++file) {
            if (written) std::filesystem::rename(draft(file), folder / names[file], failure);
            written = written && !failure;
            std::filesystem::remove(draft(file), failure);
        }
        if (!written) std::fprintf(stderr, "wavegauge probe: cannot write to %s\n", folder.string().c_str());
        return written;
#endif
    }

private:
    using u64 = detail::u64;
    static constexpr unsigned kEveryWave = ~0u;
    // A dispatch that finds the buffer full still gets its start and end, from a few spare records:
    // several, so that its waves do not all queue at one address.
    static constexpr size_t kFoldedRecords = 32, kSpareDispatches = 16384;

    static bool succeeded(WAVEGAUGE_API(Error_t) error, const char* step) {
        if (error == WAVEGAUGE_API(Success)) return true;
        std::fprintf(stderr, "wavegauge probe: %s failed: %s\n", step, WAVEGAUGE_API(GetErrorString)(error));
        (void)WAVEGAUGE_API(GetLastError)();  // or the program would take it for an error of its own
        return false;
    }

    bool describe_device() {
#if defined(__HIP__)
        hipDeviceProp_t properties{};
        if (!succeeded(hipGetDeviceProperties(&properties, device_), "describing the GPU")) return false;
        target_ = properties.gcnArchName;
        target_ = target_.substr(0, target_.find(':'));
        clock_khz_ = 100'000;  // right for MI200, MI300 and RDNA; HIP 6 and later can be asked
#if HIP_VERSION_MAJOR >= 6
        if (!succeeded(hipDeviceGetAttribute(&clock_khz_, hipDeviceAttributeWallClockRate, device_),
                       "reading the clock rate") || clock_khz_ <= 0) return false;
#endif
#else
        cudaDeviceProp properties{};
        if (!succeeded(cudaGetDeviceProperties(&properties, device_), "describing the GPU")) return false;
        target_ = "sm_" + std::to_string(properties.major) + std::to_string(properties.minor);
#endif
        product_ = properties.name;
        units_ = properties.multiProcessorCount;
        least_wave_size_ = properties.warpSize;
        return true;
    }

    Probe reserve(u64 workgroups, u64 workgroup_size) {
        const unsigned each = static_cast<unsigned>((workgroup_size + least_wave_size_ - 1) / least_wave_size_);
        if (each && workgroups <= (capacity_ - used_) / each)
            return {records_ + std::exchange(used_, used_ + workgroups * each), each, kEveryWave};
        if (folded_ == kSpareDispatches) return {};
        return {records_ + capacity_ + folded_++ * kFoldedRecords, each, kFoldedRecords - 1};
    }

    // The used part of the buffer, followed by the used part of the spare records.
    bool fetch(std::vector<detail::Record>& records) const {
        const auto copy = [&](size_t to, size_t from, size_t count) {
            return succeeded(WAVEGAUGE_API(Memcpy)(records.data() + to, records_ + from,
                                                   count * sizeof(detail::Record),
                                                   WAVEGAUGE_API(MemcpyDeviceToHost)),
                             "reading the buffer");
        };
        int current = device_;
        const bool fetched = succeeded(WAVEGAUGE_API(GetDevice)(&current), "finding the GPU") &&
                             succeeded(WAVEGAUGE_API(SetDevice)(device_), "choosing the GPU") &&
                             succeeded(WAVEGAUGE_API(DeviceSynchronize)(), "waiting for the GPU") &&
                             copy(0, 0, used_) && copy(used_, capacity_, folded_ * kFoldedRecords);
        (void)WAVEGAUGE_API(SetDevice)(current);
        return fetched;
    }

    u64 nanoseconds(u64 ticks) const {
        return ticks / clock_khz_ * 1'000'000 + ticks % clock_khz_ * 1'000'000 / clock_khz_;
    }

    void write_place(std::ostream& waves, const detail::Record& record) const {
        const unsigned second = record.extra >> detail::kExtraShift;
#if defined(__HIP__)
        const detail::Place place = detail::amd_place(target_, record.hardware_id, second);
        waves << place.se << ',' << place.cu << ',' << place.simd << ',' << place.slot;
#else
        waves << record.hardware_id << ',' << second;
#endif
    }

    // For a GPU whose name wavegauge does not know. HIP counts an RDNA GPU in WGPs.
    void write_description(std::ostream& json) const {
        const char* const unit = target_[0] == 's' ? "SM" : target_.rfind("gfx9", 0) == 0 ? "CU" : "WGP";
        json << "{\"wavegauge_format_version\": 1, \"devices\": [{\"id\": " << device_
             << ", \"name\": " << std::quoted(product_) << ", \"target\": " << std::quoted(target_)
             << ", \"unit\": " << std::quoted(unit) << ", \"cus\": " << units_ << "}]}\n";
    }

    struct Losses {
        u64 silent_dispatches = 0, unfinished_waves = 0, unrecorded_waves = 0;
    };

    Losses write_tables(const std::vector<detail::Record>& records, std::ostream& waves,
                        std::ostream& dispatches) const {
#if defined(__HIP__)
        waves << "dispatch,workgroup,se,cu,simd,slot,start_ns,end_ns\n";
#else
        waves << "dispatch,workgroup,cu,slot,start_ns,end_ns\n";
#endif
        dispatches << "dispatch,kernel,gpu,queue,start_ns,end_ns,workgroups,workgroup_size,wave_size,vgprs,"
                      "lds_bytes,scratch_bytes\n";
        Losses lost;
        for (size_t number = 0; number < launches_.size(); ++number) {
            const detail::Launch& launch = launches_[number];
            const bool folded = launch.probe.index_mask != kEveryWave;
            const u64 each = launch.probe.waves_per_workgroup;
            const size_t first = launch.probe.records - records_ - (folded ? capacity_ - used_ : 0);
            u64 start = ~0ull, end = 0, wave_size = 0;
            for (u64 wave = 0; wave < (folded ? kFoldedRecords : launch.workgroups * each); ++wave) {
                const detail::Record& record = records[first + wave];
                if (!record.inverted_start) continue;  // wave64 code on RDNA leaves half the records empty
                if (!record.end) {
                    ++lost.unfinished_waves;
                    continue;
                }
                const u64 wave_start = nanoseconds(~record.inverted_start), wave_end = nanoseconds(record.end);
                start = std::min(start, wave_start);
                end = std::max(end, wave_end);
                wave_size = detail::bits(record.extra, detail::kExtraShift - 1, 0);
                if (folded) continue;
                waves << number << ',' << wave / each << ',';
                write_place(waves, record);
                waves << ',' << wave_start << ',' << wave_end << '\n';
            }
            if (!end) {
                ++lost.silent_dispatches;
                continue;
            }
            const u64 waves_each = (launch.workgroup_size + wave_size - 1) / wave_size;
            if (folded) lost.unrecorded_waves += launch.workgroups * waves_each;
            dispatches << number << ',' << detail::csv_text(launch.name) << ',' << detail::csv_text(product_);
            for (const u64 cell : {launch.queue, start, end, launch.workgroups, launch.workgroup_size, wave_size,
                                   u64(launch.vgprs), launch.lds_bytes, launch.scratch_bytes})
                dispatches << ',' << cell;
            dispatches << '\n';
        }
        return lost;
    }

    void write_diagnostics(const Losses& lost, std::ostream& diagnostics) const {
        diagnostics << "code,count,message,remedy\n";
        const auto report = [&](const char* code, u64 count, const std::string& message, const char* remedy) {
            if (!count) return;
            diagnostics << code << ',' << count << ',' << detail::csv_text(message) << ','
                        << detail::csv_text(remedy) << '\n';
            std::fprintf(stderr, "wavegauge probe: %s (%llu): %s %s\n", code, count, message.c_str(), remedy);
        };
        const char* const enlarge = "Give wavegauge::Recorder a larger capacity, or record fewer launches.";
        report("probe_buffer_full", lost.unrecorded_waves,
               "Waves did not fit in the probe's buffer of " + std::to_string(capacity_) +
                   ". Their dispatches have times, but no measured occupancy.", enlarge);
        report("probe_dispatches_dropped", dropped_,
               "Launches after the probe's buffer filled were not recorded at all, so their time looks idle.", enlarge);
        report("probe_other_gpu", foreign_, "Launches that the recorder's GPU could not describe were left out.",
               "Make one wavegauge::Recorder for each GPU.");
        report("probe_silent_dispatch", lost.silent_dispatches, "Launches that recorded no wave were left out.",
               "Check that the launch succeeded and that the kernel begins with WAVEGAUGE_PROBE.");
        report("probe_unfinished_wave", lost.unfinished_waves,
               "Waves that never reached the probe's exit were left out, so occupancy reads low.",
               "Leave kernels with return, not with an exit instruction.");
    }

    const size_t capacity_;
    size_t used_ = 0, folded_ = 0;
    u64 dropped_ = 0, foreign_ = 0;
    bool ready_ = false;
    int device_ = 0, units_ = 0, least_wave_size_ = 32, clock_khz_ = 1'000'000;
    std::string product_, target_;
    detail::Record* records_ = nullptr;
    std::vector<Stream> streams_;
    std::vector<detail::Launch> launches_;
    std::mutex mutex_;
};

}  // namespace wavegauge
