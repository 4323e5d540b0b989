// A ray tracer with shadows and reflections.
//
// Renders random spheres over a chequered floor, finding hits through a tree of
// bounding boxes, and prints the mean colour of each quarter of the picture.
//
// Checks: for sampled rays the tree finds the same hit as testing every shape,
// every hit lies on its shape's surface and has a unit normal, and a
// hand-worked ray hits where it should.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

constexpr int WIDTH = 384;
constexpr int HEIGHT = 288;
constexpr int SPHERES = 48;
constexpr int BOUNCES = 3;
constexpr double FAR = 1e9;
constexpr double EPSILON = 1e-6;

static uint64_t random_state = 18;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return static_cast<uint32_t>(random_state >> 33) % bound;
}

static double random_between(double low, double high) {
    return low + (high - low) * random_below(1 << 20) / (1 << 20);
}

namespace {

template <typename T> struct Triple {
    T x, y, z;

    Triple operator+(const Triple &o) const { return {x + o.x, y + o.y, z + o.z}; }
    Triple operator-(const Triple &o) const { return {x - o.x, y - o.y, z - o.z}; }
    Triple operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
    Triple &operator+=(const Triple &o) { return *this = *this + o; }
    T dot(const Triple &o) const { return x * o.x + y * o.y + z * o.z; }
    Triple unit() const { return *this * (1 / std::sqrt(dot(*this))); }

    template <typename Combine> Triple zip(const Triple &o, Combine combine) const {
        return {combine(x, o.x), combine(y, o.y), combine(z, o.z)};
    }
    template <typename U> Triple<U> as() const { return {U(x), U(y), U(z)}; }
};

using Vector = Triple<double>;
using Colour = Triple<float>;

struct Ray {
    Vector origin, direction, inverse;

    Ray(const Vector &from, const Vector &along)
        : origin(from), direction(along),
          inverse{reciprocal(along.x), reciprocal(along.y), reciprocal(along.z)} {}
    Vector operator()(double distance) const { return origin + direction * distance; }
    static double reciprocal(double v) { return v == 0 ? FAR : 1 / v; }
};

struct Box {
    Vector low, high;

    Box operator|(const Box &o) const {
        return {low.zip(o.low, [](double a, double b) { return std::min(a, b); }),
                high.zip(o.high, [](double a, double b) { return std::max(a, b); })};
    }

    bool is_crossed(const Ray &ray, double limit) const {
        double enter = 0, leave = limit;
        auto clip = [&](double from, double to, double origin, double inverse) {
            double first = ((inverse < 0 ? to : from) - origin) * inverse;
            double last = ((inverse < 0 ? from : to) - origin) * inverse;
            if (first > enter) enter = first;
            if (last < leave) leave = last;
            return enter <= leave;
        };
        return clip(low.x, high.x, ray.origin.x, ray.inverse.x) &&
               clip(low.y, high.y, ray.origin.y, ray.inverse.y) &&
               clip(low.z, high.z, ray.origin.z, ray.inverse.z);
    }
};

class Shape {
public:
    virtual ~Shape() = default;
    virtual double intersect(const Ray &ray) const = 0; // FAR for a miss
    virtual double height_above(const Vector &point) const = 0;
    virtual Vector normal(const Vector &point) const = 0;
    virtual Colour colour(const Vector &point) const = 0;
};

class Sphere final : public Shape {
public:
    Sphere(Vector centre, double radius, Colour colour)
        : centre_(centre), radius_(radius), colour_(colour) {}

    double intersect(const Ray &ray) const override {
        Vector offset = centre_ - ray.origin;
        double closest = offset.dot(ray.direction);
        double squared = radius_ * radius_ - offset.dot(offset) + closest * closest;
        if (squared < 0) return FAR;
        double distance = closest - std::sqrt(squared);
        return distance > EPSILON ? distance : FAR;
    }
    double height_above(const Vector &point) const override {
        return std::sqrt((point - centre_).dot(point - centre_)) - radius_;
    }
    Vector normal(const Vector &point) const override { return (point - centre_) * (1 / radius_); }
    Colour colour(const Vector &) const override { return colour_; }
    Box bounds() const {
        Vector reach{radius_, radius_, radius_};
        return {centre_ - reach, centre_ + reach};
    }

private:
    Vector centre_;
    double radius_;
    Colour colour_;
};

class Floor final : public Shape {
public:
    double intersect(const Ray &ray) const override {
        return ray.direction.y < -1e-3 ? -ray.origin.y / ray.direction.y : FAR;
    }
    double height_above(const Vector &point) const override { return point.y; }
    Vector normal(const Vector &) const override { return {0, 1, 0}; }
    Colour colour(const Vector &point) const override {
        bool dark = (std::lround(point.x) + std::lround(point.z)) % 2 != 0;
        return dark ? Colour{0.2f, 0.2f, 0.3f} : Colour{0.9f, 0.9f, 0.8f};
    }
};

struct Hit {
    const Shape *shape = nullptr;
    double distance = FAR;

