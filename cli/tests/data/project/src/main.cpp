#include <stdio.h>

#include "stats.h"

template <int N> struct Sample {
    int values[N];

    explicit Sample(unsigned seed) {
        for (int &value : values) value = (seed = seed * 1103515245 + 12345) >> 16 & 127;
    }

    int at(int percent) {
        if (percent > 100) throw percent;
        return percentile(values, N, percent);
    }
};

int main(int argc, char **) {
    Sample<40> sample(argc);
    printf("run %d\n", longest_run(sample.values, 40));
    try {
        for (int percent = 10;; percent += 40) printf("%d %s\n", sample.at(percent), describe(sample.at(percent)));
    } catch (int percent) {
        printf("no %d%%\n", percent);
    }
}
