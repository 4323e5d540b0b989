/* Lua: a script that uses tables, strings, closures, coroutines, errors and the collector, and checks itself. */
#include "driver.h"
#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"

static const char script[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
    "assert(load(string.dump(function(a) return a * 6 end))(7) == 42 and fib(24) == 46368)\n"
    "local primes = coroutine.wrap(function()\n"
    "  local composite = {}\n"
    "  for n = 2, 100000 do\n"
    "    if not composite[n] then\n"
    "      coroutine.yield(n)\n"
    "      for m = n * n, 100000, n do composite[m] = true end\n"
    "    end\n"
    "  end\n"
    "end)\n"
    "local words = {}\n"
    "for p in primes do words[#words + 1] = ('%x'):format(p * 40503 % 65521) end\n"
    "assert(#words == 9592)\n"
    "table.sort(words, function(a, b) return a > b end)\n"
    "for i = 2, #words do assert(words[i - 1] >= words[i]) end\n"
    "local text, swaps = table.concat(words, ' '):gsub('(%a)(%d)', '%2%1')\n"
    "local hash = 0\n"
    "for word in text:gmatch('%x+') do hash = (hash * 31 ~ tonumber(word, 16)) & 0xffffffff end\n"
    "print(#text, swaps, hash)\n"
    "local Pair = {}\n"
    "Pair.__add = function(a, b) return setmetatable({x = a.x + b.x, y = a.y + b.y}, Pair) end\n"
    "local sum = setmetatable({x = 0, y = 0}, Pair)\n"
    "for i = 1, 30000 do sum = sum + {x = i, y = math.sqrt(i)} end\n"
    "assert(sum.x == 30000 * 30001 // 2)\n"
    "local ok, thrown = pcall(error, {code = 7})\n"
    "assert(not ok and thrown.code == 7 and not load('x = = 1'))\n"
    "assert(utf8.len('caf\\u{e9}') == 4 and string.unpack('>i2', string.pack('>i2', -2)) == -2)\n"
    "local weak = setmetatable({{}}, {__mode = 'v'})\n"
    "collectgarbage()\n"
    "assert(weak[1] == nil and debug.getinfo(1, 'l').currentline > 0)\n"
    "io.write(('%.3f\\n'):format(sum.y), select(2, pcall(function() return sum.z.w end)), '\\n')\n";

int main(void) {
    lua_State *lua = luaL_newstate();
    CHECK(lua != NULL);
    luaL_openlibs(lua);
    int failed = luaL_loadbuffer(lua, script, sizeof script - 1, "=script") || lua_pcall(lua, 0, 0, 0);
    if (failed) puts(lua_tostring(lua, -1));
    CHECK(!failed);
    lua_close(lua);
    return 0;
}
