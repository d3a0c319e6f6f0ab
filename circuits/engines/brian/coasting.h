// In a short window, most neurons of a large circuit hear little and stay below their thresholds.
//
// With linear equations such a neuron coasts: its state at the end of the window is its own motion
// plus the response to each arrival, in one step. If the gap is linear too, the same sum bounds it
// all through the window. The stepper takes the neurons for which that bound is not below 0.
#ifndef SPIKELEMMA_COASTING_H
#define SPIKELEMMA_COASTING_H

#include <array>
#include <cstddef>

#include "cell.h"

namespace spikelemma {

template <class M>
constexpr bool COASTS = M::LINEAR && M::LINEAR_GAP && !M::TIMED && !M::SWITCHES && !M::RETESTED;

// Ask for an object ahead of its use. The neurons of a large circuit do not fit in a core's cache.
template <class T> SPIKELEMMA_INLINE void prefetch(const T &object, size_t size = sizeof(T)) {
    const char *bytes = reinterpret_cast<const char *>(&object);
    for (size_t k = 0; k < size; k += 64) __builtin_prefetch(bytes + k);
    __builtin_prefetch(bytes + size - 1);
}

// A change of the state, and the most and the least that it adds to the gap on the way.
template <class M, class T = double> struct Motion {
    T change[M::N], most, least;
};

// What a window does to the neurons that have the same matrix, gap and synapses.
template <class M> struct Window {
    static constexpr int N = M::N, E = M::ENTRIES, SLOTS = std::size(M::RECEPTOR);

    const Propagator<M> *propagator;
    const double *p;  // the parameters of one of them
    double gradient[N], phi[E];
    // A rate f of variable j moves the gap by between f `down[j]` and f `up[j]`.
    double up[N] = {}, down[N] = {};

    static void gradient_of(const double *p, double *gradient) {
        double origin[N] = {}, direction[N] = {}, gap[2];
        for (int i = 0; i < N; direction[i++] = 0) {
            direction[i] = 1;
            M::gap(origin, p, 0, 1, direction, 0, 0, gap);
            gradient[i] = gap[1];
        }
    }

    // Each term of the propagator's series is largest at the end of the window.
    Window(const Propagator<M> *shared, const double *parameters)
        : propagator(shared), p(parameters) {
        gradient_of(p, gradient);
        propagator->over(launch.window, phi);
        double power = 1;
        for (const auto &terms : propagator->terms) {
            power *= launch.window;
            for (int e = 0; e < E; e++) {
                const double term = gradient[M::ROW[e]] * terms[e] * power;
                (term > 0 ? up : down)[M::COLUMN[e]] += term;
            }
        }
    }

    bool serves(const Propagator<M> *other, const double *parameters) const {
        double own[N];
        gradient_of(parameters, own);
        bool same = other == propagator && std::equal(own, own + N, gradient);
        for (int slot = 4; slot < SLOTS; slot++)
            same &= parameters[M::UNIT[slot]] == p[M::UNIT[slot]];
        return same && parameters[WEIGHT_UNIT] == p[WEIGHT_UNIT];
    }

    // What a span with the propagator `over` adds to `start`, whose rate is A start + `drive`.
    template <class T>
    SPIKELEMMA_INLINE Motion<M, T> motion(const T *start, const T *drive,
                                          const double *over) const {
        Motion<M, T> out{};
        T f[N];
        SPIKELEMMA_EACH(i, N) f[i] = drive[i];
        SPIKELEMMA_EACH(e, E) f[M::ROW[e]] += propagator->matrix[e] * start[M::COLUMN[e]];
        SPIKELEMMA_EACH(e, E) out.change[M::ROW[e]] += over[e] * f[M::COLUMN[e]];
        SPIKELEMMA_EACH(i, N) {
            out.most += larger(f[i] * up[i], f[i] * down[i]);
            out.least += smaller(f[i] * up[i], f[i] * down[i]);
        }
        return out;
    }

    // The same for a jump of 1 in one variable, `span` before the end, with the jump included.
    [[gnu::noinline]] Motion<M> response(int variable, double span) const {
        double jump[N] = {}, none[N] = {};
        jump[variable] = 1;
        Motion<M> out = motion(jump, none, propagator->remembered(span));
        out.change[variable] += 1;
        out.most += larger(gradient[variable], 0.0);
        out.least += smaller(gradient[variable], 0.0);
        return out;
    }

    template <class T> SPIKELEMMA_INLINE T gap_of(const T *x) const {
        T gap{};
        SPIKELEMMA_EACH(i, N) if (M::WATCHED[i]) gap += gradient[i] * x[i];
        return gap;
    }
};

// One neuron's number, or those of LANES neighbours.
template <class T> SPIKELEMMA_INLINE T loaded(const double *from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T> SPIKELEMMA_INLINE void put(double *to, const T &value) {
    std::memcpy(to, &value, sizeof value);
}

// The little that LANES neurons need to coast. Their state stays in the NeuronGroup's arrays. With
// `T` as Lanes, a method takes them all, and `l` is 0.
template <class M> struct alignas(sizeof(Lanes)) Coasters {
    static constexpr int N = M::N;

    // The state at the end of the window, and the most that it adds to the gap until then.
    double x[N][LANES], top[LANES], awake[LANES];
    const Window<M> *window[LANES];
    double drive[N][LANES];  // the rates of a state of 0
    // A neuron coasts to any time before `wait`, if `top` stays below `room`.
    double wait[LANES], room[LANES];

    bool alike() const {
        return window[0] == window[1] && window[1] == window[2] && window[2] == window[3];
    }

    // Start from the state of cell `k` with its own motion.
    template <class T> SPIKELEMMA_INLINE void begin(int l, double *const *arrays, size_t k) {
        T start[N], rates[N];
        SPIKELEMMA_EACH(i, N) start[i] = loaded<T>(arrays[i] + k);
        SPIKELEMMA_EACH(i, N) rates[i] = loaded<T>(drive[i] + l);
        const Motion<M, T> own = window[l]->motion(start, rates, window[l]->phi);
        const T free = loaded<T>(awake + l), gap = window[l]->gap_of(start);
        SPIKELEMMA_EACH(i, N)
            put<T>(x[i] + l, start[i] + (M::HELD[i] ? free * own.change[i] : own.change[i]));
        put<T>(top + l, gap + own.most);
    }

    SPIKELEMMA_INLINE void add(int l, const Motion<M> &motion, double size) {
        SPIKELEMMA_EACH(i, N) x[i][l] += (M::HELD[i] ? awake[l] * size : size) * motion.change[i];
        top[l] += larger(size * motion.most, size * motion.least);
    }

    // A state that overflows makes the sum NaN, and is left to the stepper.
    template <class T> SPIKELEMMA_INLINE bool gets_through(int l, double until) const {
        T sum{};
        SPIKELEMMA_EACH(i, N) sum += loaded<T>(x[i] + l);
        const auto below = loaded<T>(top + l) + 0 * sum < loaded<T>(room + l);
        const auto through = below & (loaded<T>(wait + l) > until + TIE);
        if constexpr (std::is_arithmetic_v<T>) return through;
        else return through[0] & through[1] & through[2] & through[3];
    }

    template <class T> SPIKELEMMA_INLINE void finish(int l, double *const *arrays, size_t k) const {
        SPIKELEMMA_EACH(i, N) put(arrays[i] + k, loaded<T>(x[i] + l));
    }
};

// The coasters of one model.
template <class M> class Coasting {
    static constexpr int N = M::N;

    // Up to this window times its rate, the propagator's series is complete.
    static constexpr double LONGEST = 1;
    // A bound must stay this many times `stall` below 0, which is far more than its rounding.
    static constexpr double CLEARANCE = 1e5;
    // A coaster is asked for this many turns before its own.
    static constexpr size_t AHEAD = 24;

    std::deque<Window<M>> windows;
    std::vector<std::array<const Window<M> *, 2>> windows_of;  // of each cell, held and awake
    std::vector<Coasters<M>> coasters;

  public:
    std::vector<char> steps;  // whether each did not get through the last window

    static bool suits(const Cell<M> &cell) { return launch.window <= 2 * LONGEST * cell.shortest; }

    void open(size_t cells) {
        windows.clear();
        windows_of.resize(cells), coasters.resize(cells / LANES + 1), steps.resize(cells);
    }

    void admit(size_t k, const Cell<M> &cell) {
        for (int awake : {0, 1}) {
            const auto serves = [&](const Window<M> &one) {
                return one.serves(cell.propagators[awake], cell.p);
            };
            const auto recent = windows.rbegin() + std::min<size_t>(windows.size(), 2);
            const auto known = std::find_if(windows.rbegin(), recent, serves);
            windows_of[k][awake] =
                known != recent ? &*known : &windows.emplace_back(cell.propagators[awake], cell.p);
        }
        update(k, cell);
    }

    // Coast a population through the window. Those that do not get through are marked, and listed
    // in `stepping`. The others are finished, unless their old state is needed for traces.
    [[gnu::noinline]] void coast(const Population &population, const std::vector<Arrival> &mail,
                                 double until, double *const *arrays,
                                 std::vector<size_t> &stepping) {
        const size_t first = population.cell, end = first + population.size;
        // Between these, neurons fill their lanes.
        const size_t low = has_lanes() ? std::min((first + LANES - 1) / LANES * LANES, end) : end;
        const size_t high = std::max(end / LANES * LANES, low);
        begin_each(first, low, arrays);
        if (low < high) begin_side_by_side(low, high, arrays);
        begin_each(high, end, arrays);
        hear(mail, until, int32_t(population.unit - population.cell));
        stepping.clear();
        end_each(first, low, until, arrays, stepping);
        if (low < high) end_side_by_side(low, high, until, arrays, stepping);
        end_each(high, end, until, arrays, stepping);
    }

    SPIKELEMMA_INLINE void finish(size_t k, double *const *arrays) const {
        coasters[k / LANES].template finish<double>(k % LANES, arrays, k);
    }

    SPIKELEMMA_INLINE void fetch(size_t k) const {
        prefetch(windows_of[k]), prefetch(coasters[k / LANES]);
    }

    // Take note of a neuron's mode, after the stepper has had it.
    void update(size_t k, const Cell<M> &cell) {
        Coasters<M> &own = coasters[k / LANES];
        const int l = k % LANES;
        double origin[N] = {}, drive[N], gap[2];
        M::rates(origin, cell.p, 0, cell.awake, drive);
        M::gap(origin, cell.p, 0, 1, origin, 0, 0, gap);
        SPIKELEMMA_EACH(i, N) own.drive[i][l] = drive[i];
        own.window[l] = windows_of[k][cell.awake > 0];
        own.awake[l] = cell.awake;
        own.wait[l] = cell.mode == FROZEN ? NEVER : std::min(cell.wake, cell.next_reset);
        own.room[l] = cell.mode == ARMED ? -gap[0] - CLEARANCE * cell.stall
                      : cell.watches()   ? -INFINITY
                                         : NEVER;
    }

  private:
    SPIKELEMMA_INLINE void begin_each(size_t first, size_t end, double *const *arrays) {
        for (size_t k = first; k < end; k++)
            coasters[k / LANES].template begin<double>(k % LANES, arrays, k);
    }

    SPIKELEMMA_WIDE void begin_side_by_side(size_t first, size_t end, double *const *arrays) {
        for (size_t k = first; k < end; k += LANES) {
            Coasters<M> &own = coasters[k / LANES];
            prefetch(coasters[std::min(k + AHEAD, end - 1) / LANES]);
            if (own.alike()) own.template begin<Lanes>(0, arrays, k);
            else begin_each(k, k + LANES, arrays);
        }
    }

    // A spike's arrivals follow each other in the mail, and mostly share one response.
    void hear(const std::vector<Arrival> &mail, double until, int32_t first_unit) {
        const Window<M> *window = nullptr;
        double time = 0;
        int variable = 0;
        Motion<M> response;
        for (size_t k = 0; k < mail.size(); k++) {
            const Arrival &arrival = mail[k];
            const size_t later = mail[std::min(k + AHEAD, mail.size() - 1)].unit - first_unit;
            prefetch(coasters[later / LANES], offsetof(Coasters<M>, drive));
            if (!Cell<M>::in_window(arrival.time, until)) continue;
            const size_t cell = arrival.unit - first_unit, l = cell % LANES;
            Coasters<M> &own = coasters[cell / LANES];
            const Jump<M> jump(arrival.slot, arrival.amount, own.window[l]->p, own.awake[l]);
            if (arrival.time != time || jump.variable != variable || own.window[l] != window) {
                window = own.window[l], time = arrival.time, variable = jump.variable;
                response = window->response(variable, until - time);
            }
            own.add(l, response, jump.size);
        }
    }

    SPIKELEMMA_INLINE void end_each(size_t first, size_t end, double until, double *const *arrays,
                                    std::vector<size_t> &stepping) {
        for (size_t k = first; k < end; k++) {
            steps[k] = !coasters[k / LANES].template gets_through<double>(k % LANES, until);
            if (steps[k]) stepping.push_back(k);
            else if (!launch.samples) finish(k, arrays);
        }
    }

    SPIKELEMMA_WIDE void end_side_by_side(size_t first, size_t end, double until,
                                          double *const *arrays, std::vector<size_t> &stepping) {
        std::fill(&steps[first], &steps[end - 1] + 1, false);
        for (size_t k = first; k < end; k += LANES) {
            const Coasters<M> &own = coasters[k / LANES];
            prefetch(coasters[std::min(k + AHEAD, end - 1) / LANES]);
            if (!own.template gets_through<Lanes>(0, until))
                end_each(k, k + LANES, until, arrays, stepping);
            else if (!launch.samples) own.template finish<Lanes>(0, arrays, k);
        }
    }
};

}  // namespace spikelemma
#endif
