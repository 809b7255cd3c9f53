// Linear layers with float32 or 16-bit weights.
//
// A weight matrix has `height` rows, one for each output, of `width` numbers, or `words` words.
// Packing cuts it into panels of PANEL rows, and transposes each panel:
//
//     as saved: [height][words]            packed: [height / PANEL][words][PANEL]
//
//     row a   a0 a1 a2 ...  \              a0 b0 c0 ...   <- a line: word 0 of PANEL rows
//     row b   b0 b1 b2 ...   > panel 0     a1 b1 c1 ...
//     row c   c0 c1 c2 ...  /              a2 b2 c2 ...
//     ...                      panel 1     ...
//
// A line fills WIDE vectors, and one input number multiplies all of it. So a product reads the
// weights once, from start to end, and any number of tokens costs no more than its share.
// A thread takes a panel, and goes through it in blocks of at most DEPTH lines.

enum { PANEL = WIDE * LANES, DEPTH = 256, TOKENS = 256 }; // TOKENS is the most in one round
enum { HAS_32_REGISTERS = WIDE == 4 };
enum { PACKED, BY_ROW, BY_COLUMN }; // a file has the last two, and GPT-2's float32 is by column
enum { NONE, GELU, SILU };          // the activations
enum { OVERWRITE, ADD, MULTIPLY };  // the write modes: output = result, += result or *= result
typedef word line[PANEL];

// Packs `depth` words of PANEL rows, which are `words` apart, into lines.
// If `row_count` is less than PANEL, the last row is repeated.
static void pack_block(line *block, const word *rows, int64_t row_count, int64_t words,
                       int64_t depth) {
    int64_t in_squares = row_count >= PANEL ? depth / LANES * LANES : 0; // the rest go one by one
    for (int r = 0; r < PANEL; r += LANES)
        for (int64_t k = 0; k < in_squares; k += LANES)
            transpose(block[k] + r, sizeof(line), rows + r * words + k, 4 * words);
    for (int64_t k = in_squares; k < depth; k++)
        EACH(r, PANEL) block[k][r] = rows[MIN(r, row_count - 1) * words + k];
}

typedef struct {
    line *packed;
    const word *weights;
    int64_t height, words;
} Packing;

static void pack_panel(const void *arguments, int64_t panel, int64_t thread) {
    const Packing call = *(const Packing *)arguments;
    int64_t first_row = panel * PANEL;
    pack_block(call.packed + panel * call.words, call.weights + first_row * call.words,
               call.height - first_row, call.words, call.words);
}

// Packs the whole of weights[height][words].
void pack(int64_t threads, line *packed, const word *weights, int64_t height, int64_t words) {
    Packing call = {packed, weights, height, words};
    parallel_for(threads, CEIL(height, PANEL), pack_panel, &call);
}

// Turns `depth` lines of 16-bit pairs into twice as many lines of float32.
INLINE void widen(line *restrict wide, line *pairs, int64_t depth, int type) {
    EACH(k, depth) EACH(half, 2) SIMD EACH(r, PANEL) {
        uint32_t bits = half ? pairs[k][r].bits & 0xffff0000 : pairs[k][r].bits << 16;
        wide[2 * k + half][r].bits = type == FLOAT16 ? from_float16(bits).bits : bits;
    }
}

// Adds inputs[tokens][DEPTH] x block[depth][PANEL] to sums[tokens][PANEL], a few tokens at a time.
// The groups of tokens share the prefetching of the next block.
static void multiply_block(line *sums, const float *inputs, int64_t tokens, line *block,
                           int64_t depth, int type, const char *next_block, int64_t next_bytes) {
    // Widening needs registers too.
    int largest_group = type == BFLOAT16 && !HAS_32_REGISTERS ? 4 : 6;
    int64_t groups = CEIL(tokens, largest_group);
    int64_t group_bytes = CEIL(next_bytes, groups);
    int64_t prefetch_step = CEIL(group_bytes, depth);
    EACH(g, groups) { // of nearly equal size: one token alone would leave the multipliers idle
        int64_t first_token = g * tokens / groups;
        int64_t rows = (g + 1) * tokens / groups - first_token;
// Each case is a copy of `multiply` that is compiled for one number of rows and one type.
#define CASE(ROW_COUNT, TYPE)                                                               \
    if (rows == ROW_COUNT && type == TYPE)                                                  \
        multiply(ROW_COUNT, WIDE, WIDE, TYPE, inputs + first_token * DEPTH, DEPTH, 1, depth, \
                 (vector *)block, (vector *)sums[first_token], next_block + g * group_bytes, \
                 prefetch_step);
#define CASES(TYPE) \
    CASE(6, TYPE) CASE(5, TYPE) CASE(4, TYPE) CASE(3, TYPE) CASE(2, TYPE) CASE(1, TYPE)
        CASES(FLOAT32)
        CASES(BFLOAT16)
        CASES(BFLOAT16_PRODUCTS)
    }
}

