SOURCES = main.c
CPPFLAGS = -Isupport/small

include support/rules.mk
