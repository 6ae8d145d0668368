// The 16-byte records that a traced kernel writes: one for each 128 B line that a warp's instruction touches,
// and with `--instructions` two for each event.
// engine/tracing/records.py reads the records, and the agent's recorder.py lays out the Log.

typedef unsigned long long u64;
typedef unsigned u32;

// The first numbers are those of Access in atlas_data/traces/kernel.py.
enum Kind : u32 {
    LOAD, STORE, ATOMIC, ASYNC_COPY, TMA_LOAD, TMA_STORE, LOCAL_LOAD, LOCAL_STORE, PREFETCH,
    LANE = 11,  // One lane of an address layout.
    EVENT = 12,  // Its address and layout follow, in a PAYLOAD record.
    TENSOR_LOAD = 13,  // Its tensor map and coordinates follow, in PAYLOAD records.
    PAYLOAD = 14,
    PROXY_FENCE = 15,  // It comes before a tensor store, which raises no callback of its own.
};

// One for each traced launch. The launches of a CUDA graph share the records and their count.
struct Log {
    u64* count;
    ulonglong2* records;
    u64 capacity;
    u64 first_pc;
    u64 grid_id;
    Log* earlier;  // The log of the same function's previous launch in the graph, or null.
    u64* layouts;  // The hashes of recent layouts, or null if events are not wanted.
    u32 launch;
    u32 overflowed;
    u32 shared_bytes;
    u32 proxy_fences;
};

constexpr u32 READS = 1, WRITES = 2, PREFETCHES = 8, REDUCES = 256;
constexpr u32 MAP_WORDS = 16, PAYLOAD_RECORDS = 8, RECENT_LAYOUTS = 4096;
constexpr u64 FIRST_LOCAL_LINE = 1ull << 40;
constexpr u32 WARP_SLOTS = 64, LOCAL_WINDOW = 1 << 19, SHARED_WINDOW = 1 << 24;

