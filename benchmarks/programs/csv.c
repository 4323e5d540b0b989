/* A CSV writer, reader and report.
 *
 * Writes tables of random sales with RFC 4180 quoting, reads them back with a
 * state machine, and totals the sales of each customer in a hash table.
 *
 * Checks: every row read equals the row written, each customer's total equals
 * one kept in a plain array, and malformed rows are rejected.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { TABLES = 100, ROWS = 1000, COLUMNS = 3, FIELD = 48, CUSTOMERS = 300, SLOTS = 512 };
enum { CUSTOMER, CENTS, NOTE };

typedef struct {
    char fields[COLUMNS][FIELD];
} Row;

typedef struct {
    char name[FIELD];
    uint64_t cents;
} Account;

static uint64_t random_state = 6;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static char *write_field(char *out, const char *field) {
    bool quoted = strpbrk(field, ",\"\r\n") != NULL;
    if (quoted) *out++ = '"';
    for (; *field; field++) {
        if (*field == '"') *out++ = '"';
        *out++ = *field;
    }
    if (quoted) *out++ = '"';
    return out;
}

static char *write_row(char *out, const Row *row) {
    for (int column = 0; column < COLUMNS; column++) {
        if (column) *out++ = ',';
        out = write_field(out, row->fields[column]);
    }
    *out++ = '\r';
    *out++ = '\n';
    return out;
}

/* Returns the start of the next row, or NULL if this one is malformed. */
static const char *read_row(const char *in, Row *row) {
    enum { START, PLAIN, QUOTED, AFTER_QUOTE } state = START;
    int column = 0, length = 0;
    for (; *in; in++) {
        char c = *in;
        if (state != QUOTED && (c == ',' || c == '\r')) {
            row->fields[column++][length] = '\0';
            if (c == '\r') return column == COLUMNS && in[1] == '\n' ? in + 2 : NULL;
            if (column == COLUMNS) return NULL;
            length = 0;
            state = START;
            continue;
        }
        switch (state) {
        case START:
            state = c == '"' ? QUOTED : PLAIN;
            if (state == QUOTED) continue;
            break;
        case PLAIN:
            if (c == '"') return NULL;
            break;
        case QUOTED:
            if (c != '"') break;
            state = AFTER_QUOTE;
            continue;
        case AFTER_QUOTE:
            if (c != '"') return NULL;
            state = QUOTED;
            break;
        }
        if (length == FIELD - 1) return NULL;
        row->fields[column][length++] = c;
    }
    return NULL;
}

static uint32_t hash_text(const char *text) {
    uint32_t hash = 2166136261u;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 16777619u;
    return hash;
}

static Account *find_account(Account *accounts, const char *name) {
    uint32_t slot = hash_text(name) % SLOTS;
    while (accounts[slot].name[0] && strcmp(accounts[slot].name, name) != 0)
        slot = (slot + 1) % SLOTS;
    if (!accounts[slot].name[0]) strcpy(accounts[slot].name, name);
    return &accounts[slot];
}

static void format_number(char *out, uint32_t n) {
    int digits = 1;
    for (uint32_t rest = n; rest >= 10; rest /= 10) digits++;
    out[digits] = '\0';
    for (; digits > 0; n /= 10) out[--digits] = (char)('0' + n % 10);
}

static uint32_t parse_number(const char *text) {
    uint32_t n = 0;
    for (; *text; text++) n = n * 10 + (uint32_t)(*text - '0');
    return n;
}

static void customer_name(char *out, uint32_t id) {
    static const char *const firms[] = {"Mill ", "Dock, Bay ", "\"Corner\" Shop ", "Yard "};
    strcpy(out, firms[id % 4]);
    format_number(out + strlen(out), id);
}

static void random_row(Row *row, uint64_t *totals) {
    uint32_t id = random_below(CUSTOMERS);
    uint32_t cents = random_below(500000);
    uint32_t length = random_below(FIELD);
    customer_name(row->fields[CUSTOMER], id);
    format_number(row->fields[CENTS], cents);
    for (uint32_t i = 0; i < length; i++)
        row->fields[NOTE][i] = "abcdefghijklmnopqrstuvwxyz  ,\"\r\n"[random_below(32)];
    row->fields[NOTE][length] = '\0';
    totals[id] += cents;
}

static int fail(const char *message) {
    fprintf(stderr, "csv: %s\n", message);
    return 1;
}

int main(void) {
    static const char *const malformed[] = {
        "a,b\r\n", "a,b,c,d\r\n", "a,b\"x,c\r\n", "\"a\"x,b,c\r\n", "a,b,\"c\r\n", "a,b,c\r",
    };
    static Row rows[ROWS];
    static char text[ROWS * COLUMNS * (2 * FIELD + 2) + 1];
    static Account accounts[SLOTS];
    static uint64_t totals[CUSTOMERS];
    Row row;
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        if (read_row(malformed[i], &row)) return fail("a malformed row was accepted");

    size_t bytes = 0;
    uint32_t checksum = 0;
    for (int table = 0; table < TABLES; table++) {
        char *end = text;
        for (int i = 0; i < ROWS; i++) {
            random_row(&rows[i], totals);
            end = write_row(end, &rows[i]);
        }
        *end = '\0';
        bytes += (size_t)(end - text);
        checksum = checksum * 31 + hash_text(text);

        const char *in = text;
        for (int i = 0; i < ROWS; i++) {
            in = read_row(in, &row);
            if (!in) return fail("a written row was rejected");
            for (int column = 0; column < COLUMNS; column++)
                if (strcmp(row.fields[column], rows[i].fields[column]) != 0)
                    return fail("a round trip changed a field");
            find_account(accounts, row.fields[CUSTOMER])->cents += parse_number(row.fields[CENTS]);
        }
        if (in != end) return fail("text was left after the last row");
    }

    uint32_t best = 0;
    for (uint32_t id = 0; id < CUSTOMERS; id++) {
        char name[FIELD];
        customer_name(name, id);
        if (find_account(accounts, name)->cents != totals[id]) return fail("a total is wrong");
        if (totals[id] > totals[best]) best = id;
    }
    printf("rows %d, bytes %zu\n", TABLES * ROWS, bytes);
    printf("best customer %u with %llu cents\n", (unsigned)best, (unsigned long long)totals[best]);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
