SOURCES = driver.c
ARCHIVED = vendor/uECC.c
# The portable C, with the two curves that firmware uses most.
CPPFLAGS = -DuECC_PLATFORM=uECC_arch_other -DuECC_WORD_SIZE=4 \
	-DuECC_SUPPORTS_secp160r1=0 -DuECC_SUPPORTS_secp192r1=0 -DuECC_SUPPORTS_secp224r1=0

include support/rules.mk
