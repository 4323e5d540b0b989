// A warehouse that takes deliveries and fills orders.
//
// Products are priced through virtual calls. An order that names an unknown
// product or asks for too much throws, and a guard puts back what it had taken.
//
// Checks: a second set of books, kept in plain arrays without virtual calls or
// exceptions, predicts the outcome and price of every order and the final
// stock; and every guard that was constructed is destroyed.
#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

constexpr int PRODUCTS = 240;
constexpr int ORDERS = 55000;

static uint64_t random_state = 3;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return static_cast<uint32_t>(random_state >> 33) % bound;
}

namespace {

class UnknownProduct : public std::runtime_error {
public:
    explicit UnknownProduct(const std::string &code) : std::runtime_error("unknown " + code) {}
};

class OutOfStock : public std::runtime_error {
public:
    OutOfStock(const std::string &code, int missing)
        : std::runtime_error("short of " + code), missing_(missing) {}
    int missing() const { return missing_; }

private:
    int missing_;
};

class Product {
public:
    explicit Product(int unit_cents) : unit_cents_(unit_cents) {}
    virtual ~Product() = default;
    virtual const char *category() const { return "standard"; }
    virtual int64_t price(int quantity) const { return int64_t{unit_cents_} * quantity; }

    int stock = 0;

private:
    int unit_cents_;
};

// A tenth off from ten units up.
class BulkProduct : public Product {
public:
    using Product::Product;
    const char *category() const override { return "bulk"; }
    int64_t price(int quantity) const override {
        int64_t full = Product::price(quantity);
        return quantity >= 10 ? full - full / 10 : full;
    }
};

// A packing fee for each box of six.
class FragileProduct : public Product {
public:
    using Product::Product;
    const char *category() const override { return "fragile"; }
    int64_t price(int quantity) const override {
        return Product::price(quantity) + (quantity + 5) / 6 * 150;
    }
};

// Holds the stock taken for an order, and returns it unless committed.
class Reservation {
public:
    Reservation() { ++live; }
    Reservation(const Reservation &) = delete;
    Reservation &operator=(const Reservation &) = delete;
    ~Reservation() {
        for (const auto &[product, quantity] : taken_) product->stock += quantity;
        --live;
    }
    void take(Product &product, int quantity) {
        taken_.emplace_back(&product, quantity);
        product.stock -= quantity;
    }
    void commit() { taken_.clear(); }

    static inline int live = 0;

private:
    std::vector<std::pair<Product *, int>> taken_;
};

struct Line {
    std::string code;
    int quantity;
};

class Warehouse {
public:
    void add(const std::string &code, std::unique_ptr<Product> product) {
        products_.emplace(code, std::move(product));
    }

    Product &find(const std::string &code) {
        auto found = products_.find(code);
        if (found == products_.end()) throw UnknownProduct(code);
        return *found->second;
    }

    int64_t fill(const std::vector<Line> &order) {
        Reservation reservation;
        int64_t total = 0;
        for (const Line &line : order) {
            Product &product = find(line.code);
            if (product.stock < line.quantity)
                throw OutOfStock(line.code, line.quantity - product.stock);
            reservation.take(product, line.quantity);
            total += product.price(line.quantity);
        }
        reservation.commit();
        return total;
    }

    std::map<std::string, int> stock_by_category() const {
        std::map<std::string, int> totals;
        for (const auto &entry : products_) totals[entry.second->category()] += entry.second->stock;
        return totals;
    }

private:
    std::map<std::string, std::unique_ptr<Product>> products_;
};

struct Outcome {
    enum Kind { Filled, Short, Unknown } kind;
    int64_t amount; // cents if filled, missing units if short
};

struct Books {
    int unit_cents[PRODUCTS] = {};
    int stock[PRODUCTS] = {};

    // The products of one order are all different.
    Outcome fill(const int *ids, const int *quantities, int lines) {
        int64_t total = 0;
        for (int i = 0; i < lines; i++) {
            int id = ids[i], quantity = quantities[i];
            if (id >= PRODUCTS) return {Outcome::Unknown, 0};
            if (stock[id] < quantity) return {Outcome::Short, quantity - stock[id]};
            int cents = unit_cents[id] * quantity;
            if (id % 3 == 1 && quantity > 9) cents -= cents / 10;
            for (int left = quantity; id % 3 == 2 && left > 0; left -= 6) cents += 150;
            total += cents;
        }
        for (int i = 0; i < lines; i++) stock[ids[i]] -= quantities[i];
        return {Outcome::Filled, total};
    }
};

} // namespace

static std::unique_ptr<Product> make_product(int id, int unit_cents) {
    switch (id % 3) {
    case 1: return std::make_unique<BulkProduct>(unit_cents);
    case 2: return std::make_unique<FragileProduct>(unit_cents);
    default: return std::make_unique<Product>(unit_cents);
    }
}

static Outcome submit(Warehouse &warehouse, const std::vector<Line> &order) {
    try {
        return {Outcome::Filled, warehouse.fill(order)};
    } catch (const OutOfStock &error) {
        return {Outcome::Short, error.missing()};
    } catch (const std::exception &error) {
        bool expected = std::string(error.what()).rfind("unknown SKU-", 0) == 0;
        return {Outcome::Unknown, expected ? 0 : -1};
    }
}

static int fail(const char *message) {
    std::fprintf(stderr, "inventory: %s\n", message);
    return 1;
}

int main() {
    Warehouse warehouse;
    Books books;
    std::vector<std::string> codes; // the last two are not in the warehouse
    for (int id = 0; id < PRODUCTS + 2; id++) codes.push_back("SKU-" + std::to_string(id * 41));
    for (int id = 0; id < PRODUCTS; id++) {
        books.unit_cents[id] = 50 + random_below(5000);
        warehouse.add(codes[id], make_product(id, books.unit_cents[id]));
    }

    int outcomes[3] = {};
    long long revenue = 0;
    for (int number = 0; number < ORDERS; number++) {
        int delivered = number % PRODUCTS;
        if (books.stock[delivered] < 60) {
            warehouse.find(codes[delivered]).stock += 40;
            books.stock[delivered] += 40;
        }

        std::vector<Line> order;
        int ids[4], quantities[4];
        int lines = 1 + random_below(4);
        int first = random_below(PRODUCTS + 2);
        for (int i = 0; i < lines; i++) {
            ids[i] = (first + i * 53) % (PRODUCTS + 2);
            quantities[i] = 1 + random_below(20);
            order.push_back({codes[ids[i]], quantities[i]});
        }
        Outcome actual = submit(warehouse, order);
        Outcome expected = books.fill(ids, quantities, lines);
        if (actual.kind != expected.kind || actual.amount != expected.amount)
            return fail("an order's outcome differs from the books");
        outcomes[actual.kind]++;
        if (actual.kind == Outcome::Filled) revenue += actual.amount;
    }

    if (Reservation::live != 0) return fail("a reservation was not destroyed");
    for (int id = 0; id < PRODUCTS; id++)
        if (warehouse.find(codes[id]).stock != books.stock[id])
            return fail("the stock differs from the books");

    std::printf("filled %d, short %d, unknown %d\n", outcomes[0], outcomes[1], outcomes[2]);
    std::printf("revenue %lld cents\n", revenue);
    for (const auto &[category, units] : warehouse.stock_by_category())
        std::printf("%s stock %d\n", category.c_str(), units);
    return 0;
}
