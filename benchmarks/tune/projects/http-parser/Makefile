SOURCES = driver.c
ARCHIVED = vendor/http_parser.c
CPPFLAGS = -DNDEBUG

include support/rules.mk
