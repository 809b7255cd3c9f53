// Attention for a packed step, in which the tokens belong to many sequences.
//
// The KV cache of one layer is Slot[key heads][capacity] (cache.c). Along its slots:
//
//     slot   0 1 2 ... prefix - 1 | prefix ...
//            the shared prefix    | A A B A B C . C B    each sequence's own slots, scattered
//
// A token attends to the whole prefix, and to its own slots, which the caller lists. The two parts
// are computed apart, each in the way that suits it, and their softmaxes are merged:
//
//  - Over the prefix, all queries meet the same keys. A tile of TILE queries is transposed, so
//    that vectors run across the queries, and the work is two matrix multiplications:
//
//                  keys            columns            scores
//        prefix [ . . . . ]  x  [ q0 q1 q2 ... ]  =  [ q0 q1 q2 ... ] prefix
//                  HEAD           HEAD x TILE
//
//  - Over a token's own slots, vectors run along the head. Up to four of its queries that have the
//    same key head share each read of a key or a value.

enum { TILE = 2 * LANES };            // queries that go over the prefix together
enum { SPAN = TALL * 2 / 3 };         // numbers of a value in one product; it divides usual heads
enum { VECTORS = CEIL(HEAD, LANES) }; // in a head
enum { NEAR = 64 };                   // slots whose values fit the processor's nearest cache
enum { KEYS_AHEAD = 16 };             // how many slots before its use a key is prefetched
typedef float tile[TILE];

// A tile's softmax over the prefix, not yet normalized. A slot's weight is e^(score - top).
typedef struct {
    tile top;               // each query's highest score
    tile total;             // the sum of its weights
    tile sums[HEAD + TALL]; // the sum of its weighted values, with room for a SPAN to overrun
} Softmax;

// Replaces each score with softcap * tanh(score / softcap), as Gemma 2 does.
// If it were inlined, its constants would take the registers of the loops around it.
__attribute__((noinline)) static void limit_scores(float *scores, int64_t count, float softcap) {
    SIMD EACH(i, count) {
        float e = exponential(-2 * fabsf(scores[i]) / softcap);
        scores[i] = copysignf(softcap * (1 - e) / (1 + e), scores[i]);
    }
}

// Fills `softmax` for a tile of `vectors` x LANES queries. `scores` is scratch, one tile a slot.
// This reads up to TALL slots past the prefix, and ignores them.
INLINE void attend_prefix(int vectors, Softmax *softmax, head *queries, Slot *keys,
                          Slot *values, int64_t prefix, float softcap, tile *restrict scores) {
    _Alignas(64) tile columns[HEAD], top, total = {0};
    _Alignas(64) float buffer[(CACHE_BITS < 32) * NEAR * HEAD + 2 * LANES];
    EACH(t, TILE) top[t] = -INFINITY;
    EACH(t, vectors * LANES) EACH(d, HEAD) columns[d][t] = queries[t][d];

    // Score TALL keys at a time, and keep each query's highest score.
    for (int64_t slot = 0; slot < prefix; slot += TALL) {
        memset(scores + slot, 0, TALL * sizeof(tile));
        multiply(TALL, vectors, 2, FLOAT32, read_slots(buffer, keys + slot, TALL), HEAD, 1, HEAD,
                 (vector *)columns, (vector *)scores[slot], (char *)(keys + slot + 2 * TALL),
                 sizeof(element) * TALL);
        if (softcap) limit_scores(scores[slot], TALL * TILE, softcap);
        EACH(i, MIN(TALL, prefix - slot))
            SIMD EACH(t, vectors * LANES) top[t] = MAX(scores[slot + i][t], top[t]);
    }

    // Turn NEAR slots' scores into weights at a time, and add up their weighted values.
    memset(softmax->sums, 0, sizeof softmax->sums);
    for (int64_t slot = 0; slot < prefix; slot += NEAR) {
        int64_t depth = MIN(NEAR, prefix - slot);
        const float *near_values = read_slots(buffer, values + slot, depth);
        EACH(i, depth) SIMD EACH(t, vectors * LANES)
            total[t] += scores[slot + i][t] = exponential(scores[slot + i][t] - top[t]);
        for (int d = 0; d < HEAD; d += SPAN)
            multiply(SPAN, vectors, 2, FLOAT32, near_values + d, 1, HEAD, depth,
                     (vector *)scores[slot], (vector *)softmax->sums[d],
                     (char *)(values[slot + NEAR].numbers + NEAR * d), sizeof(element) * SPAN);
    }
    memcpy(softmax->top, top, sizeof top);
    memcpy(softmax->total, total, sizeof total);
}

