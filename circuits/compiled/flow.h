// How a system of equations moves between events. Times are in ms.
//
// A system `S` is a struct that models/cpp.py has generated. Linear equations take their exact
// propagator, and others Dormand and Prince's pair of orders 5 and 4, with its dense output.
#ifndef SPIKELEMMA_FLOW_H
#define SPIKELEMMA_FLOW_H

#include <algorithm>
#include <cstdint>

#include "functions.h"
#include "propagator.h"

namespace spikelemma {

const double NEVER = 1e300;
// Two times this close count as the same instant: TIE_MS in units.py.
constexpr double TIE = 1e-9;

// The first of a neuron's parameters: GIVEN in description/cells.py.
enum Given { REST, SPAN, HEIGHT, WEIGHT_UNIT, LEAST_PERIOD, TAU_S, INDEX, SIZE, DT };

// A variable's error is relative to its size, or to its largest so far within these multiples of
// its usual size.
const double FLOOR = 1e-4, CEILING = 100;

// Steps that are cut short by their error use fuel, and time gives it back. So equations may take
// FUEL tiny steps in a row, as on the way up an exponential spike, but not for ever.
const double FUEL = 20000, FUEL_PER_MS = 10000;
// A step this long gains far more than it uses.
const double EASY_STEP = 10 / FUEL_PER_MS;

template <class S, class T = double> struct Point {
    T x[S::N], f[S::N];  // the state, and its rate
};

template <class S, bool = S::LINEAR> struct Flow;

template <class S> struct Flow<S, false> : Point<S> {
    static constexpr int N = S::N;
    struct Step : Point<S> {
        double span, k[5][N];
    };
    using Point<S>::x, Point<S>::f;

    const double *p;
    double awake = 1, size[N], inverse_tolerance, reach = 0.01, fuel = FUEL;
    int worst = 0;  // the variable that last cut a step short

    void start(const double *parameters, double tolerance) {
        p = parameters, inverse_tolerance = 1 / tolerance;
    }
    void restart(double t) { S::rates(x, p, t, awake, f); }
    void disturb() {}
    double longest() const { return reach; }
    double &pace() { return reach; }
    bool exhausted() const { return fuel < 0; }
    bool diverges() const { return reach < 1e-12 || !(std::fabs(x[worst]) < 1e100); }

    // Take a step, and return its error, which is NaN if anything is not finite.
    template <class T>
    SPIKELEMMA_INLINE static T take(const Point<S, T> &from, const T *p, const T &awake, T *size,
                                    double t, const T &h, Point<S, T> &to, T (&k)[5][N],
                                    T *errors) {
        const auto &[x, f] = from;
        auto &[k2, k3, k4, k5, k6] = k;
        const double span = lane(h, 0);  // equations that read the time never share lanes
        T y[N], error{};
        SPIKELEMMA_EACH(i, N)
            size[i] = larger(magnitude(x[i]), smaller<T>(size[i], T{} + CEILING * S::USUAL[i]));
        // Each stage adds the newest rate last, since that is what it waits for.
        SPIKELEMMA_EACH(i, N) y[i] = x[i] + h * (1. / 5 * f[i]);
        S::rates(y, p, t + span / 5, awake, k2);
        SPIKELEMMA_EACH(i, N) y[i] = x[i] + h * (3. / 40 * f[i]) + 9. / 40 * h * k2[i];
        S::rates(y, p, t + span * 0.3, awake, k3);
        SPIKELEMMA_EACH(i, N)
            y[i] = x[i] + h * (44. / 45 * f[i] - 56. / 15 * k2[i]) + 32. / 9 * h * k3[i];
        S::rates(y, p, t + span * 0.8, awake, k4);
        SPIKELEMMA_EACH(i, N)
            y[i] = x[i] +
                   h * (19372. / 6561 * f[i] - 25360. / 2187 * k2[i] + 64448. / 6561 * k3[i]) -
                   212. / 729 * h * k4[i];
        S::rates(y, p, t + span * 8 / 9, awake, k5);
        SPIKELEMMA_EACH(i, N)
            y[i] = x[i] +
                   h * (9017. / 3168 * f[i] - 355. / 33 * k2[i] + 46732. / 5247 * k3[i] +
                        49. / 176 * k4[i]) -
                   5103. / 18656 * h * k5[i];
        S::rates(y, p, t + span, awake, k6);
        SPIKELEMMA_EACH(i, N)
            to.x[i] = x[i] + h * (35. / 384 * f[i] + 500. / 1113 * k3[i] + 125. / 192 * k4[i] -
                                  2187. / 6784 * k5[i] + 11. / 84 * k6[i]);
        S::rates(to.x, p, t + span, awake, to.f);
        SPIKELEMMA_EACH(i, N) {
            const T difference = 71. / 57600 * f[i] - 71. / 16695 * k3[i] + 71. / 1920 * k4[i] -
                                 17253. / 339200 * k5[i] + 22. / 525 * k6[i] - 1. / 40 * to.f[i];
            errors[i] = magnitude(difference) * (1 / size[i] + 0 * to.x[i]);
            error = i ? error + errors[i] : errors[i];
        }
        return h * error;
    }

    // The next step's length, after one that its error limited. An error of 1 is the tolerance.
    template <class T> SPIKELEMMA_INLINE static T adapted(const T &h, const T &error) {
        const T factor = 0.85 * rough_inverse_fourth_root(error);
        return h * (factor > 0.2 ? smaller<T>(factor, T{} + 4) : T{} + 0.2);
    }

    [[gnu::noinline]] bool attempt(double t, double h, Step &step) {
        double errors[N];
        const double error = inverse_tolerance * take<double>(*this, p, awake, size, t,
                                                              step.span = h, step, step.k, errors);
        if (error <= 1 && h < reach) return true;
        fuel -= 1, reach = adapted(h, error);
        for (int i = 0; i < N; i++)
            if (!(errors[i] <= errors[worst]) && errors[worst] <= NEVER) worst = i;
        return error <= 1;
    }

    // The point `h` into a step.
    void within(double t, const Step &step, double h, Point<S> &point) const {
        const auto &[k2, k3, k4, k5, k6] = step.k;
        const double s = h / step.span, r = 1 - s;
        SPIKELEMMA_EACH(i, N) {
            const double rise = step.x[i] - x[i], early = step.span * f[i] - rise;
            const double late = rise - step.span * step.f[i] - early;
            const double middle =
                step.span *
                (-12715105075. / 11282082432 * f[i] + 87487479700. / 32700410799 * k3[i] -
                 10690763975. / 1880347072 * k4[i] + 701980252875. / 199316789632 * k5[i] -
                 1453857185. / 822651844 * k6[i] + 69997945. / 29380423 * step.f[i]);
            point.x[i] = x[i] + s * (rise + r * (early + s * (late + r * middle)));
        }
        S::rates(point.x, p, t + h, awake, point.f);
    }

    void move(const Point<S> &point, double h) {
        static_cast<Point<S> &>(*this) = point;
        fuel = std::min(FUEL, fuel + h * FUEL_PER_MS);
    }
};

template <class S> struct Flow<S, true> : Point<S> {
    static constexpr int N = S::N;
    struct Step : Point<S> {
        double span;
    };
    using Point<S>::x, Point<S>::f;

    // Where no held variable feeds a free one, a refractory neuron needs no propagator of its own.
    static constexpr bool MASKED = [] {
        for (int e = 0; e < S::ENTRIES; e++)
            if (S::HELD[S::COLUMN[e]] && !S::HELD[S::ROW[e]]) return false;
        return true;
    }();

    const double *p;
    const Propagator<S> *propagators[2];
    double awake = 1, size[N], shortest, calm = 0, fuel = FUEL;  // `calm`: the time since an event
    int worst = 0;

    void start(const double *parameters, double) {
        p = parameters;
        for (int mode : {0, 1}) propagators[mode] = Propagator<S>::of(p, mode || MASKED);
        shortest = 0.5 / std::max({propagators[0]->rate, propagators[1]->rate, 1e-9});
    }
    void restart(double t) { S::rates(x, p, t, awake, f); }
    void disturb() { calm = 0; }

    // A step is short beside every time scale that is still alive, so that no crossing hides in
    // it. Where the variables feed each other in a circle, the fastest may never die away.
    template <class T> SPIKELEMMA_INLINE static T longest(const T &shortest, const T &calm) {
        return S::TRIANGULAR ? larger(shortest, calm) : shortest;
    }
    double longest() const { return longest(shortest, calm); }
    double &pace() { return calm; }
    bool exhausted() const { return fuel < 0; }
    bool diverges() const { return fuel < -FUEL; }

    const Propagator<S> &propagator() const { return *propagators[awake > 0]; }

    template <class T>
    SPIKELEMMA_INLINE static void take(const Point<S, T> &from, const T *p, const T &awake,
                                       const T *phi, Point<S, T> &to) {
        SPIKELEMMA_EACH(i, N) to.x[i] = from.x[i];
        SPIKELEMMA_EACH(e, S::ENTRIES) {
            const T change = phi[e] * from.f[S::COLUMN[e]];
            to.x[S::ROW[e]] += MASKED && S::HELD[S::ROW[e]] ? (awake > 0 ? change : T{}) : change;
        }
        S::rates(to.x, p, 0, awake, to.f);
    }

    bool attempt(double t, double h, Step &step) {
        take<double>(*this, p, awake, propagator().remembered(step.span = h), step);
        double sum = 0;
        SPIKELEMMA_EACH(i, N) sum += step.f[i];
        if (!S::TRIANGULAR && h == shortest) fuel = std::min(FUEL, fuel - 1 + 10 * h * FUEL_PER_MS);
        if (std::fabs(sum) < NEVER && fuel >= 0) return true;
        for (int i = 0; i < N; i++)
            if (!(std::fabs(step.f[i]) < NEVER / N)) worst = i, fuel = -2 * FUEL, i = N;
        return false;
    }

    void within(double t, const Step &, double h, Point<S> &point) const {
        take<double>(*this, p, awake, propagator().remembered(h), point);
    }

    void move(const Point<S> &point, double h) {
        static_cast<Point<S> &>(*this) = point, calm += h;
    }
};

// An arrival of a current, noise or background: `INJECTION` in injections.py.
struct Injection {
    double time, amount;
    int32_t unit, slot;
};

inline bool is_boost(int slot) { return slot == 1 || slot == 2; }

// What a spike of weight `amount` adds, and to which variable. The slots are those of wiring.py.
template <class M> struct Jump {
    int variable;
    double size, per_weight;
    Jump(int slot, double amount, const double *p, bool awake) {
        const bool apart = M::RECEPTOR[3] >= 0 && slot == 0 && amount < 0;
        variable = M::RECEPTOR[apart ? 3 : slot];
        if (slot == 0) per_weight = (apart ? -M::INHIBITORY_SIGN : 1) * p[WEIGHT_UNIT];
        else per_weight = is_boost(slot) ? 1 : p[M::UNIT[slot]];
        if (M::HELD[variable] && !awake) per_weight = 0;
        size = amount * per_weight;
    }
};

// Gain control's sqrt(epsilon + the mean square of the scaled potentials), and its rate.
struct Divisor {
    double value = 1, rate = 0;
};

struct MeanSquare {
    double squares = 0, growth = 0, count = 0;
    void add(double potential, double rate, const double *p) {
        const double scaled = (potential - p[REST]) / p[SPAN];
        squares += scaled * scaled, growth += scaled * rate / p[SPAN], count++;
    }
    Divisor divisor(double epsilon) const {
        const double value = std::sqrt(epsilon + squares / count);
        return {value, growth / count / value};
    }
};

}  // namespace spikelemma
#endif
