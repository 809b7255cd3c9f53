// The slots of the KV cache: how a key or a value is written, and how attention reads it.
//
// CACHE_BITS chooses among three formats. With 32 or 16, a slot is HEAD floating-point numbers.
// With 8, the head first goes through the Hadamard transform, and a slot is
//
//     | HEAD signed bytes | float32 scale |
//
// Attention then works on the transformed heads: it transforms each query too, and undoes the
// transform of each output.

typedef float head[HEAD];

#if CACHE_BITS == 8
typedef int8_t element;
#elif CACHE_BITS == 16
typedef uint16_t element; // the bits of a float16
#else
typedef float element;
#endif

// One token's key or value, for one head.
typedef struct {
    element numbers[HEAD];
#if CACHE_BITS == 8
    float scale;
#endif
} Slot;

// Returns the factor by which a slot's numbers must be multiplied.
INLINE float scale_of(const Slot *slot) {
#if CACHE_BITS == 8
    return slot->scale;
#else
    return 1;
#endif
}

// Returns LANES numbers of a slot as float32, without the slot's scale.
INLINE vector read_vector(const element *numbers) {
#if CACHE_BITS == 32
    return *(const vector *)numbers;
#elif CACHE_BITS == 16 && defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)numbers));
#elif CACHE_BITS == 16 && defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)numbers));
#elif CACHE_BITS == 8 && defined(__AVX512F__)
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)numbers)));
#elif CACHE_BITS == 8 && defined(__AVX2__)
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)numbers)));
#elif CACHE_BITS == 16 && defined(__aarch64__)
    return (vector)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(numbers)));
#elif CACHE_BITS == 8 && defined(__aarch64__) // This reads eight bytes, and uses four.
    return (vector)vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vld1_s8(numbers)))));
#else
    vector wide;
    EACH(i, LANES)
        wide[i] = CACHE_BITS == 8 ? numbers[i] : from_float16((uint32_t)numbers[i] << 16).number;
    return wide;
#endif
}

// Returns `count` neighbouring slots in float32: the cache itself, or a widened copy in `buffer`.
// The buffer needs room for one more vector, if a head does not fill its last one.
INLINE const float *read_slots(float *buffer, const Slot *slots, int64_t count) {
    if (CACHE_BITS == 32) return (const float *)slots;
    EACH(i, count) EACH(v, CEIL(HEAD, LANES))
        ((vector *)(buffer + i * HEAD))[v] =
            read_vector(slots[i].numbers + v * LANES) * scale_of(slots + i);
    return buffer;
}

// Starts to fetch a slot into the processor's nearest cache.
INLINE void prefetch_slot(const Slot *slot) {
    UNROLLED EACH(i, CEIL(sizeof(Slot), 64)) __builtin_prefetch((const char *)slot + 64 * i);
}

// Transforms a query as the cached keys were, in place, so that its scores stay the same.
INLINE void match_cached_keys(float *query) {
    if (CACHE_BITS == 8) hadamard(query, HEAD);
}

// Undoes the cached values' transform in a weighted sum of them, in place.
INLINE void restore_values(float *output) {
    if (CACHE_BITS == 8) undo_hadamard(output, HEAD);
}

// Writes a key or a value into a slot.
INLINE void write_slot(Slot *slot, const float *numbers) {
#if CACHE_BITS == 8
    _Alignas(64) head x;
    memcpy(x, numbers, sizeof x);
    hadamard(x, HEAD);
    float step = greatest_magnitude(x, HEAD) / 127;
    EACH(d, HEAD) slot->numbers[d] = nearest(x[d] * (1 / step));
    // Attention applies a second transform: to the query for a key, and to the output for a value.
    // The two transforms together multiply the result by HEAD, which this cancels.
    slot->scale = step / HEAD;
#elif CACHE_BITS == 16
    EACH(d, HEAD) slot->numbers[d] = to_float16(numbers[d]);
#else
    memcpy(slot->numbers, numbers, sizeof(head));
#endif
}

typedef struct {
    Slot *cache;
    head *heads;
    const int64_t *slots;
    int64_t key_heads, capacity;
} Storing;

static void store_token(const void *arguments, int64_t token, int64_t thread) {
    const Storing call = *(const Storing *)arguments;
    EACH(h, call.key_heads) {
        Slot *slot = call.cache + h * call.capacity + call.slots[token];
        write_slot(slot, call.heads[token * call.key_heads + h]);
    }
}

// Writes heads[tokens][key_heads], which are keys or values, into cache[key_heads][capacity].
// Token i goes into slots[i].
void store(int64_t threads, Slot *cache, head *heads, const int64_t *slots, int64_t tokens,
           int64_t key_heads, int64_t capacity) {
    Storing call = {cache, heads, slots, key_heads, capacity};
    parallel_for(threads, tokens, store_token, &call);
}