// Scores `rows` queries of one token against its `count` own slots. The scores are [slot][rows],
// padded to whole vectors by repeating the last slot. With 4 rows and 8 lanes:
//
//     | q0 q1 q2 q3   q0 q1 q2 q3 | q0 q1 q2 q3   q0 q1 q2 q3 |
//        slot 0        slot 1        slot 2        slot 3
INLINE void score_own(int rows, float *scores, head *queries, Slot *keys, const int64_t *slots,
                      int64_t count) {
    for (int64_t first = 0; first < count; first += LANES / rows) {
        vector products[LANES] = {0}; // the lanes of each add up to one score
        vector sum = {0};
        vector scales;
        element *key[LANES];
        UNROLLED EACH(j, LANES / rows) {
            int64_t slot = slots[MIN(first + j, count - 1)];
            key[j] = keys[slot].numbers;
            UNROLLED EACH(r, rows) scales[j * rows + r] = scale_of(keys + slot);
            // The slots are scattered, so the CPU cannot foresee them.
            prefetch_slot(keys + slots[MIN(first + j + KEYS_AHEAD, count - 1)]);
        }
        EACH(v, HEAD / LANES) UNROLLED EACH(j, LANES / rows) UNROLLED EACH(r, rows)
            products[j * rows + r] += ((vector *)queries[r])[v] * read_vector(key[j] + v * LANES);
        // What is left of a head after its whole vectors goes one number at a time.
        for (int d = HEAD / LANES * LANES; d < HEAD; d++) EACH(j, LANES / rows) EACH(r, rows)
            products[j * rows + r][0] += queries[r][d] * read_vector(key[j] + d)[0];
        // After a transpose, adding the vectors gives LANES scores at once.
        transpose(products, sizeof(vector), products, sizeof(vector));
        UNROLLED EACH(j, LANES) sum += products[j];
        *(vector *)(scores + first * rows) = sum * scales;
    }
}

// Adds to each of sums[rows] the values of the token's own slots, times weights[slot][rows].
// It goes along the head in stretches whose partial sums fill 8 registers.
INLINE void weigh_own(int rows, vector sums[][VECTORS + 8], const float *weights, Slot *values,
                      const int64_t *slots, int64_t count) {
    int stretch = MIN(8 / rows, VECTORS); // in vectors
    for (int64_t first = 0; first < count; first += NEAR / 2) {
        // Find the values of this round and of the next, and fold the scales into the weights.
        int64_t depth = MIN(NEAR / 2, count - first);
        const element *numbers[NEAR / 2], *next_numbers[NEAR / 2];
        float scaled_weights[NEAR / 2][4];
        EACH(j, depth) {
            const Slot *value = values + slots[first + j];
            numbers[j] = value->numbers;
            EACH(r, rows) scaled_weights[j][r] = weights[(first + j) * rows + r] * scale_of(value);
            next_numbers[j] = values[slots[MIN(first + j + NEAR / 2, count - 1)]].numbers;
        }
        for (int start = 0; start < VECTORS; start += stretch) {
            vector partial[4][8] = {0};
            EACH(j, depth) UNROLLED EACH(v, stretch) {
                int offset = (start + v) * LANES;
                if (v * sizeof(element) * LANES % 64 == 0) // once for each cache line
                    __builtin_prefetch(next_numbers[j] + offset);
                UNROLLED EACH(r, rows)
                    partial[r][v] += scaled_weights[j][r] * read_vector(numbers[j] + offset);
            }
            UNROLLED EACH(r, rows) UNROLLED EACH(v, stretch) sums[r][start + v] += partial[r][v];
        }
    }
}

// Finishes `rows` queries of one token, from the tile's query `t` on. It attends to the token's own
// slots, and merges that with the softmax over the prefix. `rows` is 1, 2 or 4, of which only the
// first `real_rows` are this token's, and are written.
INLINE void attend_own(int rows, int real_rows, head *outputs, const Softmax *softmax, int t,
                       head *queries, Slot *keys, Slot *values, const int64_t *slots,
                       int64_t count, float softcap, float *restrict scores) {
    int64_t padded = CEIL(count * rows, LANES) * LANES;
    score_own(rows, scores, queries, keys, slots, count);
    if (softcap) limit_scores(scores, padded, softcap);

    // Find each query's highest score, the prefix's included. Lane i belongs to query i % rows.
    float top[LANES];
    float total[LANES] = {0};
    EACH(i, LANES) top[i] = softmax->top[t + MIN(i % rows, real_rows - 1)];
    for (int64_t j = 0; j < padded; j += LANES)
        SIMD EACH(i, LANES) top[i] = MAX(scores[j + i], top[i]);
    EACH(i, LANES) top[i % rows] = MAX(top[i], top[i % rows]);
    EACH(i, LANES) top[i] = top[i % rows];

    // Turn the scores into weights, which are negligible for the padding, and weigh the values.
    for (int64_t j = count * rows; j < padded; j++) scores[j] = -INFINITY;
    for (int64_t j = 0; j < padded; j += LANES)
        SIMD EACH(i, LANES) total[i] += scores[j + i] = exponential(scores[j + i] - top[i]);
    vector sums[4][VECTORS + 8];
    memset(sums, 0, rows * sizeof *sums);
    weigh_own(rows, sums, scores, values, slots, count);

    // Rescale the prefix's part to the new highest score, add it, and normalize.
    EACH(r, real_rows) {
        float prefix_scale = exponential(softmax->top[t + r] - top[r]);
        float denominator = prefix_scale * softmax->total[t + r];
        for (int i = r; i < LANES; i += rows) denominator += total[i];
        EACH(d, HEAD)
            outputs[r][d] =
                (((float *)sums[r])[d] + prefix_scale * softmax->sums[d][t + r]) / denominator;
        restore_values(outputs[r]);
    }
}

