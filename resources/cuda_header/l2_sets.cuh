// L2 sets: $trust

constexpr int l2_sets = $sets;

namespace detail {

// `a` is a physical address, and `q` counts through the memory of its slice.
GEMATLAS_FUNCTION int hashed_set(Bits a) {
    const Bits c = $c;
    const Bits q = (((a >> $window_bits) << $c_bits) | (c ^ $c_inverted)) / $period;
    const Bits z = $z;
    const Bits s = $s;
    const Bits digit = (((q >> $shift) << $z_bits) | (z ^ $z_inverted)) % $modulus;
    return static_cast<int>((digit << $s_bits) | s);
}

}  // namespace detail

// Counted within the slice. Known only on pages that lie in a long, physically contiguous run.
GEMATLAS_FUNCTION int l2_set(const long long* page_map, long long offset) {
    using namespace detail;
    long long within = 0;
    const long long* page = page_of(page_map, offset, within);
    return !page || page[FRAME] < 0 ? -1 : hashed_set(page[FRAME] * page_bytes + within);
}