#define INLINE static __device__ __forceinline__
#define SPECIAL_REGISTER(name) \
    INLINE u32 name() { u32 value; asm volatile("mov.u32 %0, %%" #name ";" : "=r"(value)); return value; }
SPECIAL_REGISTER(laneid)
SPECIAL_REGISTER(warpid)
SPECIAL_REGISTER(smid)
SPECIAL_REGISTER(nsmid)
SPECIAL_REGISTER(total_smem_size)

INLINE bool is_first(u32 lanes) { return laneid() == __ffs(lanes) - 1; }

// The driver keeps one pointer for each function, so a launch finds its own log by the number of its grid.
// A launch that is not traced has none.
INLINE Log* own(Log* log) {
    u64 grid_id;
    asm volatile("mov.u64 %0, %%gridid;" : "=l"(grid_id));
    while (log && log->grid_id != grid_id) log = log->earlier;
    return log;
}

// Takes room for `count` records, and returns null if the buffer is full.
INLINE ulonglong2* reserve(Log* log, u32 count) {
    if (!log->shared_bytes) log->shared_bytes = total_smem_size() | 1;
    const u64 at = atomicAdd(log->count, (u64)count);
    if (at + count <= log->capacity) return log->records + at;
    log->overflowed = 1;
    for (u64 rest = at; rest < log->capacity; rest++) log->records[rest] = {(u64)PAYLOAD << 53, 0};
    return nullptr;
}

INLINE void write(Log* log, ulonglong2* record, u64 pc, u32 kind, u64 line, u32 sectors, u32 used) {
    const u64 block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    const u64 warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32;
    const u64 instruction = (pc - log->first_pc) / 16 & 0xFFFFF;
    const u64 request = (line & (1ull << 42) - 1) | (u64)sectors << 42 | (u64)(used - 1) << 46;
    // A streaming store keeps the records from displacing the kernel's own lines.
    __stcs(record, ulonglong2{request | (u64)kind << 53 | warp << 57,
                              block | instruction << 25 | (u64)smid() << 45 | (u64)log->launch << 54});
}

// Each active lane accesses `size` bytes, or none if that is 0. One lane of each line writes its record.
INLINE void record_lanes(Log* log, u64 pc, u32 kind, u64 address, u32 size) {
    const u32 active = __activemask(), lane = laneid();
    const u32 accessing = __ballot_sync(active, size != 0);
    const u32 same_line = __match_any_sync(active, address / 128) & accessing;
    const u32 same_address = __match_any_sync(active, address) & accessing;
    const u32 distinct = __ballot_sync(active, is_first(same_address));
    const u32 writers = __ballot_sync(active, is_first(same_line));
    u32 sectors = 0;
    for (u32 sector = 0; sector < 4; sector++)
        if (__ballot_sync(active, address / 32 % 4 == sector) & same_line) sectors |= 1 << sector;
    if (!writers) return;
    u64 records = is_first(active) ? (u64)reserve(log, __popc(writers)) : 0;
    records = __shfl_sync(active, records, __ffs(active) - 1);
    if (records && writers >> lane & 1)
        write(log, (ulonglong2*)records + __popc(writers & (1u << lane) - 1), pc, kind, address / 128,
              sectors, min(128u, __popc(distinct & same_line) * size));
}

// All active lanes name the same range of bytes, which is copied once.
INLINE void record_range(Log* log, u64 pc, u32 kind, u64 start, u32 size) {
    if (!size || !is_first(__activemask())) return;
    const u64 end = start + size, first = start / 128, last = (end - 1) / 128;
    ulonglong2* records = reserve(log, last - first + 1);
    for (u64 line = first; records && line <= last; line++) {
        const u32 low = max(start, line * 128) - line * 128, high = min(end, line * 128 + 128) - line * 128;
        write(log, records++, pc, kind, line, (1 << (high + 31) / 32) - (1 << low / 32), high - low);
    }
}

INLINE void write_event(Log* log, u64 pc, u32 lanes, u64 address, u64 layout) {
    if (ulonglong2* records = reserve(log, 2)) {
        write(log, records, pc, EVENT, lanes, 0, 1);
        __stcs(records + 1, ulonglong2{address & (1ull << 53) - 1 | (u64)PAYLOAD << 53, layout});
    }
}

INLINE void record_event(Log* log, u64 pc) {
    const u32 active = __activemask();
    if (log->layouts && is_first(active)) write_event(log, pc, active, 0, 0);
}

// The event has its first lane's address, and a hash of its layout, which is the other lanes' distances from
// that. Few layouts occur, so one is written out only if it is not among the recent ones.
INLINE void record_event(Log* log, u64 pc, u64 address, bool has_address = true) {
    if (!log->layouts) return;
    const u32 active = __activemask(), addressing = __ballot_sync(active, has_address), lane = laneid();
    if (!addressing) return record_event(log, pc);
    const u64 first = __shfl_sync(active, address, __ffs(addressing) - 1);
    const u64 distance = has_address ? address - first : 0;
    u64 hash = 1;
    for (u32 rest = active; rest; rest &= rest - 1) {
        hash = (hash ^ __shfl_sync(active, distance, __ffs(rest) - 1)) * 0x9E3779B97F4A7C15ull + __ffs(rest);
        hash ^= hash >> 29;
    }
    hash |= 1ull << 63;
    u64 records = 0;
    if (is_first(active)) {
        write_event(log, pc, active, first, hash);
        if (atomicExch(log->layouts + hash % RECENT_LAYOUTS, hash) != hash)
            records = (u64)reserve(log, __popc(active));
    }
    if ((records = __shfl_sync(active, records, __ffs(active) - 1)))
        __stcs((ulonglong2*)records + __popc(active & (1u << lane) - 1),
               ulonglong2{distance & (1ull << 53) - 1 | (u64)LANE << 53 | (u64)lane << 57, hash});
}
