// meshoptimizer on a hilly grid: indexing, reordering, strips, both codecs, and simplification.
#include <initializer_list>

#include "driver.h"
#include "meshoptimizer.h"

namespace {

struct Vertex {
    float x, y, z;
};

constexpr unsigned SIDE = 24, CORNERS = 6 * SIDE * SIDE, VERTICES = (SIDE + 1) * (SIDE + 1);

Vertex soup[CORNERS], vertices[VERTICES], decoded[VERTICES];
unsigned indices[CORNERS], other[2 * CORNERS], third[6 * CORNERS];
unsigned char packed[32 * CORNERS];

// A sum over triangles that ignores their order, and which corner comes first.
unsigned fingerprint(const unsigned *corners, size_t count) {
    unsigned sum = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned next = corners[i % 3 == 2 ? i - 2 : i + 1];
        sum += (corners[i] * 31 + 7) * (next * next + 3);
    }
    return sum;
}

unsigned cache_misses() {
    return meshopt_analyzeVertexCache(indices, CORNERS, VERTICES, 16, 0, 0).vertices_transformed;
}

void make_mesh() {
    for (unsigned i = 0; i < CORNERS; i++) {
        unsigned cell = i / 6 * 101 % (SIDE * SIDE);
        unsigned x = cell % SIDE + (0b011010 >> i % 6 & 1), y = cell / SIDE + (0b110100 >> i % 6 & 1);
        soup[i] = {float(x), float(y), float((x * x + 3 * y * y) % 64 * (x > 8)) / 64};
    }
    CHECK(meshopt_generateVertexRemap(other, nullptr, CORNERS, soup, CORNERS, sizeof(Vertex)) == VERTICES);
    meshopt_remapVertexBuffer(vertices, soup, CORNERS, sizeof(Vertex), other);
    meshopt_remapIndexBuffer(indices, nullptr, CORNERS, other);
}

void reorder() {
    unsigned triangles = fingerprint(indices, CORNERS), misses = cache_misses();
    meshopt_optimizeVertexCache(indices, indices, CORNERS, VERTICES);
    meshopt_optimizeOverdraw(indices, indices, CORNERS, &vertices[0].x, VERTICES, sizeof(Vertex), 1.05f);
    CHECK(fingerprint(indices, CORNERS) == triangles && cache_misses() < misses / 2);
    CHECK(meshopt_optimizeVertexFetch(vertices, indices, CORNERS, vertices, VERTICES, sizeof(Vertex)) == VERTICES);
    absorb(indices, sizeof indices);
    report("order");
}

void make_strips() {
    size_t length = meshopt_stripify(other, indices, CORNERS, VERTICES, ~0u);
    size_t count = meshopt_unstripify(third, other, length, ~0u);
    CHECK(count == CORNERS && fingerprint(third, count) == fingerprint(indices, CORNERS));
    absorb(other, length * sizeof *other);
    report("strips");
}

void encode() {
    size_t size = meshopt_encodeIndexBuffer(packed, sizeof packed, indices, CORNERS);
    CHECK(size > 0 && meshopt_decodeIndexBuffer(other, CORNERS, packed, size) == 0);
    CHECK(fingerprint(other, CORNERS) == fingerprint(indices, CORNERS));
    absorb(packed, size);
    for (int level = 0; level < 4; level++) {
        size = meshopt_encodeVertexBufferLevel(packed, sizeof packed, vertices, VERTICES, sizeof(Vertex), level,
                                               level > 0);
        CHECK(size > 0 && meshopt_decodeVertexBuffer(decoded, VERTICES, sizeof(Vertex), packed, size) == 0);
        CHECK(memcmp(vertices, decoded, sizeof vertices) == 0);
        CHECK(meshopt_decodeVertexBuffer(decoded, VERTICES, sizeof(Vertex), packed, size / 2) != 0);
        absorb(packed, size);
    }
    report("codecs");
}

void simplify() {
    for (unsigned options : {0, +meshopt_SimplifyLockBorder, meshopt_SimplifySparse | meshopt_SimplifyPrune}) {
        float error;
        size_t count = meshopt_simplify(other, indices, CORNERS, &vertices[0].x, VERTICES, sizeof(Vertex),
                                        CORNERS / 4, 0.05f, options, &error);
        CHECK(count > 0 && count <= CORNERS / 4 && error <= 0.05f);
        absorb(other, count * sizeof *other);
        report("simplified");
    }
}

} // namespace

static void exercise() {
    make_mesh();
    reorder();
    make_strips();
    encode();
    simplify();
}
