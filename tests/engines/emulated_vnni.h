// Lets the kernels' code for VNNI run on any x86 CPU with AVX2, through the library SIMDe.
// The build defines EMULATE_AVX512 for AVX-512 VNNI, or nothing for AVX-VNNI.

#include <immintrin.h>
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/dpbusd.h>

#ifdef EMULATE_AVX512
#define __AVX512F__ 1
#define __AVX512VNNI__ 1
// SIMDe 0.7 lacks these two conversions.
typedef int32_t sixteen_integers __attribute__((vector_size(64)));
typedef int8_t sixteen_bytes __attribute__((vector_size(16)));
#define _mm512_cvtepi8_epi32(x) __builtin_convertvector((sixteen_bytes)(x), sixteen_integers)
#define _mm512_cvtepi32_ps(x) __builtin_convertvector(x, vector)
#else
#define __AVXVNNI__ 1
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#endif
