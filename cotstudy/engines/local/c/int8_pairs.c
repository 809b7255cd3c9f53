// The inner loop of int8.c, for CPUs without a dot product of bytes, such as those with only AVX2.
//
// These multiply bytes into sums of 16 bits, and widening such a sum costs an instruction. So the
// loop adds four of an octet's products in 16 bits, before it widens them:
//
//                quad j     quad j + 16
//     bytes 0, 1   a b    +     c d       ->  one 16-bit sum  \  times the octet's multiplier,
//     bytes 2, 3   e f    +     g h       ->  another         /  added in 32 bits
//
// The inputs must be small enough that no such sum overflows. Each octet of them has an integer
// multiplier of its own, so that it is rounded no more coarsely than its own numbers require.

enum { ROWS = 4 }; // tokens that are multiplied together

// One group of one token's inputs. An input stands for its signed byte * its multiplier * scale.
typedef struct {
    uint32_t quads[2][OCTETS];
    uint32_t multipliers[OCTETS]; // each in both 16-bit halves
    uint32_t offset_correction;   // a sum starts from this, which cancels the weights' OFFSET
    float scale;
} Inputs;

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

// Rounds one group of a token's inputs to bytes, and chooses its multipliers and its scale.
INLINE void round_inputs(Inputs *restrict rounded, group numbers) {
    const float (*x)[2][OCTETS] = (const void *)numbers; // as [byte][quad of the octet][octet]
    // Of the four inputs that meet in a 16-bit sum, those of one sign must not add up to over 128.
    // So an octet's step, the value of 1 in its bytes, must keep them within 126 before rounding.
    // The greater of the positive and the negative total is
    // (sum of magnitudes + magnitude of the sum) / 2.
    float least_step[OCTETS];
    SIMD EACH(j, OCTETS) {
        float magnitudes[2] = {0};
        float sums[2] = {0};
        UNROLLED EACH(byte, 4) UNROLLED EACH(quad, 2) {
            magnitudes[byte / 2] += fabsf(x[byte][quad][j]);
            sums[byte / 2] += x[byte][quad][j];
        }
        float first = magnitudes[0] + fabsf(sums[0]);
        float second = magnitudes[1] + fabsf(sums[1]);
        least_step[j] = (MAX(first, second) + 0 * first) * (0.5f / 126); // 0 * first keeps a NaN
    }
    // With multipliers of over about 2000, a group's sum could overflow 32 bits.
    float scale = greatest_magnitude(least_step, OCTETS) / 2000;
    uint32_t total = 0;
    _Pragma("omp simd reduction(+ : total)")
    EACH(j, OCTETS) {
        int32_t multiplier = nearest(least_step[j] / scale + 0.501f); // rounded up, so at least 1
        uint32_t quads[2] = {0};
        UNROLLED EACH(byte, 4) UNROLLED EACH(quad, 2) {
            int32_t number = nearest(x[byte][quad][j] * (1 / (scale * multiplier)));
            quads[quad] |= (uint32_t)(number & 255) << 8 * byte;
            total += number * multiplier;
        }
        rounded->quads[0][j] = quads[0];
        rounded->quads[1][j] = quads[1];
        rounded->multipliers[j] = multiplier * 0x10001;
    }
    rounded->offset_correction = -OFFSET * total;
    rounded->scale = scale;
}

// Adds the integer products of `rows` tokens' inputs and a block's weights to `sums`.
// Each lane of a sum belongs to one row of weights.
INLINE void sum_products(int rows, integers sums[][WIDE], const Inputs *inputs, const Block *block,
                         Prefetch prefetch) {
    NOT_UNROLLED EACH(j, OCTETS) {
        const integers *first_weights = (const integers *)block->quads[j];
        const integers *second_weights = (const integers *)block->quads[j + OCTETS];
        prefetch_for_octet(prefetch, j);
        UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE) {
            shorts sums_of_four = DOT8(first_weights[v], BROADCAST(inputs[r].quads[0][j])) +
                                  DOT8(second_weights[v], BROADCAST(inputs[r].quads[1][j]));
            sums[r][v] += DOT16(sums_of_four, BROADCAST(inputs[r].multipliers[j]));
            KEEP_IN_REGISTER(sums[r][v]);
        }
    }
}
