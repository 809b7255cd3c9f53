// Linear layers in 8 bits, for both the weights and the inputs.
//
// A row's numbers go in groups of 128, each with a float32 scale. A group is 16 octets of eight
// numbers. An octet's numbers are 16 apart in the row, so that vectors can run across the octets:
//
//                octet 0   octet 1   ...   octet 15
//             /     0         1               15
//     quad 0 |     16        17               31
//            |     32        33               47
//             \    48        49               63
//             /    64        65               79
//     quad 1 |     ..        ..               ..
//             \   112       113              127
//
// A quad is half an octet: four bytes, which fill one 32-bit lane. A weight and an input stand for
//
//     weight = (byte - OFFSET) * its group's scale
//     input  = signed byte * its octet's integer scale * its group's unit
//
// The octet's scale lets an outlier coarsen only seven other inputs. It also keeps any four
// products within 16 bits, which lets the CPU add them before it widens them.

enum { OCTETS = 16, GROUP = 8 * OCTETS };
#ifdef __ARM_FEATURE_DOTPROD
enum { OFFSET = 0 }; // Arm multiplies signed bytes by signed bytes.
#else
enum { OFFSET = 128 }; // x86 multiplies unsigned bytes by signed bytes.
#endif
enum { ROWS = 4 };               // tokens that are multiplied together
typedef float spread[8][OCTETS]; // a group in float32, as in the diagram

// One group of each of a panel's rows. The same quad of all rows lies together, like a line of
// linear.c. A matrix is Block[height / PANEL][width / GROUP].
typedef struct {
    float scales[PANEL];
    uint8_t quads[OCTETS][2][PANEL][4];
} Block;

// One group of one token's inputs.
typedef struct {
    uint32_t quads[2][OCTETS];
    uint32_t scales[OCTETS];    // each octet's integer scale, in both 16-bit halves
    uint32_t offset_correction; // a sum starts from this, which cancels the weights' OFFSET
    float unit;
} Inputs;

typedef int32_t longs __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));

// Both multiply two vectors, and add each two neighbouring products. DOT8 takes unsigned and signed
// bytes to 16 bits, and DOT16 takes 16 bits to 32. Its portable form needs equal halves in `b`.
#if defined(__AVX512BW__)
#define DOT8(w, x) (shorts) _mm512_maddubs_epi16((__m512i)(w), (__m512i)(x))
#define DOT16(a, b) (integers) _mm512_madd_epi16((__m512i)(a), (__m512i)(b))
#elif defined(__AVX2__) && !defined(__AVX512F__)
#define DOT8(w, x) (shorts) _mm256_maddubs_epi16((__m256i)(w), (__m256i)(x))
#define DOT16(a, b) (integers) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
#else
#define DOT8(w, x) (((shorts)(w) & 255) * ((shorts)(x) << 8 >> 8) + \
                    (shorts)((unsigned_shorts)(w) >> 8) * ((shorts)(x) >> 8))
#define DOT16(a, b) \
    (integers)((((longs)(a) >> 16) + ((longs)(a) << 16 >> 16)) * ((longs)(b) >> 16))
#endif

// Returns `sums` plus one octet's products, times the octet's scale. Each lane is a row of weights,
// whose quads are w0 and w1. The inputs' quads, x0 and x1, and the scale are the same in all lanes.
// Every branch gives the same integers, so that a text does not depend on the instructions.
INLINE integers add_octet(integers sums, integers w0, integers w1, integers x0, integers x1,
                          integers scale) {
#if defined(__ARM_FEATURE_DOTPROD)
    int32x4_t products = vdotq_s32(vdupq_n_s32(0), (int8x16_t)w0, (int8x16_t)x0);
    products = vdotq_s32(products, (int8x16_t)w1, (int8x16_t)x1);
    return sums + (integers)products * (scale >> 16);
#else
    shorts sums_of_four = DOT8(w0, x0) + DOT8(w1, x1);
    return sums + DOT16(sums_of_four, scale);
#endif
}

// Rounds to the nearest integer. Adding 1.5 * 2^23 leaves that in a float32's lowest bits.
INLINE int32_t nearest(float x) { return (word){x + 0x1.8p23f}.bits - (word){0x1.8p23f}.bits; }

// Reads a group of `count` numbers, from index `start` on, as float32.
// A row's short last group is spread over fewer octets, and padded with zeros.
INLINE void spread_out(spread numbers, const word *from, int64_t start, int64_t count, int type) {
    int64_t octets = CEIL(count, 8);
    if (count == GROUP) {
        EACH(k, GROUP) ((float *)numbers)[k] = weight_at(from, start + k, type);
        return;
    }
    memset(numbers, 0, sizeof(spread));
    EACH(i, 8)
        EACH(j, MIN(octets, count - i * octets))
            numbers[i][j] = weight_at(from, start + i * octets + j, type);
}