    void consider(const Shape &candidate, const Ray &ray) {
        double found = candidate.intersect(ray);
        if (found < distance) *this = {&candidate, found};
    }
};

// Halves a range of spheres, which should lie near each other, down to single ones.
class Tree {
public:
    template <typename Iterator> Tree(Iterator first, Iterator last) {
        if (last - first == 1) {
            leaf_ = first->get();
            box_ = (*first)->bounds();
            return;
        }
        Iterator middle = first + (last - first) / 2;
        left_ = std::make_unique<Tree>(first, middle);
        right_ = std::make_unique<Tree>(middle, last);
        box_ = left_->box_ | right_->box_;
    }

    void search(const Ray &ray, Hit &hit) const {
        if (leaf_) return hit.consider(*leaf_, ray);
        if (!box_.is_crossed(ray, hit.distance)) return;
        left_->search(ray, hit);
        right_->search(ray, hit);
    }

private:
    Box box_{};
    const Shape *leaf_ = nullptr;
    std::unique_ptr<Tree> left_, right_;
};

class Scene {
public:
    Scene() {
        for (int i = 0; i < SPHERES; i++) {
            double radius = random_between(0.25, 0.6);
            double lift = random_between(0.05, 1.2);
            // The elements of a braced list are evaluated in order.
            Vector tint{random_between(0, 1), random_between(0, 1), random_between(0, 1)};
            Vector centre{i % 6 * 1.4 - 3.5, radius + lift, 4 + i / 6 * 1.4};
            spheres_.push_back(std::make_unique<Sphere>(centre, radius, tint.as<float>()));
        }
        tree_ = std::make_unique<Tree>(spheres_.begin(), spheres_.end());
    }

    Colour trace(const Ray &ray, int bounces) {
        Hit hit = nearest(ray);
        if (!hit.shape) return Colour{0.5f, 0.7f, 0.9f} * float(1 - ray.direction.y / 2);
        Vector point = ray(hit.distance), normal = hit.shape->normal(point);
        if (!(std::fabs(hit.shape->height_above(point)) < EPSILON)) faults++;
        if (!(std::fabs(normal.dot(normal) - 1) < EPSILON)) faults++;

        Vector outside = point + normal * EPSILON;
        double light = normal.dot(sun_);
        if (light < 0 || nearest(Ray(outside, sun_)).shape) light = 0;
        Colour colour = hit.shape->colour(point) * float(0.15 + 0.55 * light);
        if (bounces == 0) return colour;
        Vector mirrored = ray.direction - normal * (2 * ray.direction.dot(normal));
        return colour + trace(Ray(outside, mirrored.unit()), bounces - 1) * 0.3f;
    }

    int faults = 0;

private:
    Hit nearest(const Ray &ray) {
        Hit hit;
        hit.consider(floor_, ray);
        Hit reference = hit;
        tree_->search(ray, hit);
        if (++rays_ % 32 == 0) {
            for (const auto &sphere : spheres_) reference.consider(*sphere, ray);
            if (reference.shape != hit.shape) faults++;
        }
        return hit;
    }

    Floor floor_;
    std::vector<std::unique_ptr<Sphere>> spheres_;
    std::unique_ptr<Tree> tree_;
    Vector sun_ = Vector{-1, 2, -0.7}.unit();
    long rays_ = 0;
};

} // namespace

static int fail(const char *message) {
    std::fprintf(stderr, "raytrace: %s\n", message);
    return 1;
}

int main() {
    Sphere known({0, 3, 10}, 5, {1, 1, 1});
    if (!(std::fabs(known.intersect(Ray({0, 0, 0}, {0, 0, 1})) - 6) < EPSILON))
        return fail("the known ray hit in the wrong place");

    Scene scene;
    const Vector eye{0.137, 3.219, -0.583};
    Vector quarters[4] = {};
    for (int row = 0; row < HEIGHT; row++) {
        for (int column = 0; column < WIDTH; column++) {
            Vector toward{(column + 0.5 - WIDTH / 2) / HEIGHT, 0.17 - (row + 0.5) / HEIGHT, 1};
            Colour colour = scene.trace(Ray(eye, toward.unit()), BOUNCES);
            quarters[row * 2 / HEIGHT * 2 + column * 2 / WIDTH] += colour.as<double>();
        }
    }
    if (scene.faults) return fail("a hit was missed or lies off its surface");

    std::printf("picture %d by %d, spheres %d\n", WIDTH, HEIGHT, SPHERES);
    for (const Vector &sum : quarters) {
        Vector mean = sum * (4.0 / (WIDTH * HEIGHT));
        std::printf("mean colour %.3f %.3f %.3f\n", mean.x, mean.y, mean.z);
    }
    return 0;
}
