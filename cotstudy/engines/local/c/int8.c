// Linear layers in 8 bits. A row's numbers go in groups of 128, each with a scale of its own, and a
// group is 16 octets. An input's octet has a further, integer scale, so an outlier coarsens only
// seven other numbers. That scale also keeps any four products within 16 bits, which lets the CPU
// add them before it widens them.

enum { OCTETS = 16, GROUP = 8 * OCTETS, ROWS = 4, OFFSET = 128 }; // weights are stored unsigned
typedef float spread[8][OCTETS];
typedef struct { float scales[PANEL]; uint8_t quads[OCTETS][2][PANEL][4]; } Block;
typedef struct { uint32_t quads[2][OCTETS], scales[OCTETS], start; float unit; } Inputs;
typedef int32_t longs __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));

// Each multiplies, and adds neighbours: unsigned by signed bytes, and 16-bit integers.
#if defined(__AVX512BW__)
#define DOT8(w, x) (shorts) _mm512_maddubs_epi16((__m512i)(w), (__m512i)(x))
#define DOT16(a, b) (integers) _mm512_madd_epi16((__m512i)(a), (__m512i)(b))
#elif defined(__AVX2__) && !defined(__AVX512F__)
#define DOT8(w, x) (shorts) _mm256_maddubs_epi16((__m256i)(w), (__m256i)(x))
#define DOT16(a, b) (integers) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
#else
#define DOT8(w, x) (((shorts)(w) & 255) * ((shorts)(x) << 8 >> 8) + \
                    (shorts)((unsigned_shorts)(w) >> 8) * ((shorts)(x) >> 8))
#define DOT16(a, b) (integers)((((longs)(a) >> 16) + ((longs)(a) << 16 >> 16)) * ((longs)(b) >> 16))
#endif

INLINE int32_t nearest(float x) { return (word){x + 0x1.8p23f}.bits - (word){0x1.8p23f}.bits; }

// An octet's numbers are taken from far apart, so that vectors can run across the octets.
INLINE void spread_out(spread numbers, const word *from, int64_t at, int64_t count, int type) {
    int64_t octets = CEIL(count, 8);
    if (count == GROUP) {
        EACH(k, GROUP) ((float *)numbers)[k] = weight_at(from, at + k, type);
        return;
    }
    memset(numbers, 0, sizeof(spread));
    EACH(i, 8) EACH(j, MIN(octets, count - i * octets)) numbers[i][j] = weight_at(from, at + i * octets + j, type);
}

// The greatest magnitude, never quite 0. It is NaN if any number is NaN or infinite.
INLINE float reach(const float *numbers, int count) {
    float top = 1e-30f, any_nan = 0;
    _Pragma("omp simd reduction(max : top) reduction(+ : any_nan)") EACH(k, count)
        top = MAX(fabsf(numbers[k]), top), any_nan += 0 * numbers[k];
    return top + any_nan;
}

// blocks[height / PANEL][width / GROUP] from weights[height][width]. Of fewer rows, the last repeats.
void quantize(int64_t threads, Block *blocks, const word *weights, int64_t height, int64_t width,
              int64_t type) {
#pragma omp parallel for num_threads(threads)
    EACH(p, CEIL(height, PANEL)) EACH(r, PANEL) EACH(g, CEIL(width, GROUP)) {
        Block *block = blocks + p * CEIL(width, GROUP) + g;
        int64_t at = MIN(p * PANEL + r, height - 1) * width + g * GROUP;
        spread w;
        spread_out(w, weights, at, MIN(GROUP, width - g * GROUP), type);
        block->scales[r] = reach(*w, GROUP) / 127;
        uint32_t quads[2][OCTETS] = {0};
        EACH(i, 8) SIMD EACH(j, OCTETS)
            quads[i / 4][j] |= (uint32_t)(nearest(w[i][j] / block->scales[r]) + OFFSET) << i % 4 * 8;
        EACH(j, OCTETS) EACH(half, 2) memcpy(block->quads[j][half][r], &quads[half][j], 4);
    }
}

