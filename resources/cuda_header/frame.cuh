// Where addresses live in the caches of: $card
// Exported by GemAtlas $version from the atlas of card $identity. $validity
//
// Every function runs on the device and on the host, and returns -1 where the place is unknown.
// Timing shows which lines share a slice or a set; the hardware may number them otherwise.

#ifndef GEMATLAS_CUH
#define GEMATLAS_CUH

#ifdef __CUDACC__
#define GEMATLAS_FUNCTION __host__ __device__ inline
#else
#define GEMATLAS_FUNCTION inline
#endif

namespace gematlas {
// Without it, the linker would merge these tables with those of another atlas in the same process.
inline namespace export_$digest {

constexpr bool simulated = $simulated;

namespace detail {

using Bits = unsigned long long;

GEMATLAS_FUNCTION unsigned parity(Bits bits) {
#ifdef __CUDA_ARCH__
    return __popcll(bits) & 1;
#else
    for (int half = 32; half > 0; half /= 2) bits ^= bits >> half;
    return static_cast<unsigned>(bits & 1);
#endif
}

}  // namespace detail

$parts
}  // namespace export_$digest
}  // namespace gematlas

#undef GEMATLAS_FUNCTION
#endif
