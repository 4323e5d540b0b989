/* http-parser: requests, responses and URLs, whole, in pieces, and with one byte damaged. */
#include "driver.h"
#include "http_parser.h"

static const char *const messages[] = {
    "GET /lamp/3?level=40#top HTTP/1.1\r\nHost: hall\r\nConnection: keep-alive, upgrade\r\nUpgrade: ws\r\n\r\n",
    "POST http://me:pw@[fe80::1%25a]:81/log HTTP/1.0\r\nContent-Length: 5\r\nX: a\r\n b\r\n\r\nt=21C",
    "PROPFIND * HTTP/1.1\nProxy-Connection: close\nEmpty:\n\n",
    "CONNECT hall:443 HTTP/1.1\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3;v=1\r\nabc\r\nA\r\n0123456789\r\n0\r\nSum: 7\r\n\r\n",
    "HTTP/1.0 404 Not here\r\n\r\nto the end",
};

static int on_data(http_parser *parser, const char *at, size_t size) {
    absorb(at, size);
    return 0;
}

static int on_event(http_parser *parser) {
    absorb_number(parser->flags);
    return 0;
}

static int on_headers(http_parser *parser) {
    const char *method = http_method_str(parser->method);
    absorb(method, strlen(method));
    absorb_number(parser->status_code + 1000 * (10 * parser->http_major + parser->http_minor));
    absorb_number(http_should_keep_alive(parser));
    return 0;
}

static enum http_errno parse(const char *text, size_t size, size_t piece) {
    static const http_parser_settings settings = {
        on_event, on_data, on_data, on_data, on_data, on_headers, on_data, on_event, on_event, on_event,
    };
    http_parser parser;
    http_parser_init(&parser, HTTP_BOTH);
    for (size_t at = 0; at < size && !parser.http_errno && !parser.upgrade; at += piece)
        http_parser_execute(&parser, &settings, text + at, size - at < piece ? size - at : piece);
    http_parser_execute(&parser, &settings, text, 0);
    return HTTP_PARSER_ERRNO(&parser);
}

static void split_url(const char *text, size_t size) {
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (http_parser_parse_url(text, size, 0, &url) == 0) absorb(&url, sizeof url);
}

static void exercise(void) {
    char damaged[160];
    for (size_t i = 0; i < COUNT(messages); i++) {
        size_t size = strlen(messages[i]);
        uint32_t before = digest;
        CHECK(parse(messages[i], size, size) == HPE_OK);
        uint32_t whole = digest;
        digest = before;
        CHECK(parse(messages[i], size, 1) == HPE_OK && digest == whole);

        for (int round = 0; round < 400; round++) {
            memcpy(damaged, messages[i], size);
            size_t at = next_random() % size;
            damaged[at] = next_random() % 128;
            const char *name = http_errno_name(parse(damaged, size, 1 + round % 40));
            absorb(name, strlen(name));
            if (i < 2) split_url(damaged + 4 + i, i ? 33 : 20);
        }
        report("message");
    }
}