// Returns the greatest magnitude, never quite 0. It is NaN if any number is NaN or infinite.
INLINE float greatest_magnitude(const float *numbers, int count) {
    float greatest = 1e-30f;
    float any_nan = 0;
    _Pragma("omp simd reduction(max : greatest) reduction(+ : any_nan)")
    EACH(k, count) {
        greatest = MAX(fabsf(numbers[k]), greatest);
        any_nan += 0 * numbers[k];
    }
    return greatest + any_nan;
}

typedef struct {
    Block *blocks;
    const word *weights;
    int64_t height, width, type;
} Quantization;

// Rounds one panel of weights into its blocks. A short last panel repeats the last row.
static void quantize_panel(const void *arguments, int64_t panel, int64_t thread) {
    const Quantization call = *(const Quantization *)arguments;
    int64_t groups = CEIL(call.width, GROUP);
    EACH(r, PANEL) EACH(g, groups) {
        Block *block = call.blocks + panel * groups + g;
        int64_t start = MIN(panel * PANEL + r, call.height - 1) * call.width + g * GROUP;
        spread w;
        spread_out(w, call.weights, start, MIN(GROUP, call.width - g * GROUP), call.type);
        block->scales[r] = greatest_magnitude(*w, GROUP) / 127;
        // Number i of an octet becomes byte i % 4 of quad i / 4.
        uint32_t quads[2][OCTETS] = {0};
        EACH(i, 8) SIMD EACH(j, OCTETS) {
            uint32_t byte = (nearest(w[i][j] / block->scales[r]) + OFFSET) & 255;
            quads[i / 4][j] |= byte << i % 4 * 8;
        }
        EACH(j, OCTETS) EACH(half, 2) memcpy(block->quads[j][half][r], &quads[half][j], 4);
    }
}

// Rounds weights[height][width] into blocks.
void quantize(int64_t threads, Block *blocks, const word *weights, int64_t height, int64_t width,
              int64_t type) {
    Quantization call = {blocks, weights, height, width, type};
    parallel_for(threads, CEIL(height, PANEL), quantize_panel, &call);
}

// Rounds one group of a token's inputs to bytes, and chooses its scales.
INLINE void round_inputs(Inputs *restrict rounded, spread x) {
    // Numbers 0, 1, 4 and 5 of an octet meet in one 16-bit sum, and the others in another. Those of
    // one sign must not add up to over 128, which 126 leaves room for in rounding. The greater of
    // the positive and the negative total is (sum of magnitudes + magnitude of the sum) / 2.
    float least_step[OCTETS];
    SIMD EACH(j, OCTETS) {
        float magnitudes[2] = {0};
        float sums[2] = {0};
        UNROLLED EACH(i, 8) {
            magnitudes[i / 2 % 2] += fabsf(x[i][j]);
            sums[i / 2 % 2] += x[i][j];
        }
        float first = magnitudes[0] + fabsf(sums[0]);
        float second = magnitudes[1] + fabsf(sums[1]);
        least_step[j] = (MAX(first, second) + 0 * first) * (0.5f / 126); // 0 * first keeps a NaN
    }
    // With integer scales of over about 2000, a group's sum could overflow 32 bits.
    float unit = greatest_magnitude(least_step, OCTETS) / 2000;
    uint32_t total = 0;
    _Pragma("omp simd reduction(+ : total)")
    EACH(j, OCTETS) {
        int32_t scale = nearest(least_step[j] / unit + 0.501f); // rounded up, so at least 1
        int32_t number[8];
        uint32_t quads[2] = {0};
        UNROLLED EACH(i, 8) {
            number[i] = nearest(x[i][j] * (1 / (unit * scale)));
            quads[i / 4] |= (uint32_t)(number[i] & 255) << i % 4 * 8;
            total += number[i] * scale;
        }
        rounded->quads[0][j] = quads[0];
        rounded->quads[1][j] = quads[1];
        rounded->scales[j] = scale * 0x10001;
    }
    rounded->offset_correction = -OFFSET * total;
    rounded->unit = unit;
}

