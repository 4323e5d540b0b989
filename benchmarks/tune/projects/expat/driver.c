/* Expat: a document with a DTD and namespaces, in UTF-8 and both orders of UTF-16, in pieces, and damaged. */
#include "driver.h"
#include "expat.h"

static const char document[] =
    "<?xml version='1.0' standalone='no'?>\n"
    "<!DOCTYPE farm [\n"
    "  <!ELEMENT farm (field+, (barn | shed)?)> <!ELEMENT field (#PCDATA | crop)*>\n"
    "  <!ATTLIST field soil (clay | sand) 'clay' id ID #REQUIRED tags NMTOKENS #IMPLIED>\n"
    "  <!ENTITY % extra \"<!ENTITY owner 'Ren&#233;e'>\"> %extra;\n"
    "  <!ENTITY rows '<crop>leek &amp; kale</crop>'> <!NOTATION map PUBLIC '-//Farm//Map'>\n"
    "]>\n"
    "<farm xmlns='urn:farm' xmlns:w='urn:weather'><!-- two fields -->\r\n"
    "  <field id='a' tags=' wet  low ' w:rain=\"3 &lt; &owner;\">&rows;&#x263a;</field><?plough deep?>\n"
    "  <field id='b' soil='sand'><![CDATA[<fallow>]]></field><w:gauge/>\n"
    "</farm>\n";

static void on_name(void *user, const char *name) {
    absorb(name, strlen(name));
}

static void on_start(void *user, const char *name, const char **attributes) {
    on_name(user, name);
    while (*attributes) on_name(user, *attributes++);
}

static void on_text(void *user, const char *text, int size) {
    absorb(text, size);
}

static void on_instruction(void *user, const char *target, const char *data) {
    on_name(user, target);
    on_name(user, data);
}

static void on_model(void *parser, const char *name, XML_Content *model) {
    absorb_number(model->numchildren);
    XML_FreeContentModel(parser, model);
}

static enum XML_Error parse(const char *text, size_t size, size_t piece) {
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    CHECK(parser && XML_SetHashSalt(parser, 1));
    XML_UseParserAsHandlerArg(parser);
    XML_SetParamEntityParsing(parser, XML_PARAM_ENTITY_PARSING_ALWAYS);
    XML_SetElementHandler(parser, on_start, on_name);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetCommentHandler(parser, on_name);
    XML_SetProcessingInstructionHandler(parser, on_instruction);
    XML_SetElementDeclHandler(parser, on_model);
    for (size_t at = 0; at < size; at += piece) {
        int last = size - at <= piece;
        if (XML_Parse(parser, text + at, last ? size - at : piece, last) != XML_STATUS_OK) break;
    }
    enum XML_Error error = XML_GetErrorCode(parser);
    if (error) on_name(NULL, XML_ErrorString(error));
    absorb_number(XML_GetCurrentLineNumber(parser));
    XML_ParserFree(parser);
    return error;
}

static void exercise(void) {
    static const struct {
        const char *name;
        size_t width, low_byte;
    } encodings[] = {{"UTF-8", 1, 0}, {"UTF-16LE", 2, 0}, {"UTF-16BE", 2, 1}};
    enum { LENGTH = sizeof document - 1 };
    uint32_t first = 0;
    for (size_t e = 0; e < COUNT(encodings); e++) {
        char text[2 * LENGTH] = {0}, *low = text + encodings[e].low_byte;
        size_t width = encodings[e].width;
        for (size_t i = 0; i < LENGTH; i++) low[i * width] = document[i];
        digest = 0;
        CHECK(parse(text, LENGTH * width, 2 + 6 * e) == XML_ERROR_NONE);
        if (e == 0) first = digest;
        CHECK(digest == first);

        for (int round = 0; round < 150; round++) {
            size_t at = next_random() % LENGTH;
            low[at * width] = ' ' + next_random() % 95;
            parse(text, LENGTH * width, 64);
            low[at * width] = document[at];
        }
        report(encodings[e].name);
    }
}
