/* A regular expression matcher for literals, '.', '|', '*', '+', '?' and groups.
 *
 * Parses random patterns, compiles them to a nondeterministic automaton, and
 * runs all of its threads in step over random texts. A match is of the whole
 * text.
 *
 * Checks: every answer equals that of a second matcher, which walks the syntax
 * tree with sets of text positions, and hand-written cases have their known
 * answers.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { PATTERNS = 1200, TEXTS = 60, MAX_TEXT = 16, MAX_PATTERN = 256, MAX_NODES = 512 };

typedef enum { EMPTY, LITERAL, SEQUENCE, EITHER, STAR, PLUS, OPTIONAL } Kind;

typedef struct Node {
    Kind kind;
    char letter;
    const struct Node *left, *right;
} Node;

typedef struct {
    enum { ACCEPT, CONSUME, SPLIT } action;
    char letter;
    int next, other;
} State;

typedef struct {
    const char *at;
    Node nodes[MAX_NODES];
    State states[MAX_NODES];
    int node_count, state_count, start;
    const Node *root;
} Regex;

typedef struct {
    int states[MAX_NODES];
    bool seen[MAX_NODES];
    int count;
} Threads;

static uint64_t random_state = 5;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static const Node *add_node(Regex *re, Node node) {
    re->nodes[re->node_count] = node;
    return &re->nodes[re->node_count++];
}

static const Node *parse_alternatives(Regex *re);

static const Node *parse_repeat(Regex *re) {
    char c = *re->at++;
    const Node *node = c == '(' ? parse_alternatives(re) : add_node(re, (Node){LITERAL, c, 0, 0});
    if (c == '(' && *re->at == ')') re->at++;
    for (; *re->at == '*' || *re->at == '+' || *re->at == '?'; re->at++) {
        Kind kind = *re->at == '*' ? STAR : *re->at == '+' ? PLUS : OPTIONAL;
        node = add_node(re, (Node){.kind = kind, .left = node});
    }
    return node;
}

static const Node *parse_alternatives(Regex *re) {
    const Node *node = add_node(re, (Node){.kind = EMPTY});
    while (*re->at && *re->at != '|' && *re->at != ')') {
        const Node *next = parse_repeat(re);
        node = add_node(re, (Node){.kind = SEQUENCE, .left = node, .right = next});
    }
    if (*re->at != '|') return node;
    re->at++;
    const Node *rest = parse_alternatives(re);
    return add_node(re, (Node){.kind = EITHER, .left = node, .right = rest});
}

static int add_state(Regex *re, State state) {
    re->states[re->state_count] = state;
    return re->state_count++;
}

/* Returns a state that matches the node and then carries on at `next`. */
static int emit(Regex *re, const Node *node, int next) {
    switch (node->kind) {
    case EMPTY: return next;
    case LITERAL: return add_state(re, (State){CONSUME, node->letter, next, 0});
    case SEQUENCE: return emit(re, node->left, emit(re, node->right, next));
    case EITHER:
    case OPTIONAL: {
        int first = emit(re, node->left, next);
        int second = node->right ? emit(re, node->right, next) : next;
        return add_state(re, (State){SPLIT, 0, first, second});
    }
    default: {
        int loop = add_state(re, (State){SPLIT, 0, 0, next});
        int body = emit(re, node->left, loop);
        re->states[loop].next = body;
        return node->kind == STAR ? loop : body;
    }
    }
}

static void compile(Regex *re, const char *pattern) {
    re->at = pattern;
    re->node_count = re->state_count = 0;
    re->root = parse_alternatives(re);
    re->start = emit(re, re->root, add_state(re, (State){.action = ACCEPT}));
}

static void clear_threads(const Regex *re, Threads *threads) {
    threads->count = 0;
    memset(threads->seen, 0, (size_t)re->state_count * sizeof(bool));
}