// Returns x * sigmoid(gate). That is SiLU if the gate is x, and GPT-2's GELU if it is this cubic.
INLINE float activate(float x, int activation) {
    float gate = activation == GELU ? 1.59576912f * (x + 0.044715f * x * x * x) : x;
    float e = exponential(-fabsf(gate));
    return x * (gate >= 0 ? 1 : e) / (1 + e);
}

// Writes a panel's sums into outputs[tokens][height], with the bias and the activation.
static void write_panel(float *outputs, int64_t height, line *sums, const float *bias,
                        int64_t tokens, int64_t row_count, int activation, int mode) {
    EACH(t, tokens) {
        float *output = outputs + t * height;
        float *result = &sums[t]->number;
        SIMD EACH(r, row_count) result[r] += bias[r];
        if (activation) SIMD EACH(r, row_count) result[r] = activate(result[r], activation);
        if (mode == OVERWRITE) SIMD EACH(r, row_count) output[r] = result[r];
        if (mode == ADD) SIMD EACH(r, row_count) output[r] += result[r];
        if (mode == MULTIPLY) SIMD EACH(r, row_count) output[r] *= result[r];
    }
}

// Rounds a float32 to the nearest bfloat16, with ties to even. NaN stays NaN.
INLINE uint16_t to_bfloat16(word x) {
    return x.number != x.number ? 0x7fc0 : (x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16;
}

// The arguments of `linear`, for at most TOKENS tokens.
typedef struct {
    float *outputs;
    const word *inputs, *weights;
    const float *bias;
    int64_t tokens, activation, mode, height, width, type, layout;
    float *input_blocks; // the inputs, regrouped as [block][token][DEPTH words]
} Linear;

// Returns how many of a token's inputs meet one block of weights. Rounded inputs go two to a word.
INLINE int64_t inputs_per_block(int64_t type) {
    return type == BFLOAT16_PRODUCTS ? 2 * DEPTH : DEPTH;
}

// Copies one token's inputs into `input_blocks`, rounded to bfloat16 if the products are.
static void regroup_inputs(const void *arguments, int64_t token, int64_t thread) {
    const Linear call = *(const Linear *)arguments;
    int64_t block_inputs = inputs_per_block(call.type);
    EACH(block, CEIL(call.width, block_inputs)) {
        const word *from = call.inputs + token * call.width + block * block_inputs;
        float *to = call.input_blocks + (block * call.tokens + token) * DEPTH;
        int64_t count = MIN(block_inputs, call.width - block * block_inputs);
        if (call.type == BFLOAT16_PRODUCTS) {
            SIMD EACH(k, count) ((uint16_t *)to)[k] = to_bfloat16(from[k]);
        } else {
            memcpy(to, from, 4 * count);
        }
    }
}

// Packs `depth` lines from weights that are saved by column, where a line is a stretch of a column.
INLINE void pack_columns(line *block, const word *columns, int64_t height, int64_t row_count,
                         int64_t depth) {
    EACH(i, depth) {
        const word *column = columns + i * height;
        EACH(r, PANEL / 16) __builtin_prefetch(column + 8 * height + 16 * r);
        SIMD EACH(r, PANEL) block[i][r].bits = r < row_count ? column[r].bits : 0;
    }
}

// Computes all tokens' outputs for one panel of weights.
static void multiply_panel(const void *arguments, int64_t panel_number, int64_t thread) {
    const Linear call = *(const Linear *)arguments;
    int widens = call.type == BFLOAT16 || call.type == FLOAT16;
    // Widening anew for each group of tokens is free only for bfloat16, and with spare registers.
    // Otherwise a block is widened once, before it is multiplied.
    int widens_first = call.type == FLOAT16 ||
                       (call.type == BFLOAT16 && !HAS_32_REGISTERS && call.tokens > 12);
    int64_t words = call.type == FLOAT32 ? call.width : call.width / 2; // in a row of weights
    int64_t block_lines = widens ? DEPTH / 2 : DEPTH; // so that a widened block has DEPTH lines
    int64_t first_row = panel_number * PANEL;
    int64_t row_count = MIN(PANEL, call.height - first_row);
    const word *panel = call.weights + first_row * words;

    _Alignas(64) line sums[TOKENS], packed[DEPTH], wide[DEPTH];
    memset(sums, 0, call.tokens * sizeof(line));
    for (int64_t k = 0; k < words; k += block_lines) {
        int64_t depth = MIN(block_lines, words - k);
        line *block = (line *)panel + k;
        // Prefetch the next block, or of unpacked weights a part of the next panel.
        line *next_block = block + (call.layout == PACKED ? depth : words);
        if (call.layout != PACKED) block = packed;
        if (call.layout == BY_ROW) pack_block(packed, panel + k, row_count, words, depth);
        if (call.layout == BY_COLUMN)
            pack_columns(packed, call.weights + k * call.height + first_row, call.height,
                         row_count, depth);
        if (widens_first && call.type == FLOAT16) widen(wide, block, depth, FLOAT16);
        if (widens_first && call.type == BFLOAT16) widen(wide, block, depth, BFLOAT16);
        const float *inputs = call.input_blocks + k / block_lines * call.tokens * DEPTH;
        multiply_block(sums, inputs, call.tokens, widens_first ? wide : block,
                       widens_first ? 2 * depth : depth, widens_first ? FLOAT32 : call.type,
                       (char *)next_block, depth * sizeof(line));
    }
    write_panel(call.outputs + first_row, call.height, sums, call.bias + first_row, call.tokens,
                row_count, call.activation, call.mode);
}

// Computes outputs[tokens][height] = activation(inputs[tokens][width] x weights^T + bias[height]).
// The write mode `mode` may turn that = into += or *=.
// Weights in another layout than PACKED are packed here, a block at a time.
void linear(int64_t threads, float *outputs, const word *inputs, int64_t tokens, int64_t activation,
            int64_t mode, const word *weights, const float *bias, int64_t height, int64_t width,
            int64_t type, int64_t layout) {
    int64_t blocks = CEIL(width, inputs_per_block(type));
    float *input_blocks = aligned_alloc(64, blocks * MIN(tokens, TOKENS) * DEPTH * sizeof(float));
    for (int64_t first = 0; first < tokens; first += TOKENS) {
        Linear call = {outputs + first * height, inputs + first * width, weights, bias,
                       MIN(TOKENS, tokens - first), activation, mode, height, width, type, layout,
                       input_blocks};
        parallel_for(threads, call.tokens, regroup_inputs, &call);
        parallel_for(threads, CEIL(height, PANEL), multiply_panel, &call);
    }
    free(input_blocks);
}

// Returns one number of an unpacked array of this type, as a float32.
INLINE float weight_at(const word *weights, int64_t index, int type) {
    if (type == FLOAT32) return weights[index].number;
    word half = {.bits = (uint32_t)((const uint16_t *)weights)[index] << 16};
    return (type == FLOAT16 ? from_float16(half.bits) : half).number;
}

typedef struct {
    float *logits;
    const float *inputs;
    const word *weights;
    const float *bias, *margins;
    int64_t height, width, type;
} Refinement;

static void refine_token(const void *arguments, int64_t token, int64_t thread) {
    const Refinement call = *(const Refinement *)arguments;
    float *logits = call.logits + token * call.height;
    const float *inputs = call.inputs + token * call.width;
    float highest = -INFINITY;
    _Pragma("omp simd reduction(max : highest)")
    EACH(r, call.height) highest = MAX(logits[r], highest);
    float threshold = highest - call.margins[token];
    EACH(r, call.height) if (logits[r] >= threshold) {
        float sum = 0;
        _Pragma("omp simd reduction(+ : sum)")
        EACH(k, call.width)
            sum += inputs[k] * weight_at(call.weights, r * call.width + k, call.type);
        logits[r] = sum + call.bias[r];
    }
}

// Computes again, in float32, those of logits[tokens][height] that are within margins[token] of
// their token's highest. The weights are unpacked. The output heads of linear.py call this.
void refine(int64_t threads, float *logits, const float *inputs, const word *weights,
            const float *bias, const float *margins, int64_t tokens, int64_t height, int64_t width,
            int64_t type) {
    Refinement call = {logits, inputs, weights, bias, margins, height, width, type};
    parallel_for(threads, tokens, refine_token, &call);
}