// The arguments of `attend`, and scratch memory for its threads.
typedef struct {
    head *outputs, *queries;
    Slot *keys, *values;
    const int64_t *starts, *slots;
    int64_t tokens, key_heads, group, capacity, prefix;
    float scale, softcap;
    tile *scratch;
    int64_t scratch_tiles; // for each thread
} Attention;

// Computes the outputs of one tile of queries. A key head has tokens * group queries, and the items
// go through each key head's tiles in turn.
static void attend_tile(const void *arguments, int64_t item, int64_t thread) {
    const Attention call = *(const Attention *)arguments;
    int64_t group = call.group;
    int64_t tiles_per_head = CEIL(call.tokens * group, TILE);
    int64_t key_head = item / tiles_per_head;
    int64_t first = item % tiles_per_head * TILE; // among this key head's queries
    int64_t count = MIN(TILE, call.tokens * group - first);
    Slot *keys = call.keys + key_head * call.capacity;
    Slot *values = call.values + key_head * call.capacity;
    tile *scores = call.scratch + thread * call.scratch_tiles;

    head scaled[TILE + 3] = {0}; // `attend_own` may read three queries past the last
    int64_t index[TILE];         // of each of the tile's queries, in `queries` and in `outputs`
    EACH(t, count) {
        int64_t token = (first + t) / group;
        index[t] = (token * call.key_heads + key_head) * group + (first + t) % group;
        EACH(d, HEAD) scaled[t][d] = call.scale * call.queries[index[t]][d];
        match_cached_keys(scaled[t]);
    }
    _Alignas(64) Softmax softmax;
    if (count > LANES)
        attend_prefix(2, &softmax, scaled, keys, values, call.prefix, call.softcap, scores);
    else
        attend_prefix(1, &softmax, scaled, keys, values, call.prefix, call.softcap, scores);
    for (int64_t t = 0, real_rows; t < count; t += real_rows) {
        const int64_t *start = call.starts + (first + t) / group;
        // Take up to four queries, without leaving the tile or the token.
        real_rows = MIN(4, MIN(count - t, group - (first + t) % group));
#define ATTEND_OWN(rows)                                                                         \
    attend_own(rows, real_rows, call.outputs + index[t], &softmax, t, scaled + t, keys, values, \
               call.slots + *start, start[1] - *start, call.softcap, *scores)
        if (group == 1) ATTEND_OWN(1);
        else if (group == 2) ATTEND_OWN(2);
        else ATTEND_OWN(4);
    }
}

// Computes one layer's attention. Queries and outputs are [tokens][key_heads][group][HEAD], where
// `group` query heads share a key head. Token i sees the first `prefix` slots, and those from
// slots[starts[i]] up to slots[starts[i + 1] - 1]. A `softcap` of 0 stands for none.
void attend(int64_t threads, head *outputs, head *queries, Slot *keys, Slot *values,
            const int64_t *starts, const int64_t *slots, int64_t tokens, int64_t key_heads,
            int64_t group, int64_t capacity, int64_t prefix, float scale, float softcap) {
    // Scratch holds a tile's scores over the prefix, and then four queries' over their own slots.
    int64_t scratch_tiles = prefix + TALL + 4 * capacity / TILE;
    tile *scratch = aligned_alloc(sizeof(tile), threads * scratch_tiles * sizeof(tile));
    Attention call = {outputs, queries, keys, values, starts, slots, tokens, key_heads, group,
                      capacity, prefix, scale, softcap, scratch, scratch_tiles};
    parallel_for(threads, key_heads * CEIL(tokens * group, TILE), attend_tile, &call);
    free(scratch);
}
