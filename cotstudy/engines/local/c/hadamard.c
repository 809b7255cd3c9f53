// The Hadamard transform, which prepares numbers for rounding to 8 bits.
//
// Numbers that share a scale are rounded as coarsely as the largest of them requires, and a model's
// activations have outliers. The transform spreads each number evenly over all the others:
//
//     [ 0  9  0  0 ]  ->  [ 9  -9  9  -9 ]
//
// It is a rotation, times the square root of the count. So if both sides of a dot product are
// transformed, the product is only multiplied by the count (QuaRot, Ashkboos et al. 2024).

// Negates a fixed, irregular half of the numbers. Without that, the transform would turn numbers
// that are all alike into one outlier.
INLINE void flip_signs(float *numbers, int count) {
    UNROLLED EACH(v, count / LANES) {
        integers sign_bits;
        UNROLLED EACH(i, LANES) {
            uint32_t index = v * LANES + i;
            sign_bits[i] = index * index * 2654435761u & 0x80000000; // the top bit of a hash
        }
        ((integers *)numbers)[v] ^= sign_bits;
    }
}

// Replaces each two numbers that are `distance` apart with their sum and their difference, for the
// distances 1, 2, 4 and so on. `count` is a power of two, and at least LANES.
INLINE void add_and_subtract_pairs(float *numbers, int count) {
    vector *vectors = (vector *)numbers;
    UNROLLED for (int distance = 1; distance < LANES; distance *= 2) // within a vector
        UNROLLED EACH(v, count / LANES) {
            vector partners, signs;
            UNROLLED EACH(i, LANES) {
                partners[i] = vectors[v][i ^ distance];
                signs[i] = i & distance ? -1 : 1;
            }
            vectors[v] = partners + signs * vectors[v];
        }
    UNROLLED for (int distance = 1; distance < count / LANES; distance *= 2) // between vectors
        UNROLLED EACH(v, count / LANES) if (!(v & distance)) {
            vector first = vectors[v];
            vector second = vectors[v + distance];
            vectors[v] = first + second;
            vectors[v + distance] = first - second;
        }
}

INLINE void hadamard(float *numbers, int count) {
    flip_signs(numbers, count);
    add_and_subtract_pairs(numbers, count);
}

// Undoes `hadamard`, except that the numbers end up multiplied by `count`.
INLINE void undo_hadamard(float *numbers, int count) {
    add_and_subtract_pairs(numbers, count);
    flip_signs(numbers, count);
}

// Rounds to the nearest integer. Adding 1.5 * 2^23 leaves that in a float32's lowest bits.
INLINE int32_t nearest(float x) { return (word){x + 0x1.8p23f}.bits - (word){0x1.8p23f}.bits; }

// Returns the greatest magnitude, never quite 0. It is NaN if any number is NaN or infinite.
INLINE float greatest_magnitude(const float *numbers, int count) {
    // Magnitudes sort as their bits do, with NaN last. Compilers vectorise integers more readily.
    int32_t greatest_bits = (word){1e-30f}.bits;
    EACH(k, count) {
        int32_t magnitude_bits = (word){numbers[k]}.bits & 0x7fffffff;
        greatest_bits = MAX(magnitude_bits, greatest_bits);
    }
    float greatest = (word){.bits = greatest_bits}.number;
    return greatest + 0 * greatest; // which turns infinity into NaN
}
