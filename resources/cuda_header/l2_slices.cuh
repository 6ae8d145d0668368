// L2 slices: $trust
//
// `page_map` is `gematlas.engine.map_buffer(array, atlas).page_map()`, in memory that the caller can read.
// `offset` counts bytes from that array's first element.

constexpr int sms = $sms;
constexpr int l2_partitions = $partitions;
constexpr int l2_fbps = $fbps;
constexpr int l2_slices = $slices;

namespace detail {

// A page map is a heading, four words for each page, and the slices of the lines of partly filled pages.
enum Heading { TAG, ORIGIN, START, STOP, HEADING_WORDS };
enum Page { KEY, PHASE, FRAME, LINES, PAGE_WORDS };
constexpr long long page_bytes = $page_bytes, line_bytes = $line_bytes;

// A page's number XORs a key into its offsets, and advances the count of windows by a phase.
GEMATLAS_FUNCTION int hashed_slice(Bits offset, Bits key, Bits phase) {
    static const short table[][$period] = {
        $table
    };
    static const short shifts[] = {
        $shifts
    };
    const Bits a = offset ^ key;
    const unsigned w = static_cast<unsigned>((offset >> $window_bits) + phase);
    const unsigned r = $r;
    const unsigned x = $x;
    const unsigned y = $y;
    return table[r][($step * w + x + shifts[y]) % $period];
}

}  // namespace detail

// Whether the map was made with this header's atlas. With any other, every place is unknown.
GEMATLAS_FUNCTION bool matches(const long long* page_map) { return page_map[detail::TAG] == $tag; }

namespace detail {

// The words of the page that holds this byte, or null. `within` becomes the byte's offset in that page.
GEMATLAS_FUNCTION const long long* page_of(const long long* page_map, long long offset, long long& within) {
    if (!matches(page_map)) return nullptr;
    const long long origin = page_map[ORIGIN];
    if (offset < page_map[START] - origin || offset >= page_map[STOP] - origin) return nullptr;
    within = (origin + offset) % page_bytes;
    return page_map + HEADING_WORDS + (origin + offset) / page_bytes * PAGE_WORDS;
}

}  // namespace detail

// Counted over the whole cache.
GEMATLAS_FUNCTION int l2_slice(const long long* page_map, long long offset) {
    using namespace detail;
    long long within = 0;
    const long long* page = page_of(page_map, offset, within);
    if (!page) return -1;
    if (page[LINES] >= 0) return static_cast<int>(page_map[page[LINES] + within / line_bytes]);
    return page[KEY] < 0 ? -1 : hashed_slice(within, page[KEY], page[PHASE]);
}

GEMATLAS_FUNCTION int partition_of_slice(int slice) {
    static const short partitions[l2_slices] = {
        $slice_partition
    };
    return slice < 0 || slice >= l2_slices ? -1 : partitions[slice];
}

// `sm` is the register %smid.
GEMATLAS_FUNCTION int partition_of_sm(int sm) {
    static const short partitions[sms] = {
        $sm_partition
    };
    return sm < 0 || sm >= sms ? -1 : partitions[sm];
}

GEMATLAS_FUNCTION int fbp_of_slice(int slice) {
    static const short fbps[l2_slices] = {
        $slice_fbp
    };
    return slice < 0 || slice >= l2_slices ? -1 : fbps[slice];
}

GEMATLAS_FUNCTION int l2_partition(const long long* page_map, long long offset) {
    return partition_of_slice(l2_slice(page_map, offset));
}

GEMATLAS_FUNCTION int l2_fbp(const long long* page_map, long long offset) {
    return fbp_of_slice(l2_slice(page_map, offset));
}
