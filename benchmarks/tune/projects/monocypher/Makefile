SOURCES = driver.c vendor/monocypher.c
# The library's own setting for small processors.
CPPFLAGS = -DBLAKE2_NO_UNROLLING

include support/rules.mk
