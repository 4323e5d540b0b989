#ifdef __cplusplus
extern "C"
#endif
/* A printf of a few hundred bytes. It has %s, %d, %u and %x, for numbers that fit in a long. A width is
 * one digit, and pads with zeros. */
void tiny_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));
