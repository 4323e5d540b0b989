/* QuickJS: a script that uses classes, generators, regular expressions, JSON and BigInt, and checks itself. */
#include "driver.h"
#include "quickjs.h"

static const char script[] =
    "function check(ok, what) { if (!ok) throw new Error(what); }\n"
    "const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);\n"
    "check(fib(23) === 28657, 'fib');\n"
    "function* primes(limit) {\n"
    "  const composite = new Uint8Array(limit);\n"
    "  for (let n = 2; n < limit; n++) {\n"
    "    if (composite[n]) continue;\n"
    "    yield n;\n"
    "    for (let m = n * n; m < limit; m += n) composite[m] = 1;\n"
    "  }\n"
    "}\n"
    "const words = [...primes(50000)].map(p => (p * 40503 % 65521).toString(16)).sort();\n"
    "check(words.length === 5133 && words.every((w, i) => i === 0 || words[i - 1] <= w), 'primes');\n"
    "class Tally extends Map { add(key) { return this.set(key, (this.get(key) ?? 0) + 1); } }\n"
    "const text = words.join(' ').replace(/([a-f])(\\d)/g, '$2$1');\n"
    "const tally = text.split(' ').reduce((t, word) => t.add(word.length), new Tally());\n"
    "const json = JSON.stringify(words.map((word, i) => ({word, half: i / 2})));\n"
    "check(JSON.stringify(JSON.parse(json)) === json, 'JSON');\n"
    "let factorial = 1n;\n"
    "for (let n = 2n; n <= 1000n; n++) factorial *= n;\n"
    "check([...factorial.toString()].reduce((sum, digit) => sum + +digit, 0) === 10539, 'BigInt');\n"
    "check('stra\\u00dfe'.toUpperCase() === 'STRASSE' && 'e\\u0301'.normalize() === '\\u00e9', 'Unicode');\n"
    "check(/^\\p{Script=Greek}+$/u.test('\\u03b1\\u03b2'), 'scripts');\n"
    "try { null.x; check(false, 'throw'); } catch (error) { check(error instanceof TypeError, 'catch'); }\n"
    "let hash = 0;\n"
    "for (const letter of text) hash = (Math.imul(hash, 31) ^ letter.charCodeAt(0)) >>> 0;\n"
    "`${hash} ${json.length} ${JSON.stringify([...tally].sort())} ${Math.sqrt(hash).toFixed(3)}`\n";

int main(void) {
    JSRuntime *runtime = JS_NewRuntime();
    CHECK(runtime != NULL);
    /* An unoptimised interpreter's frames are far larger than the default limit expects. */
    JS_SetMaxStackSize(runtime, 4 << 20);
    JSContext *context = JS_NewContext(runtime);
    CHECK(context != NULL);
    JSValue result = JS_Eval(context, script, sizeof script - 1, "script", JS_EVAL_TYPE_GLOBAL);
    int failed = JS_IsException(result);
    if (failed) result = JS_GetException(context);
    const char *text = JS_ToCString(context, result);
    CHECK(text != NULL);
    puts(text);
    CHECK(!failed);
    JS_FreeCString(context, text);
    JS_FreeValue(context, result);
    JS_FreeContext(context);
    JS_FreeRuntime(runtime);
    return 0;
}