static void add_thread(const Regex *re, Threads *threads, int index) {
    if (threads->seen[index]) return;
    threads->seen[index] = true;
    const State *state = &re->states[index];
    if (state->action == SPLIT) {
        add_thread(re, threads, state->next);
        add_thread(re, threads, state->other);
    } else if (state->action == CONSUME) {
        threads->states[threads->count++] = index;
    }
}

static bool matches(const Regex *re, const char *text) {
    Threads lists[2], *now = &lists[0], *next = &lists[1];
    clear_threads(re, now);
    add_thread(re, now, re->start);
    for (; *text; text++) {
        clear_threads(re, next);
        for (int i = 0; i < now->count; i++) {
            const State *state = &re->states[now->states[i]];
            if (state->letter == '.' || state->letter == *text) add_thread(re, next, state->next);
        }
        Threads *spent = now;
        now = next;
        next = spent;
    }
    return now->seen[0]; /* the accepting state is added first */
}

/* The positions at which the node can end if it starts at one of `starts`. */
static uint32_t reachable(const Node *node, const char *text, uint32_t starts) {
    if (!starts) return 0;
    uint32_t ends = 0;
    switch (node->kind) {
    case EMPTY: return starts;
    case LITERAL:
        for (int i = 0; text[i]; i++)
            if (node->letter == '.' || node->letter == text[i]) ends |= 1u << i;
        return (ends & starts) << 1;
    case SEQUENCE: return reachable(node->right, text, reachable(node->left, text, starts));
    case EITHER: return reachable(node->left, text, starts) | reachable(node->right, text, starts);
    case OPTIONAL: return starts | reachable(node->left, text, starts);
    default:
        for (uint32_t fresh = starts; fresh; ends |= fresh)
            fresh = reachable(node->left, text, fresh) & ~ends;
        return node->kind == STAR ? ends | starts : ends;
    }
}

static char *random_pattern(char *out, int depth) {
    for (uint32_t items = 1 + random_below(3); items > 0; items--) {
        if (depth > 0 && random_below(2)) {
            *out++ = '(';
            out = random_pattern(out, depth - 1);
            *out++ = '|';
            *out++ = "abc"[random_below(3)];
            *out++ = ')';
        } else {
            *out++ = "abc."[random_below(4)];
        }
        if (random_below(3)) *out++ = "**+?"[random_below(4)];
    }
    *out = '\0';
    return out;
}

static int fail(const char *message) {
    fprintf(stderr, "regex: %s\n", message);
    return 1;
}

int main(void) {
    static const struct {
        const char *pattern, *accepted, *rejected;
    } known[] = {
        {"(a|b)*abb", "babaabb", "abab"}, {"colou?r", "color", "colouur"},
        {"(ab)+|c", "abab", "abc"},       {"(a*)*", "", "ab"},
        {"a.c", "a-c", "ac"},
    };
    static Regex re;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        compile(&re, known[i].pattern);
        if (!matches(&re, known[i].accepted) || matches(&re, known[i].rejected))
            return fail("a known case has the wrong answer");
    }

    int matched = 0, states = 0;
    uint32_t checksum = 0;
    for (int i = 0; i < PATTERNS; i++) {
        char pattern[MAX_PATTERN], text[MAX_TEXT];
        random_pattern(pattern, 2);
        compile(&re, pattern);
        states += re.state_count;
        for (int j = 0; j < TEXTS; j++) {
            uint32_t length = random_below(MAX_TEXT);
            for (uint32_t k = 0; k < length; k++) text[k] = "abc"[random_below(3)];
            text[length] = '\0';
            bool found = matches(&re, text);
            if (found != (reachable(re.root, text, 1) >> length & 1))
                return fail("the two matchers disagree");
            matched += found;
            checksum = checksum * 31 + found;
        }
    }
    printf("patterns %d, states %d\n", PATTERNS, states);
    printf("matched %d of %d texts\n", matched, PATTERNS * TEXTS);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
