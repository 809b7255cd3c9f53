// Matrix products and attention. kernels.py compiles this for the machine that runs it, with HEAD
// defined as the model's head size. Every sum is in float32, and in an order that does not depend
// on the other tokens of the step.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// LANES floats fill a vector, and WIDE x 6 or 2 x TALL vectors of sums fill the registers.
#if defined(__AVX512F__)
#pragma GCC target("prefer-vector-width=512")
enum { LANES = 16, WIDE = 4, TALL = 12 };
#elif defined(__AVX__)
enum { LANES = 8, WIDE = 2, TALL = 6 };
#else
enum { LANES = 4, WIDE = 2, TALL = 6 };
#endif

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
#include <immintrin.h>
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

// ---- Linear layers. Packed weights are [height / PANEL][words in a row][PANEL], so that a product
// reads them once from start to end, and any number of tokens costs no more than its share.

enum { PANEL = WIDE * LANES, DEPTH = 256, TOKENS = 256 };
enum { PACKED, BY_ROW, BY_COLUMN }; // a file has the last two, and GPT-2's float32 is by column
enum { NONE, GELU, SILU };
typedef word line[PANEL];

// Packs `depth` words of the first PANEL rows. Of fewer rows, the last is repeated.
static void pack_block(line *block, const word *rows, int64_t count, int64_t words, int64_t depth) {
    int64_t whole = count >= PANEL ? depth / LANES * LANES : 0;
    for (int r = 0; r < PANEL; r += LANES) for (int64_t k = 0; k < whole; k += LANES)
        transpose(block[k] + r, sizeof(line), rows + r * words + k, 4 * words);
    for (int64_t k = whole; k < depth; k++) EACH(r, PANEL) block[k][r] = rows[MIN(r, count - 1) * words + k];
}

void pack(int64_t threads, line *packed, const word *weights, int64_t height, int64_t words) {
#pragma omp parallel for num_threads(threads)
    EACH(p, CEIL(height, PANEL))
        pack_block(packed + p * words, weights + p * PANEL * words, height - p * PANEL, words, words);
}

INLINE word from_float16(uint32_t bits) { // in the upper half. Compilers do not vectorise _Float16
    uint32_t exponent = bits & 0x7c000000, moved = (bits & 0x7fff0000) >> 3;
    word wide = {.bits = moved + ((exponent == 0x7c000000 ? 224 : exponent ? 112 : 113) << 23)};
    wide.number -= exponent ? 0 : 0x1p-14f;
    return (word){.bits = wide.bits | (bits & 0x80000000)};
}

INLINE void widen(line *restrict wide, line *pairs, int64_t depth, int type) {
    EACH(k, depth) EACH(half, 2) SIMD EACH(r, PANEL) {
        uint32_t bits = half ? pairs[k][r].bits & 0xffff0000 : pairs[k][r].bits << 16;
        wide[2 * k + half][r].bits = type == FLOAT16 ? from_float16(bits).bits : bits;
    }
}

static void multiply_block(line *sums, const float *inputs, int64_t tokens, line *block,
                           int64_t depth, int type, const char *ahead, int64_t bytes) {
    int64_t groups = CEIL(tokens, 6), share = CEIL(bytes, groups), pace = CEIL(share, depth);
    EACH(g, groups) { // of nearly equal size: one token alone would leave the multipliers idle
        int64_t t = g * tokens / groups, rows = (g + 1) * tokens / groups - t;
#define CASE(n, p) if (rows == n && type == p) multiply(n, WIDE, WIDE, p, inputs + t * DEPTH, \
        DEPTH, 1, depth, (vector *)block, (vector *)sums[t], ahead + g * share, pace);
#define CASES(p) CASE(6, p) CASE(5, p) CASE(4, p) CASE(3, p) CASE(2, p) CASE(1, p)
        CASES(FLOAT32) CASES(BFLOAT16) CASES(BFLOAT16_PRODUCTS)
    }
}

INLINE float activate(float x, int kind) { // GPT-2's GELU is a sigmoid too
    float u = kind == GELU ? 1.59576912f * (x + 0.044715f * x * x * x) : x, e = exponential(-fabsf(u));
    return x * (u >= 0 ? 1 : e) / (1 + e);
}

