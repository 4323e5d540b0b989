/* A B-tree map with insertion, lookup and deletion.
 *
 * Runs a random mix of operations, in phases that grow and shrink the tree.
 * Nodes are split and refilled on the way down, so no operation backtracks.
 *
 * Checks: every answer equals that of a plain array; after each phase the keys
 * are in order, every node is at least half full and all leaves are equally
 * deep; and deleting every key leaves a single empty node.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_ITEMS = 3, MAX_ITEMS = 2 * MIN_ITEMS + 1, KEYS = 20000, PHASES = 8, OPERATIONS = 32000 };

typedef struct {
    int key;
    uint32_t value; /* never zero, which stands for "absent" */
} Item;

typedef struct Node {
    int count;
    Item items[MAX_ITEMS];
    struct Node *children[MAX_ITEMS + 1]; /* all NULL in a leaf */
} Node;

static int splits, merges, live_nodes;

static uint64_t random_state = 13;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static Node *new_node(void) {
    Node *node = calloc(1, sizeof *node);
    if (!node) {
        fputs("btree: out of memory\n", stderr);
        exit(1);
    }
    live_nodes++;
    return node;
}

static void free_node(Node *node) {
    live_nodes--;
    free(node);
}

static bool is_leaf(const Node *node) { return !node->children[0]; }

static int position(const Node *node, int key) {
    int at = 0;
    while (at < node->count && node->items[at].key < key) at++;
    return at;
}

static bool holds(const Node *node, int at, int key) {
    return at < node->count && node->items[at].key == key;
}

static void insert_at(Node *node, int at, Item item, int child_at, Node *child) {
    for (int i = node->count; i > at; i--) node->items[i] = node->items[i - 1];
    for (int i = node->count + 1; i > child_at; i--) node->children[i] = node->children[i - 1];
    node->items[at] = item;
    node->children[child_at] = child;
    node->count++;
}

static Item remove_at(Node *node, int at, int child_at) {
    Item item = node->items[at];
    node->count--;
    for (int i = at; i < node->count; i++) node->items[i] = node->items[i + 1];
    for (int i = child_at; i <= node->count; i++) node->children[i] = node->children[i + 1];
    return item;
}

static uint32_t lookup(const Node *node, int key) {
    while (node) {
        int at = position(node, key);
        if (holds(node, at, key)) return node->items[at].value;
        node = node->children[at];
    }
    return 0;
}

static void split_child(Node *parent, int at) {
    Node *left = parent->children[at], *right = new_node();
    memcpy(right->items, left->items + MIN_ITEMS + 1, MIN_ITEMS * sizeof(Item));
    memcpy(right->children, left->children + MIN_ITEMS + 1, (MIN_ITEMS + 1) * sizeof(Node *));
    left->count = right->count = MIN_ITEMS;
    insert_at(parent, at, left->items[MIN_ITEMS], at + 1, right);
    splits++;
}

static void put(Node **root, Item item) {
    if ((*root)->count == MAX_ITEMS) {
        Node *top = new_node();
        top->children[0] = *root;
        split_child(top, 0);
        *root = top;
    }
    for (Node *node = *root;;) {
        int at = position(node, item.key);
        if (holds(node, at, item.key)) {
            node->items[at] = item;
            return;
        }
        if (is_leaf(node)) {
            insert_at(node, at, item, at, NULL);
            return;
        }
        if (node->children[at]->count == MAX_ITEMS)
            split_child(node, at);
        else
            node = node->children[at];
    }
}

static void merge_children(Node *parent, int at) {
    Node *left = parent->children[at], *right = parent->children[at + 1];
    left->items[MIN_ITEMS] = remove_at(parent, at, at + 1);
    memcpy(left->items + MIN_ITEMS + 1, right->items, MIN_ITEMS * sizeof(Item));
    memcpy(left->children + MIN_ITEMS + 1, right->children, (MIN_ITEMS + 1) * sizeof(Node *));
    left->count = MAX_ITEMS;
    free_node(right);
    merges++;
}

/* Gives a minimal child an item to spare, from a sibling or by a merge. */
static void refill_child(Node *parent, int at) {
    Node *child = parent->children[at];
    Node *left = at > 0 ? parent->children[at - 1] : NULL;
    Node *right = at < parent->count ? parent->children[at + 1] : NULL;
    if (left && left->count > MIN_ITEMS) {
        insert_at(child, 0, parent->items[at - 1], 0, left->children[left->count]);
        parent->items[at - 1] = remove_at(left, left->count - 1, left->count);
    } else if (right && right->count > MIN_ITEMS) {
        insert_at(child, child->count, parent->items[at], child->count + 1, right->children[0]);
        parent->items[at] = remove_at(right, 0, 0);
    } else {
        merge_children(parent, right ? at : at - 1);
    }
}

static Item largest(const Node *node) {
    while (!is_leaf(node)) node = node->children[node->count];
    return node->items[node->count - 1];
}

static void erase(Node **root, int key) {
    Node *node = *root;
    int at = position(node, key);
    for (; !is_leaf(node); at = position(node, key)) {
        if (node->children[at]->count == MIN_ITEMS) {
            refill_child(node, at);
            continue;
        }
        if (holds(node, at, key)) {
            node->items[at] = largest(node->children[at]);
            key = node->items[at].key;
        }
        node = node->children[at];
    }
    if (holds(node, at, key)) remove_at(node, at, at);
    if ((*root)->count == 0 && !is_leaf(*root)) {
        Node *old = *root;
        *root = old->children[0];
        free_node(old);
    }
}

static int height(const Node *node) { return node ? 1 + height(node->children[0]) : 0; }

/* Whether the subtree has the given height and only keys between low and high. */
static bool is_valid(const Node *node, int levels, int fewest, int low, int high) {
    if (!node || levels == 0) return !node && levels == 0;
    if (node->count < fewest || node->count > MAX_ITEMS) return false;
    for (int i = 0; i <= node->count; i++) {
        int bound = i < node->count ? node->items[i].key : high;
        if (bound <= low || !is_valid(node->children[i], levels - 1, MIN_ITEMS, low, bound))
            return false;
        low = bound;
    }
    return true;
}

static int fail(const char *message) {
    fprintf(stderr, "btree: %s\n", message);
    return 1;
}

int main(void) {
    static uint32_t expected[KEYS];
    Node *root = new_node();
    uint32_t checksum = 0;
    for (int phase = 0; phase < PHASES; phase++) {
        uint32_t put_share = phase % 2 ? 1 : 7;
        for (int i = 0; i < OPERATIONS; i++) {
            int key = (int)random_below(KEYS);
            uint32_t value = lookup(root, key);
            if (value != expected[key]) return fail("a lookup differs from the array");
            checksum = checksum * 31 + value;
            expected[key] = random_below(8) < put_share ? 1 + random_below(1000000) : 0;
            if (expected[key])
                put(&root, (Item){key, expected[key]});
            else
                erase(&root, key);
        }
        if (!is_valid(root, height(root), 0, -1, KEYS)) return fail("the tree is malformed");
    }
    printf("height %d, nodes %d\n", height(root), live_nodes);

    for (int key = 0; key < KEYS; key++) erase(&root, key);
    if (root->count != 0 || live_nodes != 1) return fail("the emptied tree is not empty");
    free_node(root);
    printf("splits %d, merges %d\n", splits, merges);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
