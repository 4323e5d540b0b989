/* The median of the last readings, smoothed. */
#include "logger.h"

void filter_reset(struct filter *filter) {
    filter->next = filter->count = 0;
    filter->level = 0;
}

static int16_t median(const int16_t *values, int count) {
    int16_t sorted[WINDOW];
    for (int i = 0; i < count; i++) {
        int at = i;
        for (; at > 0 && sorted[at - 1] > values[i]; at--) sorted[at] = sorted[at - 1];
        sorted[at] = values[i];
    }
    return sorted[count / 2];
}

static int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

int16_t filter_add(struct filter *filter, int16_t reading) {
    filter->window[filter->next] = reading;
    if (++filter->next == WINDOW) filter->next = 0;
    if (filter->count < WINDOW) filter->count++;
    int32_t wanted = median(filter->window, filter->count) * 16;
    filter->level += filter->count == 1 ? wanted : clamp((wanted - filter->level) / 4, -800, 800);
    return filter->level / 16;
}
