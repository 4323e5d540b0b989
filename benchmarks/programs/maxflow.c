/* Maximum flow by Dinic's algorithm.
 *
 * Solves random layered networks that also have some arcs between arbitrary
 * nodes.
 *
 * Checks: the flow respects every capacity, is conserved at every inner node,
 * and equals the capacity of a cut, which proves it maximal; and a small
 * hand-written network has its known flow.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { NETWORKS = 24, LAYERS = 16, WIDTH = 40, FAN_OUT = 4, STRAY_ARCS = 200 };
enum { SOURCE = 0, SINK = 1, INNER = LAYERS * WIDTH, NODES = INNER + 2 };
enum { ARCS = 2 * (INNER * FAN_OUT + 2 * WIDTH + STRAY_ARCS), NONE = -1, UNLIMITED = 1 << 30 };

/* Arcs come in pairs: the reverse of arc i is arc i ^ 1. */
typedef struct {
    int to, next, capacity, flow;
} Arc;

typedef struct {
    Arc arcs[ARCS];
    int arc_count;
    int first[NODES], untried[NODES], level[NODES];
    int phases, paths;
} Network;

static uint64_t random_state = 11;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static void clear(Network *net) {
    net->arc_count = 0;
    for (int node = 0; node < NODES; node++) net->first[node] = NONE;
}

static void add_arc(Network *net, int from, int to, int capacity) {
    net->arcs[net->arc_count] = (Arc){to, net->first[from], capacity, 0};
    net->first[from] = net->arc_count++;
}

static void join(Network *net, int from, int to, int capacity) {
    add_arc(net, from, to, capacity);
    add_arc(net, to, from, 0);
}

static int spare(const Arc *arc) { return arc->capacity - arc->flow; }

/* Numbers the nodes by their distance from the source over unfilled arcs. */
static bool assign_levels(Network *net) {
    int queue[NODES], head = 0, tail = 0;
    for (int node = 0; node < NODES; node++) {
        net->level[node] = NONE;
        net->untried[node] = net->first[node];
    }
    net->level[SOURCE] = 0;
    queue[tail++] = SOURCE;
    while (head < tail) {
        int node = queue[head++];
        for (int i = net->first[node]; i != NONE; i = net->arcs[i].next) {
            const Arc *arc = &net->arcs[i];
            if (spare(arc) == 0 || net->level[arc->to] != NONE) continue;
            net->level[arc->to] = net->level[node] + 1;
            queue[tail++] = arc->to;
        }
    }
    return net->level[SINK] != NONE;
}

static int augment(Network *net, int node, int limit) {
    if (node == SINK) return limit;
    for (int *i = &net->untried[node]; *i != NONE; *i = net->arcs[*i].next) {
        Arc *arc = &net->arcs[*i];
        if (spare(arc) == 0 || net->level[arc->to] != net->level[node] + 1) continue;
        int sent = augment(net, arc->to, limit < spare(arc) ? limit : spare(arc));
        if (sent > 0) {
            arc->flow += sent;
            net->arcs[*i ^ 1].flow -= sent;
            return sent;
        }
    }
    return 0;
}

static int max_flow(Network *net) {
    int total = 0;
    for (; assign_levels(net); net->phases++)
        for (int sent; (sent = augment(net, SOURCE, UNLIMITED)) > 0; net->paths++) total += sent;
    return total;
}

/* The last search's levels mark the source's side of the cut. */
static bool is_maximal(const Network *net, int total) {
    int gain[NODES] = {0}, cut = 0;
    for (int i = 0; i < net->arc_count; i += 2) {
        const Arc *arc = &net->arcs[i];
        int from = net->arcs[i + 1].to;
        if (arc->flow < 0 || arc->flow > arc->capacity) return false;
        gain[from] -= arc->flow;
        gain[arc->to] += arc->flow;
        if (net->level[from] != NONE && net->level[arc->to] == NONE) cut += arc->capacity;
    }
    for (int node = 2; node < NODES; node++)
        if (gain[node] != 0) return false;
    return gain[SINK] == total && cut == total;
}

static int node_at(int layer, int row) { return 2 + layer * WIDTH + row; }

static void random_network(Network *net) {
    clear(net);
    for (int row = 0; row < WIDTH; row++) {
        join(net, SOURCE, node_at(0, row), 100 + (int)random_below(300));
        join(net, node_at(LAYERS - 1, row), SINK, 100 + (int)random_below(300));
    }
    for (int layer = 0; layer + 1 < LAYERS; layer++) {
        for (int i = 0; i < WIDTH * FAN_OUT; i++) {
            int to = node_at(layer + 1, (int)random_below(WIDTH));
            join(net, node_at(layer, i / FAN_OUT), to, 1 + (int)random_below(100));
        }
    }
    for (int i = 0; i < STRAY_ARCS; i++) {
        int from = 2 + (int)random_below(INNER);
        int to = 2 + (int)random_below(INNER);
        join(net, from, to, 1 + (int)random_below(20));
    }
}

static int fail(const char *message) {
    fprintf(stderr, "maxflow: %s\n", message);
    return 1;
}

int main(void) {
    static const int known[][3] = {
        {SOURCE, 2, 9}, {SOURCE, 3, 4}, {2, 3, 3}, {2, SINK, 5}, {3, SINK, 10},
    };
    static Network net;
    clear(&net);
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        join(&net, known[i][0], known[i][1], known[i][2]);
    if (max_flow(&net) != 12) return fail("the known network has the wrong flow");

    int total = 0;
    uint32_t checksum = 0;
    for (int round = 0; round < NETWORKS; round++) {
        random_network(&net);
        int flow = max_flow(&net);
        if (!is_maximal(&net, flow)) return fail("a flow is invalid or not maximal");
        total += flow;
        for (int i = 0; i < net.arc_count; i += 2)
            checksum = checksum * 31 + (uint32_t)net.arcs[i].flow;
    }
    printf("networks %d, total flow %d\n", NETWORKS, total);
    printf("phases %d, paths %d\n", net.phases, net.paths);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
