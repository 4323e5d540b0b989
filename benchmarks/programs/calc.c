/* An expression parser and evaluator over 32-bit unsigned integers.
 *
 * Generates random expression trees, prints them with as few parentheses as
 * precedence allows, and evaluates the text by precedence climbing. Arithmetic
 * wraps, and dividing by zero gives zero.
 *
 * Checks: the value of each text equals that of the tree it was printed from,
 * hand-written expressions have their known values, and malformed ones are
 * rejected.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { EXPRESSIONS = 7500, BINDINGS = 4, VARIABLES = 8, DEPTH = 6, MAX_NODES = 2 << DEPTH };
enum { UNARY_PRECEDENCE = 7 };

typedef enum { CONSTANT, VARIABLE, NEGATE, BINARY } Kind;

typedef struct Node {
    Kind kind;
    char symbol;
    uint32_t value;
    const struct Node *left, *right;
} Node;

typedef struct {
    const char *at;
    const uint32_t *variables;
    bool failed;
} Parser;

static uint64_t random_state = 4;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

/* Zero if the character is not a binary operator. */
static int precedence(char symbol) {
    switch (symbol) {
    case '|': return 1;
    case '^': return 2;
    case '&': return 3;
    case '<': return 4;
    case '+':
    case '-': return 5;
    case '*':
    case '/':
    case '%': return 6;
    default: return 0;
    }
}

static uint32_t apply(char symbol, uint32_t a, uint32_t b) {
    switch (symbol) {
    case '|': return a | b;
    case '^': return a ^ b;
    case '&': return a & b;
    case '<': return a < b;
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return b ? a / b : 0;
    default: return b ? a % b : 0;
    }
}

static char peek(Parser *p) {
    while (*p->at == ' ') p->at++;
    return *p->at;
}

static uint32_t parse_expression(Parser *p, int lowest);

static uint32_t parse_operand(Parser *p) {
    char c = peek(p);
    uint32_t value = 0;
    if (c >= '0' && c <= '9') {
        while (*p->at >= '0' && *p->at <= '9') value = value * 10 + (uint32_t)(*p->at++ - '0');
    } else if (c >= 'a' && c < 'a' + VARIABLES) {
        value = p->variables[*p->at++ - 'a'];
    } else if (c == '-') {
        p->at++;
        value = 0u - parse_operand(p);
    } else if (c == '(') {
        p->at++;
        value = parse_expression(p, 1);
        if (peek(p) == ')')
            p->at++;
        else
            p->failed = true;
    } else {
        p->failed = true;
    }
    return value;
}

static uint32_t parse_expression(Parser *p, int lowest) {
    uint32_t left = parse_operand(p);
    while (!p->failed && precedence(peek(p)) >= lowest) {
        char symbol = *p->at++;
        uint32_t right = parse_expression(p, precedence(symbol) + 1);
        left = apply(symbol, left, right);
    }
    return left;
}

static bool evaluate_text(const char *text, const uint32_t *variables, uint32_t *result) {
    Parser parser = {text, variables, false};
    *result = parse_expression(&parser, 1);
    return !parser.failed && peek(&parser) == '\0';
}

static uint32_t evaluate_tree(const Node *node, const uint32_t *variables) {
    switch (node->kind) {
    case CONSTANT: return node->value;
    case VARIABLE: return variables[node->value];
    case NEGATE: return ~evaluate_tree(node->left, variables) + 1;
    default:
        return apply(node->symbol, evaluate_tree(node->left, variables),
                     evaluate_tree(node->right, variables));
    }
}

static const Node *random_tree(Node **pool, int depth) {
    Node *node = (*pool)++;
    uint32_t choice = random_below(depth ? 16 : 2);
    *node = (Node){.kind = choice < BINARY ? (Kind)choice : BINARY};
    if (node->kind == CONSTANT) node->value = random_below(100000);
    if (node->kind == VARIABLE) node->value = random_below(VARIABLES);
    if (node->kind >= NEGATE) node->left = random_tree(pool, depth - 1);
    if (node->kind == BINARY) {
        node->symbol = "+++---**/%^^|&<"[random_below(15)];
        node->right = random_tree(pool, depth - 1);
    }
    return node;
}

static char *print_number(char *out, uint32_t n) {
    if (n >= 10) out = print_number(out, n / 10);
    *out = (char)('0' + n % 10);
    return out + 1;
}

static char *print_tree(char *out, const Node *node, int lowest) {
    if (node->kind == CONSTANT) return print_number(out, node->value);
    if (node->kind == VARIABLE) {
        *out = (char)('a' + node->value);
        return out + 1;
    }
    if (node->kind == NEGATE) {
        *out = '-';
        return print_tree(out + 1, node->left, UNARY_PRECEDENCE);
    }
    int own = precedence(node->symbol);
    if (own < lowest) *out++ = '(';
    out = print_tree(out, node->left, own);
    *out++ = ' ';
    *out++ = node->symbol;
    *out++ = ' ';
    out = print_tree(out, node->right, own + 1);
    if (own < lowest) *out++ = ')';
    return out;
}

static int fail(const char *message) {
    fprintf(stderr, "calc: %s\n", message);
    return 1;
}

int main(void) {
    static const struct {
        const char *text;
        uint32_t value;
    } known[] = {
        {"1 + 2 * 3", 7},  {"(1+2)*3", 9},   {"20 - 5 - 3", 12},     {"100/7%4", 2},
        {"6|9&12^1", 15},  {"a*a + b", 13},  {"-1 / 2", 2147483647}, {"2 < 1 + 2", 1},
    };
    static const char *const malformed[] = {"", "1 +", "(1", "1)", "2 3", "* 4", "z"};
    uint32_t variables[VARIABLES] = {3, 4}, value;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (!evaluate_text(known[i].text, variables, &value) || value != known[i].value)
            return fail("a known expression has the wrong value");
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        if (evaluate_text(malformed[i], variables, &value))
            return fail("a malformed expression was accepted");

    size_t characters = 0;
    uint32_t checksum = 0;
    for (int i = 0; i < EXPRESSIONS; i++) {
        Node nodes[MAX_NODES], *pool = nodes;
        char text[MAX_NODES * 5 + 1];
        const Node *tree = random_tree(&pool, DEPTH);
        char *end = print_tree(text, tree, 1);
        *end = '\0';
        characters += (size_t)(end - text);
        for (int binding = 0; binding < BINDINGS; binding++) {
            for (int v = 0; v < VARIABLES; v++) variables[v] = random_below(1000000);
            if (!evaluate_text(text, variables, &value) || value != evaluate_tree(tree, variables))
                return fail("a text and its tree have different values");
            checksum = checksum * 31 + value;
        }
    }
    printf("expressions %d, characters %zu\n", EXPRESSIONS, characters);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
