/* PCRE2: patterns with known matches, counts that two matchers and a plain scan agree on, and substitution. */
#include "driver.h"
#include "pcre2.h"

enum { SIZE = 500000 };

static pcre2_match_data *found;

static pcre2_code *try_compile(const char *pattern) {
    int error;
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
}

static void first_match(const char *pattern, const char *subject, const char *expected) {
    pcre2_code *code = try_compile(pattern);
    PCRE2_UCHAR text[64];
    PCRE2_SIZE length = sizeof text;
    CHECK(code && pcre2_match(code, (PCRE2_SPTR)subject, strlen(subject), 0, 0, found, NULL) > 0);
    CHECK(pcre2_substring_copy_bynumber(found, 0, text, &length) == 0 && strcmp((char *)text, expected) == 0);
    pcre2_code_free(code);
}

static int count(const char *pattern, const byte *text, int by_dfa) {
    pcre2_code *code = try_compile(pattern);
    int workspace[1000], matches = 0, status;
    CHECK(code != NULL);
    for (size_t at = 0;; at = pcre2_get_ovector_pointer(found)[1], matches++) {
        status = by_dfa ? pcre2_dfa_match(code, text, SIZE, at, 0, found, NULL, workspace, 1000)
                        : pcre2_match(code, text, SIZE, at, 0, found, NULL);
        if (status < 0) break;
    }
    CHECK(status == PCRE2_ERROR_NOMATCH);
    pcre2_code_free(code);
    return matches;
}

int main(void) {
    found = pcre2_match_data_create(32, NULL);
    CHECK(try_compile("(unclosed") == NULL && try_compile("a{3,1}") == NULL);
    first_match("\\((?:[^()]++|(?R))*\\)", "f(a(b)c)(d)", "(a(b)c)");
    first_match("(?<word>\\b\\w+) \\k<word>\\b", "it is is so", "is is");
    first_match("(?<=\\$)\\d+(?:\\.\\d\\d)?", "12 for $34.50", "34.50");
    first_match("(*UTF)(?i)CAF\\x{c9}", "un caf\xc3\xa9", "caf\xc3\xa9");
    first_match("(*UTF)[\\p{Greek}\\d]+", "x\xce\xb1\xce\xb2" "7y", "\xce\xb1\xce\xb2" "7");
    first_match("(*UTF)\\X", "e\xcc\x81z", "e\xcc\x81");

    byte *text = make_data(SIZE);
    int rivers = 0;
    for (size_t at = 0; at + 5 <= SIZE; at++) rivers += memcmp(text + at, "river", 5) == 0;
    CHECK(count("river", text, 0) == rivers);
    const char *patterns[] = {"\\b[a-z]+ing\\b", "(?i)the (?:river|stone|bridge)", "\\d{4} \\w+", "(?m)^\\w+ \\w+"};
    for (int i = 0; i < 4; i++) {
        int matches = count(patterns[i], text, 0);
        CHECK(matches > 0 && matches == count(patterns[i], text, 1));
        printf("%s: %d\n", patterns[i], matches);
    }

    pcre2_code *pairs = try_compile("([a-z]+) ([a-z]+)");
    byte *swapped = allocate(SIZE + 1);
    PCRE2_SIZE length = SIZE + 1;
    int swaps = pcre2_substitute(pairs, text, SIZE, 0, PCRE2_SUBSTITUTE_GLOBAL, found, NULL, (PCRE2_SPTR) "$2 $1", 5,
                                 swapped, &length);
    CHECK(swaps > 0 && length == SIZE);
    printf("%d swaps: %08x\n", swaps, (unsigned)digest(swapped, SIZE));
    return 0;
}
