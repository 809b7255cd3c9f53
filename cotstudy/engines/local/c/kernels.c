// The CPU kernels of the fast engine. This file holds what they share, includes the others,
// and ends with two small kernels for Llama's layers.
//
// kernels.py compiles it for the machine that runs it, with two macros defined:
//     HEAD        the model's head size
//     CACHE_BITS  32, 16 or 8: the size of a number in the KV cache
//
// The order of a sum never depends on the other tokens of the step, so that a text does not depend
// on its batch. Every exported kernel takes the number of threads first. It puts its other
// arguments in a struct, for the tasks that `parallel_for` runs on those threads.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif
#ifdef __aarch64__
#include <arm_neon.h>
#endif

// LANES floats fill a vector register. A matrix multiplication keeps a rectangle of sums in
// registers: 6 rows of WIDE vectors in a linear layer, or TALL rows of 2 vectors in attention.
#if defined(__AVX512F__)
enum { LANES = 16, WIDE = 4, TALL = 12 };
#elif defined(__AVX__)
enum { LANES = 8, WIDE = 2, TALL = 6 };
#elif defined(__aarch64__) // it has 32 vector registers, as AVX-512 does
enum { LANES = 4, WIDE = 4, TALL = 12 };
#else
enum { LANES = 4, WIDE = 2, TALL = 6 };
#endif
const int lanes = LANES; // for Python to read
#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC target("prefer-vector-width=512")
#endif

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t integers __attribute__((vector_size(4 * LANES), aligned(4)));

// Weights move in words of 32 bits. A word is one float32, or two neighbouring 16-bit numbers:
//
//     bit 31           16 15            0
//        | number 2k + 1 |   number 2k   |
//
// A bfloat16 is the upper half of a float32, so a mask or a shift widens either number.
typedef union {
    float number;
    uint32_t bits;
} word;

#define INLINE static inline __attribute__((always_inline))
#define EACH(i, count) for (int64_t i = 0; i < (count); i++)
#define UNROLLED _Pragma("GCC unroll 16")
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#define SIMD _Pragma("omp simd")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL(a, b) (((a) + (b) - 1) / (b)) // a / b, rounded up
#define BROADCAST(number) ((integers){0} + (number)) // a vector with that number in each lane

// ADD_PAIRS adds to each lane of `sum` the dot product of two pairs of bfloat16: the word `a`, and
// that lane's word of `b`. Without the instruction, Python never asks for such products.
#ifdef __AVX512BF16__
#define ADD_PAIRS(sum, a, b) _mm512_dpbf16_ps(sum, (__m512bh)(b), (__m512bh)_mm512_set1_ps(a))
const int multiplies_bfloat16 = 1;
#else
#define ADD_PAIRS(sum, a, b) (sum)
const int multiplies_bfloat16 = 0;
#endif

// The types of weights, as in KERNEL_TYPES of linear.py. The first three meet float32 inputs. With
// the last, the inputs are rounded to bfloat16 too.
enum { FLOAT32, BFLOAT16, FLOAT16, BFLOAT16_PRODUCTS };

// Adds the matrix product a x b to `sums`. It is the inner loop of linear layers and of attention.
//
//            a                   b                  sums
//       <- depth ->        <- vectors ->       <- vectors ->
//      [ . . . . . ]      [ ==== ==== ]       [ ==== ==== ]
// rows [ . . . . . ]  x   [ ==== ==== ]   ->  [ ==== ==== ] rows
//                         [    ...    ] depth
//
// Element (r, k) of `a` is a[r * row_step + k * k_step], and is broadcast over a vector. The rows
// of `b` and of `sums` are `width` vectors apart. `type` is that of `b`; in bfloat16, each of its
// rows holds two values of k. The first four arguments are constants, so their loops unroll.
// Meanwhile it prefetches `prefetch_step` bytes for each k, starting at `prefetch_from`.
INLINE void multiply(int rows, int vectors, int width, int type, const float *a, int64_t row_step,
                     int64_t k_step, int64_t depth, const vector *b, vector *sums,
                     const char *prefetch_from, int64_t prefetch_step) {
    vector partial[TALL][WIDE];
    UNROLLED EACH(r, rows)
        UNROLLED EACH(v, vectors) partial[r][v] = (vector){0};
    EACH(k, depth) {
        __builtin_prefetch(prefetch_from + k * prefetch_step, 0, 2);
        if (width == 4) { // a linear layer's steps are long enough for more, and for its next rows
            __builtin_prefetch(prefetch_from + k * prefetch_step + prefetch_step / 2, 0, 2);
            __builtin_prefetch(a + 6 * row_step + (type == BFLOAT16 ? 12 : 6) * k);
        }
        int halves = type == BFLOAT16 ? 2 : 1; // of a word, which are widened one after the other
        UNROLLED EACH(half, halves) UNROLLED EACH(r, rows) UNROLLED EACH(v, vectors) {
            float x = a[r * row_step + (halves * k + half) * k_step];
            vector w = b[k * width + v];
            if (type == BFLOAT16)
                w = (vector)(half ? (integers)w & 0xffff0000 : (integers)w << 16);
            if (type == BFLOAT16_PRODUCTS) partial[r][v] = ADD_PAIRS(partial[r][v], x, w);
            else partial[r][v] += x * w;
        }
    }
    UNROLLED EACH(r, rows)
        UNROLLED EACH(v, vectors) sums[r * width + v] += partial[r][v];
}

