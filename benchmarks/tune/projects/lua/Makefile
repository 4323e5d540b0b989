SOURCES = driver.c
ARCHIVED = $(patsubst %,vendor/l%.c,api auxlib baselib code corolib ctype debug do dump func gc lex mem object \
	opcodes parser state string strlib table tablib tm undump vm zio)
# A fixed seed makes every run do the same work.
CPPFLAGS = '-Dluai_makeseed(state)=1'
LDLIBS = -lm

include support/rules.mk