INLINE void round_inputs(Inputs *restrict rounded, spread x) {
    // Numbers 0, 1, 4 and 5 of an octet meet in one 16-bit sum, and the others in another. Those of
    // one sign must not add up to over 128, which 126 leaves room for in rounding.
    float needed[OCTETS];
    SIMD EACH(j, OCTETS) {
        float sizes[2] = {0}, sums[2] = {0};
        UNROLLED EACH(i, 8) sizes[i / 2 % 2] += fabsf(x[i][j]), sums[i / 2 % 2] += x[i][j];
        float first = sizes[0] + fabsf(sums[0]), second = sizes[1] + fabsf(sums[1]);
        needed[j] = (MAX(first, second) + 0 * first) * (0.5f / 126);
    }
    float unit = reach(needed, OCTETS) / 2000; // with larger scales, 32 bits could overflow
    uint32_t total = 0;
    _Pragma("omp simd reduction(+ : total)") EACH(j, OCTETS) {
        int32_t scale = nearest(needed[j] / unit + 0.501f), number[8];
        uint32_t quads[2] = {0};
        UNROLLED EACH(i, 8) {
            number[i] = nearest(x[i][j] * (1 / (unit * scale)));
            quads[i / 4] |= (uint32_t)(number[i] & 255) << i % 4 * 8, total += number[i] * scale;
        }
        rounded->quads[0][j] = quads[0], rounded->quads[1][j] = quads[1];
        rounded->scales[j] = scale * 0x10001;
    }
    rounded->start = -OFFSET * total, rounded->unit = unit;
}

INLINE void multiply_integers(int rows, line *sums, const Inputs *inputs, const Block *block,
                              int64_t octets) {
    integers s[ROWS][WIDE], all = {0}; // adding to `all` fills a vector
    UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE) s[r][v] = all + inputs[r].start;
    EACH(j, octets) UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE) {
        const integers (*w)[WIDE] = (const void *)block->quads[j];
        shorts fours = DOT8(w[0][v], all + inputs[r].quads[0][j]) + DOT8(w[1][v], all + inputs[r].quads[1][j]);
        s[r][v] += DOT16(fours, all + inputs[r].scales[j]);
#ifdef __AVX2__
        __asm__("" : "+v"(s[r][v])); // or GCC copies each sum to and fro, and runs out of registers
#endif
    }
    UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE) ((vector *)sums[r])[v] +=
        __builtin_convertvector((longs)s[r][v], vector) * ((vector *)block->scales)[v] * inputs[r].unit;
}

// As `linear`, for blocks that `quantize` made.
void linear_int8(int64_t threads, float *outputs, const word *inputs, int64_t tokens,
                 int64_t activation, const Block *blocks, const float *bias, int64_t height,
                 int64_t width) {
    for (; tokens > TOKENS; tokens -= TOKENS, inputs += TOKENS * width, outputs += TOKENS * height)
        linear_int8(threads, outputs, inputs, TOKENS, activation, blocks, bias, height, width);
    int64_t groups = CEIL(width, GROUP), share = CEIL(sizeof(Block), CEIL(tokens, ROWS));
    Inputs (*rounded)[tokens] = malloc(groups * sizeof *rounded);
#pragma omp parallel num_threads(threads)
    {
        _Alignas(64) line sums[TOKENS];
        _Alignas(64) spread x;
#pragma omp for collapse(2)
        EACH(t, tokens) EACH(g, groups) {
            spread_out(x, inputs, t * width + g * GROUP, MIN(GROUP, width - g * GROUP), FLOAT32);
            round_inputs(&rounded[g][t], x);
        }
#pragma omp for schedule(guided)
        EACH(p, CEIL(height, PANEL)) {
            memset(sums, 0, tokens * sizeof(line));
            EACH(g, groups) {
                const Block *block = blocks + p * groups + g;
                const char *ahead = (const char *)(block + 2);
                int64_t octets = CEIL(MIN(GROUP, width - g * GROUP), 8);
                for (int64_t t = 0; t < tokens; t += ROWS, ahead += share) {
                    for (int64_t at = 0; at < share; at += 64) __builtin_prefetch(ahead + at, 0, 2);
#define TOKENS_OF(n) if (MIN(ROWS, tokens - t) == n) multiply_integers(n, sums + t, rounded[g] + t, block, octets);
                    TOKENS_OF(4) TOKENS_OF(3) TOKENS_OF(2) TOKENS_OF(1)
                }
            }
            int64_t first = p * PANEL, count = MIN(PANEL, height - first);
            write_panel(outputs + first, height, sums, bias + first, tokens, count, activation);
        }
    }
    free(rounded);
}
