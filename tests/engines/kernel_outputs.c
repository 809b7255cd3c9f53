// Runs every kernel on fixed inputs, and writes the results to stdout as float32.
// A build for another CPU or compiler must print what this machine's usual build prints.
// The products in 8 bits come last, since they depend on how the CPU rounds their inputs.

#include <stdio.h>

#include "kernels.c"

enum { THREADS = 3, HEIGHT = 130, WIDTH = 300, MOST_TOKENS = 260 };
enum { PREFIX = 77, CAPACITY = 150, KEY_HEADS = 2, GROUP_HEADS = 3, QUERY_TOKENS = 9, OWN = 5 };

static uint32_t random_bits(void) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return state >> 16;
}

// Returns numbers from -1 to 1.
static void *random_floats(int count) {
    float *numbers = malloc(count * sizeof(float));
    EACH(i, count) numbers[i] = random_bits() / 32768.0f - 1;
    return numbers;
}

// Returns 16-bit numbers of moderate size, whether they are read as float16 or as bfloat16.
static void *random_halves(int count) {
    uint16_t *numbers = malloc(count * sizeof(uint16_t));
    EACH(i, count) numbers[i] = (random_bits() & 0x83ff) | 0x3c00;
    return numbers;
}

static void run_products(int type, int tokens, int is_int8) {
    static float outputs[MOST_TOKENS * HEIGHT];
    static word packed[256 * 512]; // The height and the width are padded.
    word *weights = type == FLOAT32 ? random_floats(HEIGHT * WIDTH) : random_halves(HEIGHT * WIDTH);
    word *inputs = random_floats(tokens * WIDTH);
    float *bias = random_floats(HEIGHT);

    if (is_int8) {
        quantize(THREADS, (Block *)packed, weights, HEIGHT, WIDTH, type);
        linear_int8(THREADS, outputs, inputs, tokens, NONE, OVERWRITE, (Block *)packed, bias,
                    HEIGHT, WIDTH);
        fwrite(outputs, sizeof(float), tokens * HEIGHT, stdout);
        return;
    }
    linear(THREADS, outputs, inputs, tokens, GELU, OVERWRITE, weights, bias, HEIGHT, WIDTH, type,
           BY_ROW);
    fwrite(outputs, sizeof(float), tokens * HEIGHT, stdout);

    pack(THREADS, (line *)packed, weights, HEIGHT, type == FLOAT32 ? WIDTH : WIDTH / 2);
    linear(THREADS, outputs, inputs, tokens, SILU, ADD, packed, bias, HEIGHT, WIDTH, type, PACKED);
    fwrite(outputs, sizeof(float), tokens * HEIGHT, stdout);
}

static void run_attention(void) {
    enum { HEADS = KEY_HEADS * GROUP_HEADS, QUERIES = QUERY_TOKENS * HEADS };
    static head queries[QUERIES], outputs[QUERIES];
    float *inputs = random_floats(QUERIES * HEAD);
    float *weight = random_floats(HEAD);
    normalize(THREADS, *queries, inputs, weight, QUERIES, HEAD, 1e-5f);
    head *angles = random_floats(2 * QUERY_TOKENS * HEAD);
    rotate(THREADS, queries, angles, angles + QUERY_TOKENS, QUERY_TOKENS, HEADS);

    int64_t starts[QUERY_TOKENS + 1], slots[QUERY_TOKENS * OWN];
    EACH(t, QUERY_TOKENS + 1) starts[t] = t * OWN;
    EACH(i, QUERY_TOKENS * OWN) slots[i] = PREFIX + i;
    static Slot keys[KEY_HEADS * CAPACITY], values[KEY_HEADS * CAPACITY];
    int64_t all_slots[CAPACITY];
    EACH(i, CAPACITY) all_slots[i] = i;
    enum { NUMBERS = CAPACITY * KEY_HEADS * HEAD };
    store(THREADS, keys, random_floats(NUMBERS), all_slots, CAPACITY, KEY_HEADS, CAPACITY);
    store(THREADS, values, random_floats(NUMBERS), all_slots, CAPACITY, KEY_HEADS, CAPACITY);
    attend(THREADS, outputs, queries, keys, values, starts, slots, QUERY_TOKENS, KEY_HEADS,
           GROUP_HEADS, CAPACITY, PREFIX, 0.125f, 0);
    fwrite(outputs, sizeof outputs, 1, stdout);
}

int main(void) {
    run_attention();
    EACH(is_int8, 2) {
        run_products(FLOAT32, MOST_TOKENS, is_int8);
        run_products(BFLOAT16, 23, is_int8);
        run_products(FLOAT16, 1, is_int8);
    }
}
