/* A JSON parser and printer.
 *
 * Generates random documents, prints each one compactly and indented, and
 * parses both texts back. Numbers are kept as exact thousandths, so exponents
 * and longer fractions are rejected, as are escapes of NUL and of surrogates.
 *
 * Checks: both parsed trees equal the generated one, hand-written texts print
 * in their known compact form, and malformed texts are rejected.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DOCUMENTS = 1200, MAX_DEPTH = 32, MAX_DIGITS = 15 };

typedef enum { NULL_VALUE, FALSE_VALUE, TRUE_VALUE, NUMBER, STRING, ARRAY, OBJECT } Kind;

typedef struct Value {
    Kind kind;
    int64_t thousandths;
    char *text;
    char *key; /* set on the members of an object */
    struct Value *first, *last, *next;
} Value;

typedef struct {
    char *data;
    size_t length, capacity;
} Buffer;

typedef struct {
    const char *at;
    int depth;
} Parser;

static const char *const KEYWORDS[] = {"null", "false", "true"};
static const char ESCAPE_LETTERS[] = "\"\\bfnrt/";
static const char ESCAPED_BYTES[] = "\"\\\b\f\n\r\t/";

static uint64_t random_state = 1;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static void *require_memory(void *memory) {
    if (!memory) {
        fputs("json: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

/* Buffers and values */

static void put_char(Buffer *out, char c) {
    if (out->length == out->capacity) {
        out->capacity = out->capacity ? out->capacity * 2 : 16;
        out->data = require_memory(realloc(out->data, out->capacity));
    }
    out->data[out->length++] = c;
}

static void put_text(Buffer *out, const char *text) {
    while (*text) put_char(out, *text++);
}

static void put_utf8(Buffer *out, unsigned code) {
    if (code < 0x80) {
        put_char(out, (char)code);
        return;
    }
    if (code < 0x800) {
        put_char(out, (char)(0xc0 | code >> 6));
    } else {
        put_char(out, (char)(0xe0 | code >> 12));
        put_char(out, (char)(0x80 | (code >> 6 & 0x3f)));
    }
    put_char(out, (char)(0x80 | (code & 0x3f)));
}

static char *finish(Buffer *out) {
    put_char(out, '\0');
    return out->data;
}

static Value *new_value(Kind kind) {
    Value *value = require_memory(malloc(sizeof *value));
    *value = (Value){.kind = kind};
    return value;
}

static void append(Value *parent, Value *child) {
    if (parent->last)
        parent->last->next = child;
    else
        parent->first = child;
    parent->last = child;
}

static void free_value(Value *value) {
    while (value) {
        Value *next = value->next;
        free_value(value->first);
        free(value->text);
        free(value->key);
        free(value);
        value = next;
    }
}

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_value(const Value *a, const Value *b) {
    for (; a && b; a = a->next, b = b->next) {
        if (a->kind != b->kind || a->thousandths != b->thousandths) return false;
        if (!same_text(a->key, b->key) || !same_text(a->text, b->text)) return false;
        if (!same_value(a->first, b->first)) return false;
    }
    return !a && !b;
}

/* Parsing: each function returns NULL on malformed text. */

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static int hex_value(char c) {
    if (is_digit(c)) return c - '0';
    if (c >= 'a' && c <= 'f') return c - 'a' + 10;
    if (c >= 'A' && c <= 'F') return c - 'A' + 10;
    return -1;
}

static void skip_space(Parser *p) {
    while (*p->at == ' ' || *p->at == '\n' || *p->at == '\t' || *p->at == '\r') p->at++;
}

static bool accept(Parser *p, char expected) {
    skip_space(p);
    if (*p->at != expected) return false;
    p->at++;
    return true;
}

static bool parse_escape(Parser *p, Buffer *out) {
    char letter = *p->at++;
    if (letter != 'u') {
        const char *found = letter ? strchr(ESCAPE_LETTERS, letter) : NULL;
        if (found) put_char(out, ESCAPED_BYTES[found - ESCAPE_LETTERS]);
        return found != NULL;
    }
    unsigned code = 0;
    for (int i = 0; i < 4; i++) {
        int digit = hex_value(*p->at++);
        if (digit < 0) return false;
        code = code * 16 + (unsigned)digit;
    }
    if (code == 0 || (code >= 0xd800 && code < 0xe000)) return false;
    put_utf8(out, code);
    return true;
}

static char *parse_string(Parser *p) {
    if (!accept(p, '"')) return NULL;
    Buffer out = {0};
    while ((unsigned char)*p->at >= 0x20) {
        char c = *p->at++;
        if (c == '"') return finish(&out);
        if (c != '\\')
            put_char(&out, c);
        else if (!parse_escape(p, &out))
            break;
    }
    free(out.data);
    return NULL;
}

static Value *parse_number(Parser *p) {
    bool negative = *p->at == '-';
    if (negative) p->at++;
    if (!is_digit(*p->at) || (*p->at == '0' && is_digit(p->at[1]))) return NULL;
    int64_t amount = 0;
    for (int digits = 0; is_digit(*p->at); digits++) {
        if (digits == MAX_DIGITS) return NULL;
        amount = amount * 10 + (*p->at++ - '0');
    }
    amount *= 1000;
    if (*p->at == '.') {
        if (!is_digit(*++p->at)) return NULL;
        for (int scale = 100; scale > 0 && is_digit(*p->at); scale /= 10)
            amount += (*p->at++ - '0') * scale;
    }
    Value *value = new_value(NUMBER);
    value->thousandths = negative ? -amount : amount;
    return value;
}

static Value *parse_value(Parser *p);

static Value *parse_member(Parser *p) {
    char *key = parse_string(p);
    Value *value = key && accept(p, ':') ? parse_value(p) : NULL;
    if (value)
        value->key = key;
    else
        free(key);
    return value;
}

static Value *parse_container(Parser *p, Kind kind, char close) {
    if (p->depth == MAX_DEPTH) return NULL;
    Value *container = new_value(kind);
    if (accept(p, close)) return container;
    p->depth++;
    Value *child;
    do {
        child = kind == OBJECT ? parse_member(p) : parse_value(p);
        if (child) append(container, child);
    } while (child && accept(p, ','));
    p->depth--;
    if (child && accept(p, close)) return container;
    free_value(container);
    return NULL;
}

static Value *parse_value(Parser *p) {
    if (accept(p, '[')) return parse_container(p, ARRAY, ']');
    if (accept(p, '{')) return parse_container(p, OBJECT, '}');
    if (*p->at == '-' || is_digit(*p->at)) return parse_number(p);
    if (*p->at == '"') {
        char *text = parse_string(p);
        if (!text) return NULL;
        Value *value = new_value(STRING);
        value->text = text;
        return value;
    }
    for (int kind = NULL_VALUE; kind <= TRUE_VALUE; kind++) {
        size_t length = strlen(KEYWORDS[kind]);
        if (strncmp(p->at, KEYWORDS[kind], length) == 0) {
            p->at += length;
            return new_value((Kind)kind);
        }
    }
    return NULL;
}

static Value *parse(const char *text) {
    Parser parser = {text, 0};
    Value *value = parse_value(&parser);
    if (value && accept(&parser, '\0')) return value;
    free_value(value);
    return NULL;
}

/* Printing */

static void print_string(Buffer *out, const char *text) {
    put_char(out, '"');
    for (; *text; text++) {
        unsigned char c = (unsigned char)*text;
        if (c >= 0x20 && c != '"' && c != '\\') {
            put_char(out, *text);
            continue;
        }
        const char *found = strchr(ESCAPED_BYTES, c);
        put_char(out, '\\');
        if (found) {
            put_char(out, ESCAPE_LETTERS[found - ESCAPED_BYTES]);
        } else {
            put_text(out, c < 16 ? "u000" : "u001");
            put_char(out, "0123456789abcdef"[c % 16]);
        }
    }
    put_char(out, '"');
}

static void print_digits(Buffer *out, int64_t n) {
    if (n >= 10) print_digits(out, n / 10);
    put_char(out, (char)('0' + n % 10));
}

static void print_number(Buffer *out, int64_t thousandths) {
    if (thousandths < 0) {
        put_char(out, '-');
        thousandths = -thousandths;
    }
    print_digits(out, thousandths / 1000);
    int fraction = (int)(thousandths % 1000);
    if (fraction) put_char(out, '.');
    for (; fraction; fraction = fraction % 100 * 10) put_char(out, (char)('0' + fraction / 100));
}

static void break_line(Buffer *out, int indent, int depth) {
    if (indent) put_char(out, '\n');
    for (int i = 0; i < indent * depth; i++) put_char(out, ' ');
}

static void print_value(Buffer *out, const Value *value, int indent, int depth) {
    switch (value->kind) {
    case NUMBER: print_number(out, value->thousandths); break;
    case STRING: print_string(out, value->text); break;
    case ARRAY:
    case OBJECT:
        put_char(out, value->kind == ARRAY ? '[' : '{');
        for (const Value *child = value->first; child; child = child->next) {
            break_line(out, indent, depth + 1);
            if (child->key) {
                print_string(out, child->key);
                put_text(out, indent ? ": " : ":");
            }
            print_value(out, child, indent, depth + 1);
            if (child->next) put_char(out, ',');
        }
        if (value->first) break_line(out, indent, depth);
        put_char(out, value->kind == ARRAY ? ']' : '}');
        break;
    default: put_text(out, KEYWORDS[value->kind]);
    }
}

static char *print(const Value *value, int indent) {
    Buffer out = {0};
    print_value(&out, value, indent, 0);
    return finish(&out);
}

/* Workload and checks */

static char *random_string(uint32_t longest) {
    static const unsigned rare[] = {'"', '\\', '\n', '\t', 0x01, 0x1f, 0xe9, 0x20ac};
    Buffer out = {0};
    for (uint32_t n = random_below(longest + 1); n > 0; n--)
        put_utf8(&out, random_below(16) ? 'a' + random_below(26) : rare[random_below(8)]);
    return finish(&out);
}

static Value *random_value(int depth) {
    Kind kind = depth < 2 ? OBJECT : (Kind)random_below(depth < 6 ? OBJECT + 1 : ARRAY);
    Value *value = new_value(kind);
    if (kind == NUMBER) value->thousandths = (int64_t)random_below(200000000) - 100000000;
    if (kind == STRING) value->text = random_string(40);
    for (uint32_t n = kind >= ARRAY ? random_below(8) : 0; n > 0; n--) {
        Value *child = random_value(depth + 1);
        if (kind == OBJECT) child->key = random_string(12);
        append(value, child);
    }
    return value;
}

static int fail(const char *message) {
    fprintf(stderr, "json: %s\n", message);
    return 1;
}

int main(void) {
    static const char *const malformed[] = {
        "",  "[1,]", "{\"a\" 1}", "{1:2}", "[1 2]",   "\"open", "\"\\x\"",
        "-", "01",   "1.",        "tru",   "[null]]", "[[[",    "\"\\u12\"",
    };
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        if (parse(malformed[i])) return fail("a malformed text was accepted");

    Value *known = parse(" { \"a\\/b\" : [ -0.050, 12.0, true, { } ],\r\n\"\\u00E9\": null } ");
    char *compact = known ? print(known, 0) : NULL;
    if (!same_text(compact, "{\"a/b\":[-0.05,12,true,{}],\"\xc3\xa9\":null}"))
        return fail("the known text printed wrongly");
    free(compact);
    free_value(known);

    size_t bytes[2] = {0, 0};
    uint32_t checksum = 0;
    for (int i = 0; i < DOCUMENTS; i++) {
        Value *document = random_value(0);
        for (int indented = 0; indented < 2; indented++) {
            char *text = print(document, indented * 2);
            Value *parsed = parse(text);
            if (!same_value(document, parsed)) return fail("a round trip changed a document");
            for (const char *c = text; *c; c++) checksum = checksum * 31 + (unsigned char)*c;
            bytes[indented] += strlen(text);
            free_value(parsed);
            free(text);
        }
        free_value(document);
    }
    printf("documents %d\n", DOCUMENTS);
    printf("compact bytes %zu, indented bytes %zu\n", bytes[0], bytes[1]);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
