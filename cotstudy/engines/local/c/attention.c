// Attention. Over the shared prefix, vectors run across a tile of queries. Over a sequence's own
// slots they run along the head, and the queries of one key head share each read.

enum { TILE = 2 * LANES, SPAN = TALL * 2 / 3 }; // SPAN divides the usual head sizes
enum { VECTORS = CEIL(HEAD, LANES), NEAR = 64 }; // NEAR slots' values fit the nearest cache
typedef float tile[TILE], head[HEAD];
typedef struct { tile top, total, sums[HEAD + TALL]; } Softmax; // of e^(score - top) [* value]

#if HALF_CACHE
typedef uint16_t cached[HEAD];
INLINE vector read_vector(const uint16_t *halves) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)halves));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)halves));
#else
    vector wide;
    EACH(i, LANES) wide[i] = from_float16((uint32_t)halves[i] << 16).number;
    return wide;
#endif
}
#else
typedef head cached;
INLINE vector read_vector(const float *numbers) { return *(const vector *)numbers; }
#endif

// Neighbouring slots in float32: in `spare`, unless the cache has them so.
INLINE const float *read_slots(float *spare, cached *slots, int64_t count) {
    if (!HALF_CACHE) return (const float *)slots;
    EACH(v, CEIL(count * HEAD, LANES)) ((vector *)spare)[v] = read_vector(*slots + v * LANES);
    return spare;
}

// To cap * tanh(score / cap). Inlined, its constants would take the registers of the loops around.
__attribute__((noinline)) static void limit_scores(float *scores, int64_t count, float cap) {
    SIMD EACH(i, count) {
        float e = exponential(-2 * fabsf(scores[i]) / cap);
        scores[i] = copysignf(cap * (1 - e) / (1 + e), scores[i]);
    }
}

// This reads up to TALL slots past the prefix, and ignores them.
INLINE void attend_prefix(int vectors, Softmax *softmax, head *queries, cached *keys, cached *values,
                          int64_t prefix, float cap, tile *restrict scores) {
    _Alignas(64) tile columns[HEAD], top, total = {0};
    _Alignas(64) float spare[HALF_CACHE * NEAR * HEAD + 2 * LANES];
    EACH(t, TILE) top[t] = -INFINITY;
    EACH(t, vectors * LANES) EACH(d, HEAD) columns[d][t] = queries[t][d];
    for (int64_t p = 0; p < prefix; p += TALL) {
        memset(scores + p, 0, TALL * sizeof(tile));
        multiply(TALL, vectors, 2, FLOAT32, read_slots(spare, keys + p, TALL), HEAD, 1, HEAD,
                 (vector *)columns, (vector *)scores[p], (char *)keys[p + 2 * TALL], sizeof **keys * TALL);
        if (cap) limit_scores(scores[p], TALL * TILE, cap);
        EACH(i, MIN(TALL, prefix - p)) SIMD EACH(t, vectors * LANES) top[t] = MAX(scores[p + i][t], top[t]);
    }
    memset(softmax->sums, 0, sizeof softmax->sums);
    for (int64_t p = 0; p < prefix; p += NEAR) {
        int64_t depth = MIN(NEAR, prefix - p);
        const float *near = read_slots(spare, values + p, depth);
        EACH(i, depth) SIMD EACH(t, vectors * LANES)
            total[t] += scores[p + i][t] = exponential(scores[p + i][t] - top[t]);
        for (int d = 0; d < HEAD; d += SPAN)
            multiply(SPAN, vectors, 2, FLOAT32, near + d, 1, HEAD, depth, (vector *)scores[p],
                     (vector *)softmax->sums[d], (char *)(values[p + NEAR] + NEAR * d), sizeof **keys * SPAN);
    }
    memcpy(softmax->top, top, sizeof top), memcpy(softmax->total, total, sizeof total);
}

// scores[slot][rows], padded to whole vectors by repeating the last slot.
INLINE void score_own(int rows, float *scores, head *queries, cached *keys, cached *values,
                      const int64_t *slots, int64_t count) {
    for (int64_t first = 0; first < count; first += LANES / rows) {
        vector parts[LANES] = {0}, sum = {0};
        cached *key[LANES];
        UNROLLED EACH(j, LANES / rows) {
            int64_t slot = slots[MIN(first + j, count - 1)], later = slots[MIN(first + j + 8, count - 1)];
            key[j] = keys + slot;
            for (int at = 0; at < sizeof(cached); at += 64) { // scattered, so the CPU cannot foresee them
                __builtin_prefetch((char *)keys[later] + at);
                __builtin_prefetch((char *)values[slot] + at, 0, 2);
            }
        }
        EACH(v, HEAD / LANES) UNROLLED EACH(j, LANES / rows) UNROLLED EACH(r, rows)
            parts[j * rows + r] += ((vector *)queries[r])[v] * read_vector(*key[j] + v * LANES);
        for (int d = HEAD / LANES * LANES; d < HEAD; d++) EACH(j, LANES / rows) EACH(r, rows)
            parts[j * rows + r][0] += queries[r][d] * read_vector(*key[j] + d)[0];
        transpose(parts, sizeof(vector), parts, sizeof(vector));
        UNROLLED EACH(j, LANES) sum += parts[j];
        *(vector *)(scores + first * rows) = sum;
    }
}

