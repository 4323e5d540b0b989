/* Lua with four of its libraries, and a script that checks itself. */
#include "driver.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local stock = {}\n"
    "for item in coroutine.wrap(function()\n"
    "  for n = 1, 1500 do coroutine.yield{name = ('p%03x'):format(n * 2731 & 4095), cost = n * n % 97 / 4} end\n"
    "end) do table.insert(stock, item) end\n"
    "table.sort(stock, function(a, b) return a.cost < b.cost or a.cost == b.cost and a.name < b.name end)\n"
    "local lines = {}\n"
    "for i, item in ipairs(stock) do lines[i] = item.name .. '=' .. item.cost end\n"
    "local text, sum = table.concat(lines, ';'), 0\n"
    "for cost in text:gmatch'%w+=([%d.]+)' do sum = sum + cost end\n"
    "note('stock', sum, (text:gsub('%f[%a]p(%x)', string.upper)):reverse(), text:find'=24%.0')\n"
    "local V = {}\n"
    "local function vec(x, y) return setmetatable({x, y}, V) end\n"
    "V.__add = function(a, b) return vec(a[1] + b[1], a[2] + b[2]) end\n"
    "V.__eq = function(a, b) return a[1] == b[1] and a[2] == b[2] end\n"
    "V.__index = function(v, key) return key:rep(2, '-') end\n"
    "V.__close = function(v) v[1] = -v[1] end\n"
    "local at = vec(0, 0)\n"
    "for i = 500, 1, -1 do local step <close> = vec(i // 3, i ~ i >> 1) at = at + step end\n"
    "assert(at ~= vec(0, 0) and at + vec(0, 0) == at and at.z == 'z-z')\n"
    "note('vectors', table.unpack(at))\n"
    "local function gcd(a, b) if b == 0 then return a end return gcd(b, a % b) end\n"
    "local n, steps = 27, 0\n"
    "::again:: n, steps = n % 2 == 0 and n // 2 or 3 * n + 1, steps + 1\n"
    "if n > 1 then goto again end\n"
    "assert(steps == 111 and gcd(1071, 462) == 21 and 2 ^ 10 == 1024 and tonumber('z', 36) == 35)\n"
    "assert(load(string.dump(function(...) return select('#', ...) end))(1, nil, 3) == 3)\n"
    "note('packing', ('%q %5.2f'):format('a\\n\\u{e9}', 1 / 3), ('<i3z'):unpack(('<i3z'):pack(-5, 'hi')))\n"
    "for _, wrong in ipairs{'x = = 1', 'return {} .. 1', 'local t t.a = 1', 'error(\"no\")', 'x = 1 // 0'} do\n"
    "  local chunk, message = load(wrong)\n"
    "  note('error', chunk and select(2, pcall(chunk)) or message)\n"
    "end\n"
    "for _, mode in ipairs{'generational', 'incremental'} do\n"
    "  collectgarbage(mode)\n"
    "  local weak, freed = setmetatable({}, {__mode = 'k'}), 0\n"
    "  for i = 1, 2000 do weak[setmetatable({}, {__gc = function() freed = freed + 1 end})] = i end\n"
    "  collectgarbage() collectgarbage()\n"
    "  note(mode, freed, next(weak))\n"
    "end\n";

static int note(lua_State *lua) {
    for (int i = lua_gettop(lua); i > 1; i--) {
        size_t size;
        const char *text = luaL_tolstring(lua, i, &size);
        absorb(text, size);
    }
    report(luaL_checkstring(lua, 1));
    return 0;
}

static void exercise(void) {
    lua_State *lua = luaL_newstate();
    CHECK(lua);
    luaL_requiref(lua, LUA_GNAME, luaopen_base, 1);
    luaL_requiref(lua, LUA_COLIBNAME, luaopen_coroutine, 1);
    luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, 1);
    luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, 1);
    lua_register(lua, "note", note);
    if (luaL_dostring(lua, script)) {
        tiny_printf("%s\n", lua_tostring(lua, -1));
        fail(__LINE__);
    }
    lua_close(lua);
}
