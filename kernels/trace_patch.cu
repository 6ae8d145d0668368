// The functions that NVIDIA's Sanitizer API calls before instructions of a traced kernel. They write the
// records of trace_records.cu.

// No kernel calls these functions, so `used` must keep the compiler from dropping them.
#define CALLBACK extern "C" __device__ __noinline__ __attribute__((used)) int

CALLBACK on_global(Log* log, u64 pc, u64 address, u32 size, u32 flags, const void*) {
    const bool atomic = (flags & (READS | WRITES)) == (READS | WRITES) || flags & REDUCES;
    const u32 kind = flags & PREFETCHES ? PREFETCH : atomic ? ATOMIC : flags & WRITES ? STORE : LOAD;
    if ((log = own(log))) record_lanes(log, pc, kind, address, max(size, 1u)), record_event(log, pc, address);
    return 0;
}

// The callback gives only an offset in the thread's own window. As on the card, one word of all 32 lanes
// makes a line. Where the lines of different warps lie is our assumption.
CALLBACK on_local(Log* log, u64 pc, u64 offset, u32 size, u32 flags, const void*) {
    const u64 slots = nsmid() * WARP_SLOTS + 1, slot = smid() * WARP_SLOTS + warpid();
    if (!(log = own(log))) return 0;
    record_event(log, pc, offset % SHARED_WINDOW);
    for (u32 byte = 0; byte < size; byte += 4) {
        const u64 line = FIRST_LOCAL_LINE + (~(offset + byte) % LOCAL_WINDOW / 4) * slots + slot;
        record_lanes(log, pc, flags & WRITES ? LOCAL_STORE : LOCAL_LOAD, line * 128 + laneid() * 4, 4);
    }
    return 0;
}

CALLBACK on_async_copy(Log* log, u64 pc, u64 source, u32, u32 size, u32) {
    if (!(log = own(log))) return 0;
    record_lanes(log, pc, ASYNC_COPY, source, source ? size : 0);
    record_event(log, pc, source, source && size);
    return 0;
}

CALLBACK on_prefetch(Log* log, u64 pc, u64 address, u32) {
    if ((log = own(log))) record_lanes(log, pc, PREFETCH, address, 1), record_event(log, pc, address);
    return 0;
}

CALLBACK on_bulk_load(Log* log, u64 pc, u64 source, u32, u32 barrier, u32 mask_and_size, u32) {
    if (!(log = own(log))) return 0;
    record_event(log, pc, barrier % SHARED_WINDOW);
    record_range(log, pc, TMA_LOAD, source, (mask_and_size & 0xFFFF) * 16);
    return 0;
}

CALLBACK on_bulk_store(Log* log, u64 pc, u64 target, u32, u32 mask_and_size, u32) {
    if (!(log = own(log))) return 0;
    record_event(log, pc);
    record_range(log, pc, TMA_STORE, target, (mask_and_size & 0xFFFF) * 16);
    return 0;
}

CALLBACK on_bulk_reduction(Log* log, u64 pc, u64 target, u32, u32 blocks) {
    if ((log = own(log))) record_event(log, pc), record_range(log, pc, ATOMIC, target, blocks * 16);
    return 0;
}

// Three words fit in a payload record: first the tensor map's, then the coordinates and the mode.
CALLBACK on_tensor_load(Log* log, u64 pc, const u32* map, u32, u32 barrier, u32 c0, u32 c1, u32 c2, u32 c3,
                        u32 c4, u32, u32, u32, u32 mode) {
    if (!(log = own(log))) return 0;
    record_event(log, pc, barrier % SHARED_WINDOW);
    if (!is_first(__activemask())) return 0;
    ulonglong2* records = reserve(log, 1 + PAYLOAD_RECORDS);
    if (!records) return 0;
    write(log, records++, pc, TENSOR_LOAD, 0, 0, 1);
    const auto payload = [&](u32 first, u32 second, u32 third) {
        __stcs(records++, ulonglong2{first | (u64)PAYLOAD << 53, second | (u64)third << 32});
    };
    for (u32 word = 0; word + 3 <= MAP_WORDS; word += 3) payload(map[word], map[word + 1], map[word + 2]);
    payload(map[MAP_WORDS - 1], c0, c1);
    payload(c2, c3, c4);
    payload(mode, 0, 0);
    return 0;
}

CALLBACK on_proxy_fence(Log* log, u64 pc, u32) {
    if (!(log = own(log))) return 0;
    record_event(log, pc);
    if (!is_first(__activemask())) return 0;
    if (ulonglong2* record = reserve(log, 1)) {
        atomicAdd(&log->proxy_fences, 1);
        write(log, record, pc, PROXY_FENCE, 0, 0, 1);
    }
    return 0;
}

// The remaining functions are patched in only with `--instructions`.

CALLBACK on_shared(Log* log, u64 pc, u64 offset) {
    if ((log = own(log))) record_event(log, pc, offset % SHARED_WINDOW);
    return 0;
}

CALLBACK on_matrix(Log* log, u64 pc, u32 offset) {
    if ((log = own(log))) record_event(log, pc, offset % SHARED_WINDOW);
    return 0;
}

CALLBACK on_event(Log* log, u64 pc) {
    if ((log = own(log))) record_event(log, pc);
    return 0;
}
