#include <assert.h>

#ifdef __cplusplus
extern "C" {
#endif

static inline int checked(const int *values, int at, int count) {
    assert(at >= 0 && at < count);
    return values[at];
}

int percentile(int *values, int count, int percent);
int longest_run(const int *values, int count);
const char *describe(int value);

#ifdef __cplusplus
}
#endif