INLINE uint16_t to_bfloat16(word x) { // to the nearest, ties to even
    return x.number != x.number ? 0x7fc0 : (x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16;
}

// outputs[tokens][height] = inputs[tokens][width] x weights[height][width]^T + bias[height]
void linear(int64_t threads, float *outputs, const word *inputs, int64_t tokens, int64_t activation,
            const word *weights, const float *bias, int64_t height, int64_t width, int64_t type,
            int64_t layout) {
    for (; tokens > TOKENS; tokens -= TOKENS, inputs += TOKENS * width, outputs += TOKENS * height)
        linear(threads, outputs, inputs, TOKENS, activation, weights, bias, height, width, type, layout);
    int pairs = type == BFLOAT16_PRODUCTS, widens = type == BFLOAT16 || type == FLOAT16;
    // Widening anew for each group of tokens is free only for bfloat16, and with AVX-512's registers.
    int widens_first = type == FLOAT16 || (type == BFLOAT16 && LANES < 16 && tokens > 6);
    int64_t words = width >> (type != FLOAT32), step = DEPTH >> widens, span = DEPTH << pairs;
    float (*blocks)[tokens][DEPTH] = aligned_alloc(64, CEIL(width, span) * sizeof *blocks);
#pragma omp parallel num_threads(threads)
    {
        _Alignas(64) line sums[TOKENS], packed[DEPTH], wide[DEPTH];
#pragma omp for
        EACH(t, tokens) EACH(i, CEIL(width, span)) {
            const word *from = inputs + t * width + i * span;
            int64_t count = MIN(span, width - i * span);
            if (pairs) SIMD EACH(k, count) ((uint16_t *)blocks[i][t])[k] = to_bfloat16(from[k]);
            else memcpy(blocks[i][t], from, 4 * count);
        }
#pragma omp for schedule(guided)
        for (int64_t first = 0; first < height; first += PANEL) {
            const word *panel = weights + first * words;
            int64_t count = MIN(PANEL, height - first);
            memset(sums, 0, tokens * sizeof(line));
            for (int64_t k = 0; k < words; k += step) {
                int64_t depth = MIN(step, words - k);
                line *block = (line *)panel + k, *ahead = block + (layout == PACKED ? depth : words);
                if (layout != PACKED) block = packed;
                if (layout == BY_ROW) pack_block(packed, panel + k, count, words, depth);
                if (layout == BY_COLUMN) EACH(i, depth) {
                    const word *column = weights + (k + i) * height + first;
                    EACH(r, PANEL / 16) __builtin_prefetch(column + 8 * height + 16 * r);
                    SIMD EACH(r, PANEL) packed[i][r].bits = r < count ? column[r].bits : 0;
                }
                if (widens_first && type == FLOAT16) widen(wide, block, depth, FLOAT16);
                if (widens_first && type == BFLOAT16) widen(wide, block, depth, BFLOAT16);
                multiply_block(sums, *blocks[k / step], tokens, widens_first ? wide : block,
                               depth << widens_first, widens_first ? FLOAT32 : type, (char *)ahead,
                               depth * sizeof(line));
            }
            EACH(t, tokens) {
                float *row = outputs + t * height + first;
                SIMD EACH(r, count) row[r] = sums[t][r].number + bias[first + r];
                if (activation) SIMD EACH(r, count) row[r] = activate(row[r], activation);
            }
        }
    }
    free(blocks);
}

INLINE float weight_at(const word *weights, int64_t at, int type) {
    if (type == FLOAT32) return weights[at].number;
    word half = {.bits = (uint32_t)((const uint16_t *)weights)[at] << 16};
    return (type == FLOAT16 ? from_float16(half.bits) : half).number;
}

// Computes again, in float32, the logits within a margin of their token's highest.
void refine(int64_t threads, float *logits, const float *inputs, const word *weights,
            const float *bias, const float *margins, int64_t tokens, int64_t height, int64_t width,
            int64_t type) {
#pragma omp parallel for num_threads(threads)
    EACH(t, tokens) {
        float *row = logits + t * height, top = -INFINITY;
        _Pragma("omp simd reduction(max : top)") EACH(r, height) top = MAX(row[r], top);
        float least = top - margins[t];
        EACH(r, height) if (row[r] >= least) {
            float sum = 0;
            _Pragma("omp simd reduction(+ : sum)") EACH(k, width)
                sum += inputs[t * width + k] * weight_at(weights, r * width + k, type);
            row[r] = sum + bias[r];
        }
    }
}

// ---- Attention. Over the shared prefix, vectors run across a tile of queries.

enum { TILE = 2 * LANES, SPAN = TALL * 2 / 3 }; // SPAN divides the usual head sizes
typedef float tile[TILE], head[HEAD];
typedef struct { tile top, total, sums[HEAD + TALL]; } Softmax; // of e^(score - top) [* value]

// This reads up to TALL slots past the prefix, and ignores them.
INLINE void attend_prefix(int vectors, Softmax *softmax, head *queries, head *keys, head *values,
                          int64_t prefix, tile *restrict scores) {
    _Alignas(64) tile columns[HEAD], top, total = {0};
    EACH(t, TILE) top[t] = -INFINITY;
    EACH(t, vectors * LANES) EACH(d, HEAD) columns[d][t] = queries[t][d];
    for (int64_t p = 0; p < prefix; p += TALL) {
        memset(scores + p, 0, TALL * sizeof(tile));
        multiply(TALL, vectors, 2, FLOAT32, keys[p], HEAD, 1, HEAD, (vector *)columns,
                 (vector *)scores[p], (char *)keys[p + 2 * TALL], 4 * TALL);
        EACH(i, MIN(TALL, prefix - p)) SIMD EACH(t, vectors * LANES) top[t] = MAX(scores[p + i][t], top[t]);
    }
    memset(softmax->sums, 0, sizeof softmax->sums);
    for (int64_t p = 0; p < prefix; p += 64) {
        int64_t depth = MIN(64, prefix - p);
        EACH(i, depth) SIMD EACH(t, vectors * LANES)
            total[t] += scores[p + i][t] = exponential(scores[p + i][t] - top[t]);
        for (int d = 0; d < HEAD; d += SPAN)
            multiply(SPAN, vectors, 2, FLOAT32, values[p] + d, 1, HEAD, depth, (vector *)scores[p],
                     (vector *)softmax->sums[d], (char *)(values[p + 64] + 64 * d), 4 * SPAN);
    }
    memcpy(softmax->top, top, sizeof top), memcpy(softmax->total, total, sizeof total);
}

// Query t against its own sequence's slots, merged with its softmax over the prefix.
static void attend_own(float *output, const Softmax *softmax, int t, const float *query, head *keys,
                       head *values, const int64_t *slots, int64_t count, float *restrict scores) {
    for (int64_t first = 0; first < count; first += LANES) {
        vector parts[LANES], sum = {0};
        EACH(j, LANES) {
            int64_t slot = slots[MIN(first + j, count - 1)];
            for (int d = 0; d < HEAD; d += 16) { // slots are scattered, so the CPU cannot foresee them
                __builtin_prefetch(keys[slots[MIN(first + j + 8, count - 1)]] + d);
                __builtin_prefetch(values[slot] + d, 0, 2);
            }
            vector part = {0};
            UNROLLED EACH(v, HEAD / LANES) part += ((vector *)query)[v] * ((vector *)keys[slot])[v];
            for (int d = HEAD / LANES * LANES; d < HEAD; d++) part[0] += query[d] * keys[slot][d];
            parts[j] = part;
        }
        transpose(parts, sizeof(vector), parts, sizeof(vector));
        UNROLLED EACH(j, LANES) sum += parts[j];
        *(vector *)(scores + first) = sum;
    }
    float top = softmax->top[t], total = 0;
    int64_t padded = CEIL(count, LANES) * LANES; // the padding repeats the last score
    _Pragma("omp simd reduction(max : top)") EACH(j, padded) top = MAX(scores[j], top);
    SIMD EACH(j, padded) scores[j] = exponential(scores[j] - top);
    vector sums[CEIL(HEAD, LANES)] = {0};
    EACH(j, count) {
        total += scores[j];
        UNROLLED EACH(v, CEIL(HEAD, LANES)) sums[v] += scores[j] * ((vector *)values[slots[j]])[v];
    }
    float from_prefix = exponential(softmax->top[t] - top);
    total += from_prefix * softmax->total[t];
    EACH(d, HEAD) output[d] = (((float *)sums)[d] + from_prefix * softmax->sums[d][t]) / total;
}

// Queries and outputs are [tokens][key heads][group], keys and values [key heads][capacity].
// Token i sees the first `prefix` slots, and slots[starts[i]] up to slots[starts[i + 1] - 1].
void attend(int64_t threads, head *outputs, head *queries, head *keys, head *values,
            const int64_t *starts, const int64_t *slots, int64_t tokens, int64_t key_heads,
            int64_t group, int64_t capacity, int64_t prefix, float scale) {
#pragma omp parallel num_threads(threads)
    {
        tile *scores = aligned_alloc(sizeof(tile), (prefix + TALL + capacity / TILE) * sizeof(tile));
        _Alignas(64) Softmax softmax;
#pragma omp for collapse(2) schedule(guided)
        EACH(h, key_heads) for (int64_t first = 0; first < tokens * group; first += TILE) {
            head *k = keys + h * capacity, *v = values + h * capacity, scaled[TILE] = {0};
            int64_t count = MIN(TILE, tokens * group - first), at[TILE];
            EACH(t, count) {
                at[t] = ((first + t) / group * key_heads + h) * group + (first + t) % group;
                EACH(d, HEAD) scaled[t][d] = scale * queries[at[t]][d];
            }
            if (count > LANES) attend_prefix(2, &softmax, scaled, k, v, prefix, scores);
            else attend_prefix(1, &softmax, scaled, k, v, prefix, scores);
            EACH(t, count) {
                const int64_t *start = starts + (first + t) / group;
                attend_own(outputs[at[t]], &softmax, t, scaled[t], k, v, slots + *start,
                           start[1] - *start, *scores);
            }
        }
        free(scores);
    }
}

// ---- What Llama's layers otherwise do in some twenty small operations each.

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
