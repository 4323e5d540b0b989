SOURCES = driver.c $(addprefix vendor/,blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c)
CPPFLAGS = -DBZ_NO_STDIO

include support/rules.mk
