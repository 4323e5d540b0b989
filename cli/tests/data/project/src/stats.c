#include "stats.h"

#include "swap.h"

static int partition(int *values, int count, int low, int high) {
    int pivot = checked(values, high, count), kept = low;
    for (int at = low; at < high; at++)
        if (checked(values, at, count) < pivot) swap(&values[at], &values[kept++]);
    swap(&values[high], &values[kept]);
    return kept;
}

int percentile(int *values, int count, int percent) {
    assert(percent >= 0 && percent <= 100);
    int wanted = (count - 1) * percent / SCALE, low = 0, high = count - 1;
    while (low < high) {
        int middle = partition(values, count, low, high);
        if (middle == wanted) break;
        if (middle < wanted) low = middle + 1;
        else high = middle - 1;
    }
    return checked(values, wanted, count);
}

int longest_run(const int *values, int count) {
    int longest = count > 0, run = 1;
    for (int at = 1; at < count; at++) {
        run = checked(values, at, count) >= checked(values, at - 1, count) ? run + 1 : 1;
        if (run > longest) longest = run;
    }
    return longest;
}

const char *describe(int value) {
    switch (value % 5) {
    case 0: return value > 50 ? "high and round" : "round";
    case 1: return value > 50 ? "high" : "low";
    case 2: return value % 2 ? "odd" : "even";
    case 3: return "middling";
    default: return "plain";
    }
}
