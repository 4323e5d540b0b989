/* A stack-based bytecode interpreter.
 *
 * Assembles four routines (recursive Fibonacci, Collatz steps, greatest common
 * divisor and a prime sieve) and runs them on random arguments. The machine
 * traps on a bad address, a stack fault or a division by zero.
 *
 * Checks: every result equals that of the same function written in C, and
 * faulty routines trap for the right reason.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { ROUNDS = 25, CODE = 512, STACK = 256, FRAMES = 64, LOCALS = 4, MEMORY = 4096 };

/* Instructions up to CALL take an operand. */
typedef enum {
    PUSH, GET, SET, JUMP, JUMP_IF_ZERO, LABEL, CALL,
    RETURN, LOAD, STORE, ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, LESS, END
} Opcode;

typedef enum { FINISHED, BAD_OPCODE, BAD_ADDRESS, STACK_FAULT, DIVISION_BY_ZERO } Status;

typedef struct {
    Opcode opcode;
    uint32_t operand;
} Instruction;

typedef struct {
    uint32_t return_to, locals[LOCALS];
} Frame;

typedef struct {
    Instruction code[CODE];
    uint32_t size, memory[MEMORY];
    unsigned long steps;
} Machine;

/* A routine finds its arguments on the stack. Label 0 is its own start. */
static const uint32_t FIBONACCI[] = {
    SET, 0, GET, 0, PUSH, 2, LESS, JUMP_IF_ZERO, 1, GET, 0, RETURN,
    LABEL, 1, GET, 0, PUSH, 1, SUBTRACT, CALL, 0, GET, 0, PUSH, 2, SUBTRACT, CALL, 0, ADD, RETURN,
    END,
};
static const uint32_t COLLATZ[] = {
    SET, 0,
    LABEL, 1, PUSH, 1, GET, 0, LESS, JUMP_IF_ZERO, 3, GET, 1, PUSH, 1, ADD, SET, 1,
    GET, 0, PUSH, 2, REMAINDER, JUMP_IF_ZERO, 2,
    GET, 0, PUSH, 3, MULTIPLY, PUSH, 1, ADD, SET, 0, JUMP, 1,
    LABEL, 2, GET, 0, PUSH, 2, DIVIDE, SET, 0, JUMP, 1,
    LABEL, 3, GET, 1, RETURN, END,
};
static const uint32_t GCD[] = {
    SET, 1, SET, 0,
    LABEL, 1, GET, 1, JUMP_IF_ZERO, 2, GET, 1, GET, 0, GET, 1, REMAINDER, SET, 1, SET, 0, JUMP, 1,
    LABEL, 2, GET, 0, RETURN, END,
};
/* Locals: limit, candidate, multiple, count. Composites are marked with the limit. */
static const uint32_t SIEVE[] = {
    SET, 0, PUSH, 1, SET, 1,
    LABEL, 1, GET, 1, PUSH, 1, ADD, SET, 1, GET, 1, GET, 0, LESS, JUMP_IF_ZERO, 3,
    GET, 1, LOAD, GET, 0, SUBTRACT, JUMP_IF_ZERO, 1,
    GET, 3, PUSH, 1, ADD, SET, 3, GET, 1, GET, 1, MULTIPLY, SET, 2,
    LABEL, 2, GET, 2, GET, 0, LESS, JUMP_IF_ZERO, 1,
    GET, 2, GET, 0, STORE, GET, 2, GET, 1, ADD, SET, 2, JUMP, 2,
    LABEL, 3, GET, 3, RETURN, END,
};

static uint64_t random_state = 12;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 33) % bound;
}

/* Appends a routine to the machine's code and returns its address. */
static uint32_t assemble(Machine *vm, const uint32_t *source) {
    uint32_t labels[4] = {vm->size};
    while (*source != END) {
        Instruction instruction = {(Opcode)*source++, 0};
        if (instruction.opcode <= CALL) instruction.operand = *source++;
        if (instruction.opcode == LABEL)
            labels[instruction.operand] = vm->size;
        else
            vm->code[vm->size++] = instruction;
    }
    for (Instruction *i = vm->code + labels[0]; i < vm->code + vm->size; i++)
        if (i->opcode == JUMP || i->opcode == JUMP_IF_ZERO || i->opcode == CALL)
            i->operand = labels[i->operand];
    return labels[0];
}

