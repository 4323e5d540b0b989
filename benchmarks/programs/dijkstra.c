/* Shortest paths by Dijkstra's algorithm with an indexed binary heap.
 *
 * Builds a road map (a grid of one-way streets, some missing, plus a few
 * motorways) and finds the distances from several random sources.
 *
 * Checks: no road can shorten any distance and every reached town has a road
 * from its predecessor that accounts for its distance, which together prove
 * the distances right; the first source is also solved by Bellman-Ford.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 80, TOWNS = SIDE * SIDE, MOTORWAYS = 200, ROADS = 4 * TOWNS + MOTORWAYS };
enum { SOURCES = 50, UNREACHED = 1000000000, NONE = -1 };

typedef struct {
    int to, length;
} Road;

/* The roads out of town t are roads[first[t]] up to roads[first[t + 1]]. */
typedef struct {
    int first[TOWNS + 1];
    Road roads[ROADS];
} Map;

typedef struct {
    int distance[TOWNS], previous[TOWNS];
    int heap[TOWNS], slot[TOWNS], queued;
} Search;

static uint64_t random_state = 10;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static void build_map(Map *map) {
    static const int steps[4][2] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    int count = 0;
    for (int town = 0; town < TOWNS; town++) {
        map->first[town] = count;
        for (int i = 0; i < 4; i++) {
            int x = town % SIDE + steps[i][0], y = town / SIDE + steps[i][1];
            if (x < 0 || x >= SIDE || y < 0 || y >= SIDE || random_below(7) == 0) continue;
            map->roads[count++] = (Road){y * SIDE + x, 1 + (int)random_below(100)};
        }
        if (town % (TOWNS / MOTORWAYS) == 0) {
            int to = (int)random_below(TOWNS);
            map->roads[count++] = (Road){to, 200 + (int)random_below(400)};
        }
    }
    map->first[TOWNS] = count;
}

static void place(Search *s, int town, int slot) {
    s->heap[slot] = town;
    s->slot[town] = slot;
}

static void push_or_raise(Search *s, int town) {
    int slot = s->slot[town] == NONE ? s->queued++ : s->slot[town];
    while (slot > 0 && s->distance[town] < s->distance[s->heap[(slot - 1) / 2]]) {
        place(s, s->heap[(slot - 1) / 2], slot);
        slot = (slot - 1) / 2;
    }
    place(s, town, slot);
}

static int pop_nearest(Search *s) {
    int nearest = s->heap[0], moved = s->heap[--s->queued], slot = 0;
    for (int child = 1; child < s->queued; child = 2 * slot + 1) {
        if (child + 1 < s->queued && s->distance[s->heap[child + 1]] < s->distance[s->heap[child]])
            child++;
        if (s->distance[s->heap[child]] >= s->distance[moved]) break;
        place(s, s->heap[child], slot);
        slot = child;
    }
    place(s, moved, slot);
    s->slot[nearest] = NONE;
    return nearest;
}

static void dijkstra(const Map *map, int source, Search *s) {
    for (int town = 0; town < TOWNS; town++) {
        s->distance[town] = UNREACHED;
        s->previous[town] = s->slot[town] = NONE;
    }
    s->queued = s->distance[source] = 0;
    push_or_raise(s, source);
    while (s->queued > 0) {
        int town = pop_nearest(s);
        for (int i = map->first[town]; i < map->first[town + 1]; i++) {
            Road road = map->roads[i];
            if (s->distance[town] + road.length >= s->distance[road.to]) continue;
            s->distance[road.to] = s->distance[town] + road.length;
            s->previous[road.to] = town;
            push_or_raise(s, road.to);
        }
    }
}

static void bellman_ford(const Map *map, int source, int *distance) {
    for (int town = 0; town < TOWNS; town++) distance[town] = town == source ? 0 : UNREACHED;
    for (bool changed = true; changed;) {
        changed = false;
        for (int town = 0; town < TOWNS; town++) {
            for (int i = map->first[town]; i < map->first[town + 1]; i++) {
                Road road = map->roads[i];
                if (distance[town] + road.length >= distance[road.to]) continue;
                distance[road.to] = distance[town] + road.length;
                changed = true;
            }
        }
    }
}

static bool is_shortest(const Map *map, int source, const Search *s) {
    bool explained[TOWNS] = {false};
    for (int town = 0; town < TOWNS; town++) {
        for (int i = map->first[town]; i < map->first[town + 1]; i++) {
            int to = map->roads[i].to, through = s->distance[town] + map->roads[i].length;
            if (through < s->distance[to]) return false;
            if (through == s->distance[to] && s->previous[to] == town) explained[to] = true;
        }
    }
    for (int town = 0; town < TOWNS; town++)
        if (!explained[town] && s->distance[town] != (town == source ? 0 : UNREACHED)) return false;
    return s->distance[source] == 0;
}

static int fail(const char *message) {
    fprintf(stderr, "dijkstra: %s\n", message);
    return 1;
}

int main(void) {
    static Map map;
    static Search search;
    static int reference[TOWNS];
    int reached = 0, farthest = 0;
    uint32_t checksum = 0;
    build_map(&map);
    for (int round = 0; round < SOURCES; round++) {
        int source = (int)random_below(TOWNS);
        dijkstra(&map, source, &search);
        if (!is_shortest(&map, source, &search)) return fail("a distance is not the shortest");
        if (round == 0) {
            bellman_ford(&map, source, reference);
            if (memcmp(reference, search.distance, sizeof reference) != 0)
                return fail("Bellman-Ford disagrees");
        }
        for (int town = 0; town < TOWNS; town++) {
            int distance = search.distance[town];
            if (distance == UNREACHED) continue;
            reached++;
            if (distance > farthest) farthest = distance;
            checksum = checksum * 31 + (uint32_t)distance;
        }
    }
    printf("towns %d, roads %d\n", TOWNS, map.first[TOWNS]);
    printf("reached %d, farthest %d\n", reached, farthest);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
