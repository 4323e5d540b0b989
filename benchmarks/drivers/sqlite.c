/* SQLite: builds, indexes, joins and edits tables in memory. Totals are checked against sums kept in C. */
#include "driver.h"
#include "sqlite3.h"

enum { ORDERS = 25000, CUSTOMERS = 200 };

static sqlite3 *db;

static int print_row(void *context, int columns, char **values, char **names) {
    for (int i = 0; i < columns; i++) printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < columns ? '|' : '\n');
    return 0;
}

static void run(const char *sql) { CHECK(sqlite3_exec(db, sql, print_row, NULL, NULL) == SQLITE_OK); }

static long long number(const char *sql) {
    sqlite3_stmt *query;
    CHECK(sqlite3_prepare_v2(db, sql, -1, &query, NULL) == SQLITE_OK && sqlite3_step(query) == SQLITE_ROW);
    long long value = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    return value;
}

int main(void) {
    CHECK(sqlite3_open(":memory:", &db) == SQLITE_OK);
    run("CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT UNIQUE);"
        "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER CHECK (cents >= 0));"
        "CREATE TABLE removed(cents INTEGER);"
        "CREATE TRIGGER keep AFTER DELETE ON orders BEGIN INSERT INTO removed VALUES (old.cents); END;"
        "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199)"
        "  INSERT INTO customers SELECT i, printf('c%03d-%x', i, i * 7919) FROM n;"
        "BEGIN");
    sqlite3_stmt *insert;
    long long total = 0, small = 0;
    CHECK(sqlite3_prepare_v2(db, "INSERT INTO orders VALUES (NULL, ?, ?)", -1, &insert, NULL) == SQLITE_OK);
    for (int i = 0; i < ORDERS; i++) {
        int cents = next_random() % 100000;
        sqlite3_bind_int(insert, 1, next_random() % CUSTOMERS);
        sqlite3_bind_int(insert, 2, cents);
        CHECK(sqlite3_step(insert) == SQLITE_DONE && sqlite3_reset(insert) == SQLITE_OK);
        total += cents;
        small += cents < 20000 ? cents : 0;
    }
    sqlite3_finalize(insert);
    run("COMMIT; CREATE INDEX by_customer ON orders(customer, cents); ANALYZE");

    CHECK(number("SELECT sum(cents) FROM orders JOIN customers c ON c.id = customer") == total);
    CHECK(number("SELECT max(s) FROM (SELECT sum(cents) OVER (ORDER BY id) s FROM orders)") == total);
    CHECK(sqlite3_exec(db, "INSERT INTO orders VALUES (NULL, 1, -1)", NULL, NULL, NULL) == SQLITE_CONSTRAINT);
    run("BEGIN; UPDATE orders SET cents = cents / 2 WHERE id % 3 = 0; ROLLBACK");
    run("DELETE FROM orders WHERE cents < 20000");
    CHECK(number("SELECT sum(cents) FROM removed") == small);
    CHECK(number("SELECT sum(cents) FROM orders") == total - small);

    run("SELECT upper(name), count(*), round(avg(cents), 2) FROM orders JOIN customers c ON c.id = customer"
        "  WHERE name LIKE 'c1%' GROUP BY name ORDER BY sum(cents) DESC, name LIMIT 4;"
        "SELECT json_group_array(cents) FROM (SELECT DISTINCT cents FROM orders ORDER BY cents DESC LIMIT 5);"
        "SELECT date('2024-02-28', '+2 days'), json_extract('{\"a\":[1,{\"b\":7}]}', '$.a[1].b');"
        "PRAGMA integrity_check");
    CHECK(sqlite3_close(db) == SQLITE_OK);
    return 0;
}