/* Starts with `below` and `argument` on the stack. */
static Status run(Machine *vm, uint32_t pc, uint32_t below, uint32_t argument, uint32_t *result) {
    static const uint8_t inputs[END] = {
        [SET] = 1, [JUMP_IF_ZERO] = 1, [RETURN] = 1,   [LOAD] = 1,   [STORE] = 2,     [LESS] = 2,
        [ADD] = 2, [SUBTRACT] = 2,     [MULTIPLY] = 2, [DIVIDE] = 2, [REMAINDER] = 2,
    };
    uint32_t stack[STACK], *top = stack;
    Frame frames[FRAMES], *frame = frames;
    *frame = (Frame){0};
    *top++ = below;
    *top++ = argument;
    for (;; vm->steps++) {
        if (pc >= vm->size) return BAD_ADDRESS;
        Instruction i = vm->code[pc++];
        if (top - stack < inputs[i.opcode] || top == stack + STACK) return STACK_FAULT;
        switch (i.opcode) {
        case PUSH: *top++ = i.operand; break;
        case GET: *top++ = frame->locals[i.operand]; break;
        case SET: frame->locals[i.operand] = *--top; break;
        case JUMP: pc = i.operand; break;
        case JUMP_IF_ZERO:
            if (*--top == 0) pc = i.operand;
            break;
        case CALL:
            if (++frame == frames + FRAMES) return STACK_FAULT;
            *frame = (Frame){.return_to = pc};
            pc = i.operand;
            break;
        case RETURN:
            if (frame == frames) {
                *result = top[-1];
                return FINISHED;
            }
            pc = (frame--)->return_to;
            break;
        case LOAD:
            if (top[-1] >= MEMORY) return BAD_ADDRESS;
            top[-1] = vm->memory[top[-1]];
            break;
        case STORE:
            top -= 2;
            if (top[0] >= MEMORY) return BAD_ADDRESS;
            vm->memory[top[0]] = top[1];
            break;
        case ADD: top--; top[-1] += top[0]; break;
        case SUBTRACT: top--; top[-1] -= top[0]; break;
        case MULTIPLY: top--; top[-1] *= top[0]; break;
        case LESS: top--; top[-1] = top[-1] < top[0]; break;
        case DIVIDE:
        case REMAINDER:
            if (*--top == 0) return DIVISION_BY_ZERO;
            top[-1] = i.opcode == DIVIDE ? top[-1] / top[0] : top[-1] % top[0];
            break;
        default: return BAD_OPCODE;
        }
    }
}

static uint32_t fibonacci(uint32_t n) {
    uint32_t current = 0, next = 1;
    for (; n > 0; n--) {
        next += current;
        current = next - current;
    }
    return current;
}

static uint32_t collatz_steps(uint32_t n) {
    uint32_t steps = 0;
    for (; n > 1; steps++) n = n & 1 ? 3 * n + 1 : n >> 1;
    return steps;
}

static uint32_t gcd(uint32_t a, uint32_t b) { return b ? gcd(b, a % b) : a; }

static uint32_t primes_below(uint32_t limit) {
    uint32_t count = 0;
    for (uint32_t n = 2; n < limit; n++) {
        uint32_t divisor = 2;
        while (divisor * divisor <= n && n % divisor) divisor++;
        count += divisor * divisor > n;
    }
    return count;
}

static uint32_t checksum;

static bool gives(Machine *vm, uint32_t routine, uint32_t a, uint32_t b, uint32_t expected) {
    uint32_t result = 0;
    Status status = run(vm, routine, a, b, &result);
    checksum = checksum * 31 + result;
    return status == FINISHED && result == expected;
}

static int fail(const char *message) {
    fprintf(stderr, "vm: %s\n", message);
    return 1;
}

int main(void) {
    static const struct {
        uint32_t source[6];
        Status status;
    } faulty[] = {
        {{PUSH, 0, DIVIDE, END}, DIVISION_BY_ZERO}, {{PUSH, MEMORY, LOAD, END}, BAD_ADDRESS},
        {{PUSH, 1, JUMP, 0, END}, STACK_FAULT},     {{ADD, ADD, END}, STACK_FAULT},
        {{CALL, 0, END}, STACK_FAULT},
    };
    static Machine vm;
    for (size_t i = 0; i < sizeof faulty / sizeof *faulty; i++) {
        uint32_t unused;
        if (run(&vm, assemble(&vm, faulty[i].source), 1, 1, &unused) != faulty[i].status)
            return fail("a faulty routine did not trap as it should");
    }

    uint32_t fibonacci_at = assemble(&vm, FIBONACCI);
    uint32_t collatz_at = assemble(&vm, COLLATZ);
    uint32_t gcd_at = assemble(&vm, GCD);
    uint32_t sieve_at = assemble(&vm, SIEVE);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t n = 16 + random_below(6);
        if (!gives(&vm, fibonacci_at, 0, n, fibonacci(n))) return fail("Fibonacci is wrong");
        n = MEMORY - random_below(1000);
        if (!gives(&vm, sieve_at, 0, n, primes_below(n))) return fail("the sieve is wrong");
        for (int i = 0; i < 100; i++) {
            uint32_t a = 1 + random_below(50000);
            uint32_t b = random_below(1000000);
            if (!gives(&vm, collatz_at, 0, a, collatz_steps(a))) return fail("Collatz is wrong");
            if (!gives(&vm, gcd_at, a, b, gcd(a, b))) return fail("a common divisor is wrong");
        }
    }
    printf("instructions %u, steps %lu\n", (unsigned)vm.size, vm.steps);
    printf("checksum %08x\n", (unsigned)checksum);
    return 0;
}
