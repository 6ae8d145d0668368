// L1: $trust
//
// The index is over virtual addresses, so it needs no page map. The pointer is never read.

constexpr int l1_slices = $slices;
constexpr int l1_sets = $sets;

namespace detail {

GEMATLAS_FUNCTION int l1_index(const volatile void* pointer) {
    const Bits a = reinterpret_cast<Bits>(pointer);
    if (a >> $index_bits) return -1;
    const unsigned index = $index;
    return static_cast<int>(index);
}

}  // namespace detail

GEMATLAS_FUNCTION int l1_slice(const volatile void* pointer) {
    const int index = detail::l1_index(pointer);
    return index < 0 ? -1 : index / l1_sets;
}

// Counted within the slice.
GEMATLAS_FUNCTION int l1_set(const volatile void* pointer) {
    const int index = detail::l1_index(pointer);
    return index < 0 ? -1 : index % l1_sets;
}