// Adds the product of `rows` tokens' inputs and one block to sums[rows][PANEL].
// It sums in integers, and applies the two float32 scales at the end.
INLINE void multiply_integers(int rows, line *sums, const Inputs *inputs, const Block *block,
                              int64_t octets) {
    integers partial[ROWS][WIDE];
    integers zeros = {0}; // adding a number to this broadcasts it over a vector
    UNROLLED EACH(r, rows)
        UNROLLED EACH(v, WIDE) partial[r][v] = zeros + inputs[r].offset_correction;
    EACH(j, octets) UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE) {
        const integers (*w)[WIDE] = (const void *)block->quads[j];
        partial[r][v] = add_octet(partial[r][v], w[0][v], w[1][v], zeros + inputs[r].quads[0][j],
                                  zeros + inputs[r].quads[1][j], zeros + inputs[r].scales[j]);
#if defined(__AVX2__) && !defined(__clang__)
        // Without this, GCC copies each sum to and fro, and runs out of registers.
        __asm__("" : "+v"(partial[r][v]));
#endif
    }
    UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE)
        ((vector *)sums[r])[v] += __builtin_convertvector((longs)partial[r][v], vector) *
                                  ((vector *)block->scales)[v] * inputs[r].unit;
}

// The arguments of `linear_int8`, for at most TOKENS tokens.
typedef struct {
    float *outputs;
    const word *inputs;
    const Block *blocks;
    const float *bias;
    int64_t tokens, activation, height, width;
    Inputs *rounded; // the inputs in 8 bits, as [group][token]
} LinearInt8;

// Rounds one group of one token's inputs. The items go through each token's groups in turn.
static void round_group(const void *arguments, int64_t item, int64_t thread) {
    const LinearInt8 call = *(const LinearInt8 *)arguments;
    int64_t token = item / CEIL(call.width, GROUP);
    int64_t group = item % CEIL(call.width, GROUP);
    int64_t count = MIN(GROUP, call.width - group * GROUP);
    _Alignas(64) spread x;
    spread_out(x, call.inputs, token * call.width + group * GROUP, count, FLOAT32);
    round_inputs(call.rounded + group * call.tokens + token, x);
}

// Computes all tokens' outputs for one panel of weights.
static void multiply_panel_int8(const void *arguments, int64_t panel, int64_t thread) {
    const LinearInt8 call = *(const LinearInt8 *)arguments;
    int64_t groups = CEIL(call.width, GROUP);
    // Each ROWS tokens prefetch their share of the block after the next.
    int64_t prefetch_bytes = CEIL(sizeof(Block), CEIL(call.tokens, ROWS));
    _Alignas(64) line sums[TOKENS];
    memset(sums, 0, call.tokens * sizeof(line));
    EACH(g, groups) {
        const Block *block = call.blocks + panel * groups + g;
        const Inputs *inputs = call.rounded + g * call.tokens;
        const char *prefetch_from = (const char *)(block + 2);
        int64_t octets = CEIL(MIN(GROUP, call.width - g * GROUP), 8);
        for (int64_t t = 0; t < call.tokens; t += ROWS, prefetch_from += prefetch_bytes) {
            for (int64_t offset = 0; offset < prefetch_bytes; offset += 64)
                __builtin_prefetch(prefetch_from + offset, 0, 2);
// Each case is a copy of `multiply_integers` that is compiled for one number of tokens.
#define TOKEN_CASE(COUNT)                    \
    if (MIN(ROWS, call.tokens - t) == COUNT) \
        multiply_integers(COUNT, sums + t, inputs + t, block, octets);
            TOKEN_CASE(4) TOKEN_CASE(3) TOKEN_CASE(2) TOKEN_CASE(1)
        }
    }
    int64_t first_row = panel * PANEL;
    int64_t row_count = MIN(PANEL, call.height - first_row);
    write_panel(call.outputs + first_row, call.height, sums, call.bias + first_row, call.tokens,
                row_count, call.activation);
}

// Computes what `linear` does, from the blocks that `quantize` made.
void linear_int8(int64_t threads, float *outputs, const word *inputs, int64_t tokens,
                 int64_t activation, const Block *blocks, const float *bias, int64_t height,
                 int64_t width) {
    int64_t groups = CEIL(width, GROUP);
    Inputs *rounded = malloc(groups * MIN(tokens, TOKENS) * sizeof(Inputs));
    for (int64_t first = 0; first < tokens; first += TOKENS) {
        LinearInt8 call = {outputs + first * height, inputs + first * width, blocks, bias,
                           MIN(TOKENS, tokens - first), activation, height, width, rounded};
        parallel_for(threads, call.tokens * groups, round_group, &call);
        parallel_for(threads, CEIL(height, PANEL), multiply_panel_int8, &call);
    }
    free(rounded);
}
