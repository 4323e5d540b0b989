/* A Sudoku generator and backtracking solver.
 *
 * Fills a random grid, then removes each clue whose removal leaves exactly one
 * solution. The solver keeps bit sets of the digits used and always branches on
 * the cell with the fewest candidates.
 *
 * Checks: each puzzle solves back to the grid it came from, that grid obeys the
 * rules by a direct comparison of cells, and a puzzle with a wrong clue added
 * has no solution.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { PUZZLES = 22, SIDE = 9, CELLS = SIDE * SIDE, ALL_DIGITS = 0x3fe };

typedef struct {
    uint8_t cells[CELLS]; /* zero is an empty cell */
} Grid;

typedef struct {
    Grid grid, solution;
    unsigned rows[SIDE], columns[SIDE], boxes[SIDE];
    int found, wanted;
} Solver;

static long placements;

static uint64_t random_state = 14;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

static int box_of(int cell) { return cell / 27 * 3 + cell % SIDE / 3; }

static int count_bits(unsigned bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}

static void toggle(Solver *s, int cell, int digit) {
    s->rows[cell / SIDE] ^= 1u << digit;
    s->columns[cell % SIDE] ^= 1u << digit;
    s->boxes[box_of(cell)] ^= 1u << digit;
}

static unsigned candidates(const Solver *s, int cell) {
    return ALL_DIGITS & ~(s->rows[cell / SIDE] | s->columns[cell % SIDE] | s->boxes[box_of(cell)]);
}

static void search(Solver *s) {
    int best = -1, fewest = SIDE + 1;
    for (int cell = 0; cell < CELLS && fewest > 1; cell++) {
        if (s->grid.cells[cell]) continue;
        int count = count_bits(candidates(s, cell));
        if (count < fewest) {
            fewest = count;
            best = cell;
        }
    }
    if (best < 0) {
        s->solution = s->grid;
        s->found++;
        return;
    }
    unsigned options = candidates(s, best);
    for (int digit = 1; digit <= SIDE && s->found < s->wanted; digit++) {
        if (!(options >> digit & 1)) continue;
        placements++;
        s->grid.cells[best] = (uint8_t)digit;
        toggle(s, best, digit);
        search(s);
        toggle(s, best, digit);
    }
    s->grid.cells[best] = 0;
}

/* Counts solutions up to `wanted`, and stores the last one found. */
static int solve(const Grid *puzzle, int wanted, Grid *solution) {
    Solver solver = {.grid = *puzzle, .wanted = wanted};
    for (int cell = 0; cell < CELLS; cell++) {
        int digit = puzzle->cells[cell];
        if (!digit) continue;
        if (!(candidates(&solver, cell) >> digit & 1)) return 0;
        toggle(&solver, cell, digit);
    }
    search(&solver);
    *solution = solver.solution;
    return solver.found;
}

static void shuffled_range(uint8_t *out, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = random_below(i + 1);
        out[i] = (uint8_t)i;
        out[i] = out[other];
        out[other] = (uint8_t)i;
    }
}

/* The three boxes on the diagonal are independent, and can always be completed. */
static bool random_full_grid(Grid *full) {
    Grid seed = {{0}};
    for (int box = 0; box < 3; box++) {
        uint8_t digits[SIDE];
        shuffled_range(digits, SIDE);
        for (int i = 0; i < SIDE; i++) seed.cells[box * 30 + i / 3 * SIDE + i % 3] = digits[i] + 1;
    }
    return solve(&seed, 1, full) == 1;
}

static int remove_clues(Grid *puzzle) {
    uint8_t order[CELLS];
    int clues = 0;
    shuffled_range(order, CELLS);
    for (int i = 0; i < CELLS; i++) {
        Grid trial = *puzzle, solution;
        trial.cells[order[i]] = 0;
        if (solve(&trial, 2, &solution) == 1)
            *puzzle = trial;
        else
            clues++;
    }
    return clues;
}

static bool obeys_rules(const Grid *grid) {
    for (int a = 0; a < CELLS; a++) {
        if (grid->cells[a] < 1 || grid->cells[a] > SIDE) return false;
        for (int b = 0; b < a; b++) {
            bool related = a / SIDE == b / SIDE || a % SIDE == b % SIDE || box_of(a) == box_of(b);
            if (related && grid->cells[a] == grid->cells[b]) return false;
        }
    }
    return true;
}

static int fail(const char *message) {
    fprintf(stderr, "sudoku: %s\n", message);
    return 1;
}

int main(void) {
    int clues = 0;
    uint32_t checksum = 0;
    for (int round = 0; round < PUZZLES; round++) {
        Grid full, puzzle, solution;
        if (!random_full_grid(&full) || !obeys_rules(&full)) return fail("a grid breaks the rules");
        puzzle = full;
        clues += remove_clues(&puzzle);
        if (solve(&puzzle, 2, &solution) != 1 || memcmp(solution.cells, full.cells, CELLS) != 0)
            return fail("a puzzle does not solve to its grid");
        for (int cell = 0; cell < CELLS; cell++) checksum = checksum * 31 + puzzle.cells[cell];

        int empty = 0;
        while (empty < CELLS - 1 && puzzle.cells[empty]) empty++;
        puzzle.cells[empty] = full.cells[empty] % SIDE + 1;
        if (solve(&puzzle, 1, &solution) != 0) return fail("a spoiled puzzle was solved");
    }
    printf("puzzles %d, clues %d, placements %ld\n", PUZZLES, clues, placements);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
