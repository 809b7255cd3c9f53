// The inner loop of int8.c, for CPUs with an instruction for the dot product of two quads:
// `vpdpbusd` in AVX-512 VNNI and AVX-VNNI, and `sdot` on Arm.
//
// That instruction sums in 32 bits. So a group's inputs can use a byte's whole range under one
// scale, and the loop needs no other instruction.

enum { ROWS = 6 }; // tokens that are multiplied together

// One group of one token's inputs. An input stands for its signed byte * scale.
typedef struct {
    uint32_t quads[QUADS];
    uint32_t offset_correction; // a sum starts from this, which cancels the weights' OFFSET
    float scale;
} Inputs;

// Adds to each lane of `sums` the dot product of that lane's quads of weights and of inputs.
#if defined(__ARM_FEATURE_DOTPROD)
#define ADD_DOT(sums, w, x) (integers) vdotq_s32((int32x4_t)(sums), (int8x16_t)(w), (int8x16_t)(x))
#elif defined(__AVX512F__)
#define ADD_DOT(sums, w, x) \
    (integers) _mm512_dpbusd_epi32((__m512i)(sums), (__m512i)(w), (__m512i)(x))
#else
#define ADD_DOT(sums, w, x) \
    (integers) _mm256_dpbusd_avx_epi32((__m256i)(sums), (__m256i)(w), (__m256i)(x))
#endif

// Rounds one group of a token's inputs to bytes.
INLINE void round_inputs(Inputs *restrict rounded, group x) {
    float scale = greatest_magnitude(*x, GROUP) / 127;
    uint32_t total = 0;
    _Pragma("omp simd reduction(+ : total)")
    EACH(q, QUADS) {
        uint32_t quad = 0;
        UNROLLED EACH(byte, 4) {
            int32_t number = nearest(x[byte][q] * (1 / scale));
            quad |= (uint32_t)(number & 255) << 8 * byte;
            total += number;
        }
        rounded->quads[q] = quad;
    }
    rounded->offset_correction = -OFFSET * total;
    rounded->scale = scale;
}

// Adds the integer products of `rows` tokens' inputs and a block's weights to `sums`.
// Each lane of a sum belongs to one row of weights.
INLINE void sum_products(int rows, integers sums[][WIDE], const Inputs *inputs, const Block *block,
                         Prefetch prefetch) {
    NOT_UNROLLED EACH(j, OCTETS) {
        prefetch_for_octet(prefetch, j);
        UNROLLED EACH(half, 2) UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE) {
            int64_t q = j + half * OCTETS;
            const integers *weights = (const integers *)block->quads[q];
            sums[r][v] = ADD_DOT(sums[r][v], weights[v], BROADCAST(inputs[r].quads[q]));
            KEEP_IN_REGISTER(sums[r][v]);
        }
    }
}
