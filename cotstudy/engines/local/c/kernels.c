// What the kernels share. kernels.py compiles this for the machine that runs it, with HEAD defined
// as the model's head size, and HALF_CACHE as whether keys and values are float16. The order of a
// sum never depends on the other tokens of the step.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

// LANES floats fill a vector, and WIDE x 6 or 2 x TALL vectors of sums fill the registers.
#if defined(__AVX512F__)
#pragma GCC target("prefer-vector-width=512")
enum { LANES = 16, WIDE = 4, TALL = 12 };
#elif defined(__AVX__)
enum { LANES = 8, WIDE = 2, TALL = 6 };
#else
enum { LANES = 4, WIDE = 2, TALL = 6 };
#endif
const int lanes = LANES;

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t integers __attribute__((vector_size(4 * LANES), aligned(4)));
typedef union { float number; uint32_t bits; } word; // a float32, or a pair of 16-bit numbers

#define INLINE static inline __attribute__((always_inline))
#define EACH(i, count) for (int64_t i = 0; i < (count); i++)
#define UNROLLED _Pragma("GCC unroll 16")
#define SIMD _Pragma("omp simd")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL(a, b) (((a) + (b) - 1) / (b))

#ifdef __AVX512BF16__
#define ADD_PAIRS(sum, a, b) _mm512_dpbf16_ps(sum, (__m512bh)(b), (__m512bh)_mm512_set1_ps(a))
const int multiplies_bfloat16 = 1;
#else
#define ADD_PAIRS(sum, a, b) (sum)
const int multiplies_bfloat16 = 0;
#endif

enum { FLOAT32, BFLOAT16, FLOAT16, BFLOAT16_PRODUCTS }; // the last has bfloat16 inputs too

// sums[r][v] += a[r * row_step + k * k_step] * b[k][v], over k. Rows of `b` and `sums` are `width`
// vectors apart. A word of bfloat16 holds two numbers. Meanwhile it prefetches from `ahead`.
INLINE void multiply(int rows, int vectors, int width, int type, const float *a, int64_t row_step,
                     int64_t k_step, int64_t depth, const vector *b, vector *sums,
                     const char *ahead, int64_t pace) {
    vector s[TALL][WIDE];
    UNROLLED EACH(r, rows) UNROLLED EACH(v, vectors) s[r][v] = (vector){0};
    EACH(k, depth) {
        __builtin_prefetch(ahead + k * pace, 0, 2);
        if (width == 4) { // a linear layer's steps are long enough for more, and for its next rows
            __builtin_prefetch(ahead + k * pace + pace / 2, 0, 2);
            __builtin_prefetch(a + 6 * row_step + (type == BFLOAT16 ? 12 : 6) * k);
        }
        int halves = type == BFLOAT16 ? 2 : 1;
        UNROLLED EACH(h, halves) UNROLLED EACH(r, rows) UNROLLED EACH(v, vectors) {
            float x = a[r * row_step + (halves * k + h) * k_step];
            vector w = b[k * width + v];
            if (type == BFLOAT16) w = (vector)(h ? (integers)w & 0xffff0000 : (integers)w << 16);
            if (type == BFLOAT16_PRODUCTS) s[r][v] = ADD_PAIRS(s[r][v], x, w);
            else s[r][v] += x * w;
        }
    }
    UNROLLED EACH(r, rows) UNROLLED EACH(v, vectors) sums[r * width + v] += s[r][v];
}

// e^x for x <= 0, to float32's precision, in a form that compilers vectorise. NaN stays NaN.
INLINE float exponential(float x) {
    x = MAX(-60.0f, x); // smaller weights would give subnormal products, which are slow
    word power = {x * 1.44269504f + 0x1.8p23f};
    float n = power.number - 0x1.8p23f, r = x - n * 0.693359375f + n * 2.12194440e-4f, series = 1 / 5040.f;
    const float terms[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
    UNROLLED EACH(i, 7) series = series * r + terms[i];
    power.bits = (power.bits + 127) << 23; // 2^n
    return power.number * series;
}

// to[k][r] = from[r][k] for a square of words, by interleaving its halves again and again.
INLINE void transpose(void *to, int64_t to_step, const void *from, int64_t from_step) {
    float square[2][LANES * LANES];
    int side = 0;
    UNROLLED EACH(r, LANES) ((vector *)square[0])[r] = *(vector *)((char *)from + r * from_step);
    UNROLLED for (int done = 1; done < LANES; done *= 2, side ^= 1) EACH(i, LANES * LANES / 2) {
        square[!side][2 * i] = square[side][i];
        square[!side][2 * i + 1] = square[side][LANES * LANES / 2 + i];
    }
    UNROLLED EACH(k, LANES) *(vector *)((char *)to + k * to_step) = ((vector *)square[side])[k];
}

INLINE word from_float16(uint32_t bits) { // in the upper half. Compilers do not vectorise _Float16
    uint32_t exponent = bits & 0x7c000000, moved = (bits & 0x7fff0000) >> 3;
    word wide = {.bits = moved + ((exponent == 0x7c000000 ? 224 : exponent ? 112 : 113) << 23)};
    wide.number -= exponent ? 0 : 0x1p-14f;
    return (word){.bits = wide.bits | (bits & 0x80000000)};
}

#include "linear.c"
#include "int8.c"
#include "attention.c"

// What Llama's layers otherwise do in some twenty small operations each.

void normalize(int64_t threads, float *outputs, const float *inputs, const float *weight,
               int64_t rows, int64_t width, float epsilon) {
#pragma omp parallel for num_threads(threads)
    EACH(t, rows) {
        const float *x = inputs + t * width;
        float squares = 0;
        _Pragma("omp simd reduction(+ : squares)") EACH(k, width) squares += x[k] * x[k];
        float scale = 1 / sqrtf(squares / width + epsilon);
        SIMD EACH(k, width) outputs[t * width + k] = weight[k] * (x[k] * scale);
    }
}

// Rotary position embedding of x[tokens][heads], in place.
void rotate(int64_t threads, head *x, head *cosines, head *sines, int64_t tokens, int64_t heads) {
#pragma omp parallel for num_threads(threads)
    EACH(t, tokens) EACH(h, heads) SIMD EACH(d, HEAD / 2) {
        float *pair = x[t * heads + h] + d, first = pair[0], second = pair[HEAD / 2];
        pair[0] = first * cosines[t][d] - second * sines[t][d];
        pair[HEAD / 2] = second * cosines[t][d] + first * sines[t][d];
    }
}