// sums[rows] += weights[slot][rows] * values[slot], in stretches of the head that fill 8 registers.
INLINE void weigh_own(int rows, vector sums[][VECTORS + 8], const float *weights, cached *values,
                      const int64_t *slots, int64_t count) {
    int stretch = MIN(8 / rows, VECTORS);
    for (int64_t first = 0; first < count; first += NEAR / 2) for (int at = 0; at < VECTORS; at += stretch) {
        vector s[4][8] = {0};
        for (int64_t j = first; j < MIN(first + NEAR / 2, count); j++)
            UNROLLED EACH(v, stretch) UNROLLED EACH(r, rows)
                s[r][v] += weights[j * rows + r] * read_vector(values[slots[j]] + (at + v) * LANES);
        UNROLLED EACH(r, rows) UNROLLED EACH(v, stretch) sums[r][at + v] += s[r][v];
    }
}

// `rows` queries of one token, from the tile's query t on, against their sequence's own slots, and
// merged with their softmax over the prefix. Only the first `wanted` are written.
INLINE void attend_own(int rows, int wanted, head *outputs, const Softmax *softmax, int t,
                       head *queries, cached *keys, cached *values, const int64_t *slots,
                       int64_t count, float cap, float *restrict scores) {
    int64_t padded = CEIL(count * rows, LANES) * LANES;
    score_own(rows, scores, queries, keys, values, slots, count);
    if (cap) limit_scores(scores, padded, cap);
    float top[LANES], total[LANES] = {0}; // lane i belongs to query i % rows
    EACH(i, LANES) top[i] = softmax->top[t + MIN(i % rows, wanted - 1)];
    for (int64_t j = 0; j < padded; j += LANES) SIMD EACH(i, LANES) top[i] = MAX(scores[j + i], top[i]);
    EACH(i, LANES) top[i % rows] = MAX(top[i], top[i % rows]);
    EACH(i, LANES) top[i] = top[i % rows];
    for (int64_t j = count * rows; j < padded; j++) scores[j] = -INFINITY;
    for (int64_t j = 0; j < padded; j += LANES) SIMD EACH(i, LANES)
        total[i] += scores[j + i] = exponential(scores[j + i] - top[i]);
    vector sums[4][VECTORS + 8];
    memset(sums, 0, rows * sizeof *sums);
    weigh_own(rows, sums, scores, values, slots, count);
    EACH(r, wanted) {
        float from_prefix = exponential(softmax->top[t + r] - top[r]);
        float all = from_prefix * softmax->total[t + r];
        for (int i = r; i < LANES; i += rows) all += total[i];
        EACH(d, HEAD) outputs[r][d] = (((float *)sums[r])[d] + from_prefix * softmax->sums[d][t + r]) / all;
    }
}

// Queries and outputs are [tokens][key heads][group], keys and values [key heads][capacity].
// Token i sees the first `prefix` slots, and slots[starts[i]] up to slots[starts[i + 1] - 1].
void attend(int64_t threads, head *outputs, head *queries, cached *keys, cached *values,
            const int64_t *starts, const int64_t *slots, int64_t tokens, int64_t key_heads,
            int64_t group, int64_t capacity, int64_t prefix, float scale, float cap) {
#pragma omp parallel num_threads(threads)
    {
        tile *scores = aligned_alloc(sizeof(tile), (prefix + TALL + 4 * capacity / TILE) * sizeof(tile));
        _Alignas(64) Softmax softmax;
#pragma omp for collapse(2) schedule(guided)
        EACH(h, key_heads) for (int64_t first = 0; first < tokens * group; first += TILE) {
            cached *k = keys + h * capacity, *v = values + h * capacity;
            head scaled[TILE + 3] = {0};
            int64_t count = MIN(TILE, tokens * group - first), at[TILE];
            EACH(t, count) {
                at[t] = ((first + t) / group * key_heads + h) * group + (first + t) % group;
                EACH(d, HEAD) scaled[t][d] = scale * queries[at[t]][d];
            }
            if (count > LANES) attend_prefix(2, &softmax, scaled, k, v, prefix, cap, scores);
            else attend_prefix(1, &softmax, scaled, k, v, prefix, cap, scores);
            for (int64_t t = 0, wanted; t < count; t += wanted) {
                const int64_t *start = starts + (first + t) / group;
                wanted = MIN(4, MIN(count - t, group - (first + t) % group));
#define OWN(rows) attend_own(rows, wanted, outputs + at[t], &softmax, t, scaled + t, k, v, \
                             slots + *start, start[1] - *start, cap, *scores)
                if (group == 1) OWN(1); else if (group == 2) OWN(2); else OWN(4);
            }
        }
        free(scores);
    }
}
