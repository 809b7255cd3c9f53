// Linear layers in 8 bits, for both the weights and the inputs.
//
// A row's numbers go in groups of 128. A group goes through the Hadamard transform (hadamard.c),
// and is then rounded to bytes, with one float32 scale. Four bytes, a quad, fill a 32-bit lane.
// A quad's numbers are 32 apart in the group, so that vectors can run across the quads:
//
//              quad 0   quad 1   ...   quad 31
//     byte 0      0        1              31
//     byte 1     32       33              63
//     byte 2     64       65              95
//     byte 3     96       97             127
//
// The inner loop takes two quads at a time, j and j + 16. Their eight bytes are called an octet.
//
// A weight stands for (byte - OFFSET) * its group's scale. How the inputs are rounded and
// multiplied depends on the CPU's instructions, and is in int8_dot.c or int8_pairs.c.

enum { QUADS = 32, OCTETS = QUADS / 2, GROUP = 4 * QUADS };
#ifdef __ARM_FEATURE_DOTPROD
enum { OFFSET = 0 }; // Arm multiplies signed bytes by signed bytes.
#else
enum { OFFSET = 128 }; // x86 multiplies unsigned bytes by signed bytes.
#endif
typedef float group[4][QUADS]; // a group in float32, as in the diagram
typedef int32_t longs __attribute__((vector_size(4 * LANES), aligned(4)));

// One group of each of a panel's rows. The same quad of all rows lies together, like a line of
// linear.c. A matrix is Block[height / PANEL][width / GROUP].
typedef struct {
    float scales[PANEL];
    uint8_t quads[QUADS][PANEL][4];
} Block;

// A step with few tokens waits for memory, which is fastest if it is read in several places at
// once. So while one window of blocks is multiplied, the next is prefetched in parallel streams:
//
//     | block  block  block  block | stream 0 --->   stream 1 --->  |
//              this window                   the next window
enum { WINDOW = 8, STREAMS = 8 * PANEL / 64 }; // a stream for each cache line of an octet
enum { STREAM_BYTES = WINDOW * sizeof(Block) / STREAMS };

typedef struct {
    const char *start; // in the first stream
    int64_t bytes_per_octet;
} Prefetch;

// Prefetches a little of each stream. The inner loop calls this for each octet that it multiplies.
INLINE void prefetch_for_octet(Prefetch prefetch, int64_t octet) {
    const char *position = prefetch.start + octet * prefetch.bytes_per_octet;
    UNROLLED EACH(stream, STREAMS) __builtin_prefetch(position + stream * STREAM_BYTES, 0, 2);
}

// Keeps a sum in its register. Without this, GCC copies the sums to and fro, and runs out of them.
#if defined(__AVX2__) && !defined(__clang__)
#define KEEP_IN_REGISTER(sum) __asm__("" : "+v"(sum))
#else
#define KEEP_IN_REGISTER(sum)
#endif

// Each of the two files below defines ROWS, `Inputs`, `round_inputs` and `sum_products`.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#include "int8_dot.c"
#else
#include "int8_pairs.c"
#endif

// Reads `count` numbers from index `start` on, pads them with zeros to a group, and transforms it.
INLINE void read_group(group numbers, const word *from, int64_t start, int64_t count, int type) {
    float *flat = *numbers;
    if (count == GROUP) { // the usual case, which the compiler can then unroll
        EACH(k, GROUP) flat[k] = weight_at(from, start + k, type);
    } else {
        EACH(k, GROUP) flat[k] = k < count ? weight_at(from, start + k, type) : 0;
    }
    hadamard(flat, GROUP);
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
        _Alignas(64) group w;
        read_group(w, call.weights, start, MIN(GROUP, call.width - g * GROUP), call.type);
        float step = greatest_magnitude(*w, GROUP) / 127;
        uint32_t quads[QUADS] = {0};
        EACH(byte, 4) SIMD EACH(q, QUADS)
            quads[q] |= (uint32_t)((nearest(w[byte][q] / step) + OFFSET) & 255) << 8 * byte;
        EACH(q, QUADS) memcpy(block->quads[q][r], quads + q, 4);
        block->scales[r] = step / GROUP; // The two transforms multiply a product by GROUP.
    }
}

// Rounds weights[height][width] into blocks.
void quantize(int64_t threads, Block *blocks, const word *weights, int64_t height, int64_t width,
              int64_t type) {
    Quantization call = {blocks, weights, height, width, type};
    parallel_for(threads, CEIL(height, PANEL), quantize_panel, &call);
}

