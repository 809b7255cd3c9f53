// Linear layers. Packed weights are [height / PANEL][words in a row][PANEL], so that a product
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

INLINE void widen(line *restrict wide, line *pairs, int64_t depth, int type) {
    EACH(k, depth) EACH(half, 2) SIMD EACH(r, PANEL) {
        uint32_t bits = half ? pairs[k][r].bits & 0xffff0000 : pairs[k][r].bits << 16;
        wide[2 * k + half][r].bits = type == FLOAT16 ? from_float16(bits).bits : bits;
    }
}

static void multiply_block(line *sums, const float *inputs, int64_t tokens, line *block,
                           int64_t depth, int type, const char *ahead, int64_t bytes) {
    int most = type == BFLOAT16 && LANES < 16 ? 4 : 6; // widening needs registers too
    int64_t groups = CEIL(tokens, most), share = CEIL(bytes, groups), pace = CEIL(share, depth);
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

static void write_panel(float *outputs, int64_t height, line *sums, const float *bias,
                        int64_t tokens, int64_t count, int activation) {
    EACH(t, tokens) {
        float *row = outputs + t * height;
        SIMD EACH(r, count) row[r] = sums[t][r].number + bias[r];
        if (activation) SIMD EACH(r, count) row[r] = activate(row[r], activation);
    }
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
    int widens_first = type == FLOAT16 || (type == BFLOAT16 && LANES < 16 && tokens > 12);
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
            write_panel(outputs + first, height, sums, bias + first, tokens, count, activation);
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