// Returns e^x for x <= 0, to float32's precision, in a form that compilers vectorise. NaN stays
// NaN. It writes x as n ln 2 + remainder, and multiplies 2^n by the remainder's Taylor series.
INLINE float exponential(float x) {
    x = MAX(-60.0f, x); // smaller weights would give subnormal products, which are slow
    // Adding 1.5 * 2^23 rounds x / ln 2 to an integer, which then sits in the lowest bits.
    word power = {x * 1.44269504f + 0x1.8p23f};
    float n = power.number - 0x1.8p23f;
    float remainder = x - n * 0.693359375f + n * 2.12194440e-4f; // ln 2 in two parts, for precision
    float series = 1 / 5040.f;
    const float terms[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
    UNROLLED EACH(i, 7) series = series * remainder + terms[i];
    power.bits = (power.bits + 127) << 23; // 2^n
    return power.number * series;
}

// Transposes a square of LANES x LANES words, whose rows are `from_step` and `to_step` bytes apart.
// Interleaving the square's two halves, log2(LANES) times over, does that with vector shuffles.
INLINE void transpose(void *to, int64_t to_step, const void *from, int64_t from_step) {
    float square[2][LANES * LANES]; // each round reads one copy, and writes the other
    int side = 0;
    UNROLLED EACH(r, LANES) ((vector *)square[0])[r] = *(vector *)((char *)from + r * from_step);
    UNROLLED for (int done = 1; done < LANES; done *= 2, side ^= 1)
        EACH(i, LANES * LANES / 2) {
            square[!side][2 * i] = square[side][i];
            square[!side][2 * i + 1] = square[side][LANES * LANES / 2 + i];
        }
    UNROLLED EACH(k, LANES) *(vector *)((char *)to + k * to_step) = ((vector *)square[side])[k];
}

// Widens the float16 in the upper half of `bits`. Compilers do not vectorise _Float16.
//
//     float16  | sign | 5 of exponent, bias 15  | 10 of fraction |
//     float32  | sign | 8 of exponent, bias 127 | 23 of fraction |
//
// The exponent grows by 127 - 15 = 112, or by 224 to stay all ones for infinity and NaN.
// A subnormal is built as 2^-14 too much, which is then subtracted.
INLINE word from_float16(uint32_t bits) {
    uint32_t exponent = bits & 0x7c000000;
    uint32_t magnitude = (bits & 0x7fff0000) >> 3;
    word wide = {.bits = magnitude + ((exponent == 0x7c000000 ? 224 : exponent ? 112 : 113) << 23)};
    wide.number -= exponent ? 0 : 0x1p-14f;
    return (word){.bits = wide.bits | (bits & 0x80000000)};
}

// Rounds to the nearest float16, with ties to even, and returns its bits. Older compilers have no
// _Float16, so the CPU's float32 addition does the rounding: adding a power of two that is 2^13
// times as large as the number leaves only 10 bits of its fraction.
INLINE uint16_t to_float16(float number) {
    uint32_t sign = (word){number}.bits >> 16 & 0x8000;
    float magnitude = fabsf(number);
    if (number != number) return 0x7e00;
    if (magnitude >= 65520) return sign | 0x7c00; // which rounds to infinity
    uint32_t exponent = (word){MAX(magnitude, 0x1p-14f)}.bits >> 23; // subnormals have 2^-14's
    word power = {.bits = (exponent + 13) << 23};
    uint32_t significand = (word){power.number + magnitude}.bits - power.bits; // with its leading 1
    return sign | (((exponent - 113) << 10) + significand);
}

#include "threads.c"
#include "linear.c"
#include "hadamard.c"
#include "int8.c"
#include "cache.c"
#include "attention.c"

// The last two kernels replace some twenty small torch operations in each of Llama's layers.

typedef struct {
    float *outputs;
    const float *inputs, *weight;
    int64_t width;
    float epsilon;
} Normalization;

static void normalize_row(const void *arguments, int64_t row, int64_t thread) {
    const Normalization call = *(const Normalization *)arguments;
    const float *x = call.inputs + row * call.width;
    float *outputs = call.outputs + row * call.width;
    float squares = 0;
    _Pragma("omp simd reduction(+ : squares)")
    EACH(k, call.width) squares += x[k] * x[k];
    float scale = 1 / sqrtf(squares / call.width + call.epsilon);
    SIMD EACH(k, call.width) outputs[k] = call.weight[k] * (x[k] * scale);
}

// Computes the RMSNorm of each row of inputs[rows][width].
void normalize(int64_t threads, float *outputs, const float *inputs, const float *weight,
               int64_t rows, int64_t width, float epsilon) {
    Normalization call = {outputs, inputs, weight, width, epsilon};
    parallel_for(threads, rows, normalize_row, &call);
}

typedef struct {
    head *x, *cosines, *sines;
    int64_t heads;
} Rotation;

// Rotates all heads of one token. As in transformers, number d is paired with number d + HEAD / 2.
static void rotate_token(const void *arguments, int64_t token, int64_t thread) {
    const Rotation call = *(const Rotation *)arguments;
    const float *cosines = call.cosines[token];
    const float *sines = call.sines[token];
    EACH(h, call.heads) SIMD EACH(d, HEAD / 2) {
        float *pair = call.x[token * call.heads + h] + d;
        float first = pair[0];
        float second = pair[HEAD / 2];
        pair[0] = first * cosines[d] - second * sines[d];
        pair[HEAD / 2] = second * cosines[d] + first * sines[d];
    }
}

// Applies the rotary position embedding to x[tokens][heads][HEAD], in place.
// The angles are [tokens][HEAD].
void rotate(int64_t threads, head *x, head *cosines, head *sines, int64_t tokens, int64_t heads) {
    Rotation call = {x, cosines, sines, heads};
    parallel_for(threads, tokens, rotate_token, &call);
}