// Adds the product of `rows` tokens' inputs and one block to sums[rows][PANEL].
// It sums in integers, and applies the two float32 scales at the end.
INLINE void multiply_integers(int rows, line *sums, const Inputs *inputs, const Block *block,
                              Prefetch prefetch) {
    integers partial[ROWS][WIDE];
    UNROLLED EACH(r, rows)
        UNROLLED EACH(v, WIDE) partial[r][v] = BROADCAST(inputs[r].offset_correction);
    sum_products(rows, partial, inputs, block, prefetch);
    UNROLLED EACH(r, rows) UNROLLED EACH(v, WIDE)
        ((vector *)sums[r])[v] += __builtin_convertvector((longs)partial[r][v], vector) *
                                  ((vector *)block->scales)[v] * inputs[r].scale;
}

// The arguments of `linear_int8`, for at most TOKENS tokens.
typedef struct {
    float *outputs;
    const word *inputs;
    const Block *blocks;
    const float *bias;
    int64_t tokens, activation, mode, height, width;
    Inputs *rounded; // the inputs in 8 bits, as [group][token]
} LinearInt8;

// Rounds one group of one token's inputs. The items go through each group's tokens in turn.
static void round_group(const void *arguments, int64_t item, int64_t thread) {
    const LinearInt8 call = *(const LinearInt8 *)arguments;
    int64_t first_column = item / call.tokens * GROUP;
    int64_t token = item % call.tokens;
    int64_t count = MIN(GROUP, call.width - first_column);
    _Alignas(64) group x;
    read_group(x, call.inputs, token * call.width + first_column, count, FLOAT32);
    round_inputs(call.rounded + item, x);
}

// Computes all tokens' outputs for one panel of weights.
static void multiply_panel_int8(const void *arguments, int64_t panel, int64_t thread) {
    const LinearInt8 call = *(const LinearInt8 *)arguments;
    int64_t groups = CEIL(call.width, GROUP);
    // A block meets at most ROWS tokens at a time, and those rounds share its prefetching.
    int64_t stream_bytes_per_block = STREAM_BYTES / WINDOW;
    int64_t bytes_per_octet = CEIL(stream_bytes_per_block, CEIL(call.tokens, ROWS) * OCTETS);
    _Alignas(64) line sums[TOKENS];
    memset(sums, 0, call.tokens * sizeof(line));
    EACH(g, groups) {
        const Block *block = call.blocks + panel * groups + g;
        const Inputs *inputs = call.rounded + g * call.tokens;
        int64_t place_in_window = (panel * groups + g) % WINDOW;
        const char *next_window = (const char *)(block - place_in_window + WINDOW);
        Prefetch prefetch = {next_window + place_in_window * stream_bytes_per_block,
                             bytes_per_octet};
        for (int64_t t = 0; t < call.tokens; t += ROWS) {
// Each case is a copy of `multiply_integers` that is compiled for one number of tokens.
#define TOKEN_CASE(COUNT)                                     \
    if (COUNT <= ROWS && MIN(ROWS, call.tokens - t) == COUNT) \
        multiply_integers(COUNT, sums + t, inputs + t, block, prefetch);
            TOKEN_CASE(6) TOKEN_CASE(5) TOKEN_CASE(4) TOKEN_CASE(3) TOKEN_CASE(2) TOKEN_CASE(1)
            prefetch.start += OCTETS * bytes_per_octet;
        }
    }
    int64_t first_row = panel * PANEL;
    int64_t row_count = MIN(PANEL, call.height - first_row);
    write_panel(call.outputs + first_row, call.height, sums, call.bias + first_row, call.tokens,
                row_count, call.activation, call.mode);
}

// Computes what `linear` does, from the blocks that `quantize` made.
void linear_int8(int64_t threads, float *outputs, const word *inputs, int64_t tokens,
                 int64_t activation, int64_t mode, const Block *blocks, const float *bias,
                 int64_t height, int64_t width) {
    int64_t groups = CEIL(width, GROUP);
    Inputs *rounded = malloc(groups * MIN(tokens, TOKENS) * sizeof(Inputs));
    for (int64_t first = 0; first < tokens; first += TOKENS) {
        LinearInt8 call = {outputs + first * height, inputs + first * width, blocks, bias,
                           MIN(TOKENS, tokens - first), activation, mode, height, width, rounded};
        parallel_for(threads, call.tokens * groups, round_group, &call);
        parallel_for(threads, CEIL(height, PANEL), multiply_panel_int8, &call);
    }
    free(rounded);
}
