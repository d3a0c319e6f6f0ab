// What happens inside one time step: when neurons cross, in which order, and who may fire.
//
// Brian2 integrates every neuron over the whole step and delivers the spikes. For the few neurons
// that come near their threshold, `solve_step` replays the step from arrival to arrival with the
// exact propagator, and corrects v. Times are in seconds.
#ifndef SPIKELEMMA_INSTEP_H
#define SPIKELEMMA_INSTEP_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace spikelemma {

const double NEVER = 1e300;
// A potential that creeps up to the threshold with less margin than this reaches it by rounding
// alone, as with a single weight equal to theta, and does not fire.
const double STALL = 1e-11;
// Two times this close count as the same instant: TIE_MS in units.py.
const double TIE = 1e-12;

struct Neurons {
    double *v, *release, *v_safe, *slack, *t_spike, *reset_due;
    int32_t *inbox;
    double *v_start, *I_start, *pv_start, *sst_start;
    double *leak, *rate, *pv_rate, *sst_rate, *theta_0;
};

// One population of one trial. Its clock runs `shift` late, and it stops at `end`.
struct Group {
    double start, size, cap, winners, hold, trial;
    double refractory, epsilon, bin, reset_every, shift, end;
};

struct Contest {
    double bin = -1, winners = 0;
};

struct Arrival {
    double time, amount;
    int32_t slot, link;  // `link` is the previous arrival in an inbox, or the cell in a replay
};

inline Neurons neurons;
inline std::vector<Group> groups;
inline std::vector<Contest> contests;
inline std::vector<int32_t> group_of;
inline std::vector<double> won_bin, solved_until, events_in_trial;
inline std::vector<std::vector<double>> spike_times;
inline std::vector<int32_t> reset_index;
inline std::vector<double> reset_time;
inline double event_budget;

// The launcher turns this line into a message.
[[noreturn]] inline void stop(const char *reason, int neuron, double time, double value) {
    std::fprintf(stderr, "spikelemma-stop %s %d %.17g %.17g\n", reason, neuron, time, value);
    std::exit(3);
}

// Written so that the compiler can vectorise Brian2's loop over neurons.
inline double positive(double x) { return (x + std::fabs(x)) / 2; }
inline double at_most(double a, double b) { return a <= b ? 1.0 : 0.0; }

inline double spike_time(int32_t neuron, int32_t k) {
    const std::vector<double> &times = spike_times[neuron];
    return size_t(k) < times.size() ? times[k] : NEVER;
}

// After `span`, I is keep_I*I and v is keep_v*v + I_to_v*I. Exact, also for rate == leak.
struct Propagator {
    double keep_I, keep_v, I_to_v;
    Propagator(double span, double rate, double leak) {
        const double slow = std::min(rate, leak), gap = std::fabs(rate - leak);
        const double keep_slow = slow > 0 ? std::exp(-slow * span) : 1;
        const double lost = gap > 0 ? -std::expm1(-gap * span) : 0;
        const double keep_fast = keep_slow * (1 - lost);
        I_to_v = keep_slow * (gap > 0 ? lost / gap : span);
        keep_I = rate > leak ? keep_fast : keep_slow;
        keep_v = rate > leak ? keep_slow : keep_fast;
    }
};

// All synapses of one spike ask for the same propagator, one after another.
struct Remembered {
    double span = 0, rate = 1, leak = 0;
    Propagator propagator{0, 1, 0};
};
inline Remembered remembered;

inline const Propagator &propagator(double span, double rate, double leak) {
    if (span != remembered.span || rate != remembered.rate || leak != remembered.leak)
        remembered = {span, rate, leak, Propagator(span, rate, leak)};
    return remembered.propagator;
}
inline double current_left(double age, double rate, double leak) {
    return propagator(age, rate, leak).keep_I;
}
inline double potential_gained(double age, double rate, double leak) {
    return propagator(age, rate, leak).I_to_v;
}

// Inboxes are linked lists in one buffer, where entry 0 ends every list.
inline std::vector<Arrival> mail(1024);
inline int32_t mail_count = 1;
inline void clear_mail() { mail_count = 1; }

inline int32_t post(int32_t inbox, double time, int32_t slot, double amount) {
    if (size_t(mail_count) == mail.size()) mail.resize(2 * mail.size());
    mail[mail_count] = {time, amount, slot, inbox};
    return mail_count++;
}

struct Cell {
    int32_t index;
    double v, I, pv, sst, crossing;
};

// One step of the neurons that can affect each other within it.
class Replay {
  public:
    void run(int32_t neuron, double start, double end) {
        gather(neuron, start, end);
        size_t next = 0;
        while (true) {
            for (; next < arrivals.size() && arrivals[next].time <= now; next++)
                receive(arrivals[next]);
            if (reset_due <= end && now >= std::min(next_reset(), end)) reset_between_tokens();
            const double until = next_break(next < arrivals.size() ? arrivals[next].time : end);
            const double first = first_crossing(until - now);
            if (first != NEVER && now + first < reset_due) {
                advance(first, std::min(now + first, until));
                for (Cell &cell : cells)
                    if (cell.crossing == first) cross(cell, start);
            } else if (now < end) {
                advance(until - now, until);
            } else {
                break;
            }
        }
        for (const Cell &cell : cells) store(cell, end);
    }

  private:
    struct Gap {
        double value, slope;  // of v - threshold
    };

    std::vector<Cell> cells;
    std::vector<Arrival> arrivals;
    const Group *group;
    Contest *contest;
    double now, rate, leak, pv_rate, sst_rate, theta_0;
    double reset_due;                  // TIE before the next reset between tokens
    double mean_vv, mean_vI, mean_II;  // over the awake cells, for gain control

    bool awake(const Cell &cell) const { return neurons.release[cell.index] <= now; }
    bool spent(const Cell &cell) const {
        return group->cap > 0 && spike_times[cell.index].size() >= group->cap;
    }
    bool loses(const Cell &cell) const {
        return group->winners > 0 && contest->winners >= group->winners &&
               won_bin[cell.index] != contest->bin;
    }

    void gather(int32_t neuron, double start, double end) {
        const Neurons &n = neurons;
        group = &groups[group_of[neuron]];
        contest = &contests[group_of[neuron]];
        now = start;
        rate = n.rate[neuron], leak = n.leak[neuron], theta_0 = n.theta_0[neuron];
        pv_rate = n.pv_rate[neuron], sst_rate = n.sst_rate[neuron];
        reset_due = n.reset_due[neuron];
        cells.clear();
        arrivals.clear();
        const bool coupled = group->epsilon > 0 || group->winners > 0;
        const int32_t first = coupled ? int32_t(group->start) : neuron;
        const int32_t last = coupled ? int32_t(group->start + group->size) : neuron + 1;
        for (int32_t i = first; i < last; i++) {
            if (n.slack[i] > 0 && group->epsilon == 0) continue;
            for (int32_t k = n.inbox[i]; k != 0; k = mail[k].link)
                arrivals.push_back({std::min(mail[k].time, end), mail[k].amount, mail[k].slot,
                                    int32_t(cells.size())});
            cells.push_back({i, n.v_start[i], n.I_start[i], n.pv_start[i], n.sst_start[i], NEVER});
        }
        // A total order, so that sums do not depend on what else shares the launch.
        std::sort(arrivals.begin(), arrivals.end(), [](const Arrival &a, const Arrival &b) {
            return a.time != b.time ? a.time < b.time : a.amount < b.amount;
        });
        open_bin();
    }

    void store(const Cell &cell, double end) {
        const int32_t i = cell.index;
        neurons.v[i] = cell.v;
        neurons.reset_due[i] = reset_due;
        if (spent(cell) || end > group->end) neurons.v_safe[i] = NEVER;
        solved_until[i] = end;
    }

    void receive(const Arrival &arrival) {
        Cell &cell = cells[arrival.link];
        if (arrival.slot == 0) cell.I += arrival.amount * rate;
        if (arrival.slot == 1) cell.pv += arrival.amount;
        if (arrival.slot == 2) cell.sst += arrival.amount;
    }

    void open_bin() {
        if (group->winners == 0) return;
        const double bin = std::floor((now + TIE - group->shift) / group->bin);
        if (bin > contest->bin) *contest = {bin, 0};
    }

    // Counted from the start, so that rounding does not build up.
    [[gnu::cold, gnu::noinline]] double next_reset(int skipped = 0) const {
        const double number = std::rint((reset_due + TIE - group->shift) / group->reset_every);
        return group->shift + (number + skipped) * group->reset_every;
    }

    [[gnu::cold, gnu::noinline]] void reset_between_tokens() {
        for (Cell &cell : cells) cell.v = 0;
        reset_due = next_reset(1) - TIE;
    }

    double next_break(double until) const {
        if (reset_due <= until) until = std::clamp(next_reset(), now, until);
        for (const Cell &cell : cells)
            if (!awake(cell)) until = std::min(until, neurons.release[cell.index]);
        if (group->winners > 0)
            until = std::min(until, group->shift + (contest->bin + 1) * group->bin);
        return until;
    }

    void advance(double span, double time) {
        const Propagator p = propagator(span, rate, leak);
        const double keep_pv = pv_rate > 0 ? std::exp(-pv_rate * span) : 1;
        const double keep_sst = sst_rate > 0 ? std::exp(-sst_rate * span) : 1;
        for (Cell &cell : cells) {
            if (awake(cell)) cell.v = p.keep_v * cell.v + p.I_to_v * cell.I;
            cell.I *= p.keep_I;
            cell.pv *= keep_pv;
            cell.sst *= keep_sst;
        }
        now = time;
        open_bin();
    }

    Gap gap(const Cell &cell, double span) const {
        static const Propagator none(0, 1, 0);
        const Propagator &p = span > 0 ? propagator(span, rate, leak) : none;
        const double v = p.keep_v * cell.v + p.I_to_v * cell.I;
        const double pv = cell.pv != 0 ? cell.pv * std::exp(-pv_rate * span) : 0;
        const double sst = cell.sst != 0 ? cell.sst * std::exp(-sst_rate * span) : 0;
        double theta = theta_0 + pv + sst, theta_slope = -pv_rate * pv - sst_rate * sst;
        if (group->epsilon > 0) {
            const double a = p.keep_v, b = p.I_to_v;
            const double vv = a * a * mean_vv + 2 * a * b * mean_vI + b * b * mean_II;
            const double vI = p.keep_I * (a * mean_vI + b * mean_II);
            const double divisor = std::sqrt(group->epsilon + vv);
            theta_slope = theta_slope * divisor + theta * (vI - leak * vv) / divisor;
            theta *= divisor;
        }
        return {v - theta, p.keep_I * cell.I - leak * v - theta_slope};
    }

    double first_crossing(double span) {
        if (now > group->end) return NEVER;
        if (group->epsilon > 0) {
            mean_vv = mean_vI = mean_II = 0;
            for (const Cell &cell : cells) {
                if (!awake(cell)) continue;
                mean_vv += cell.v * cell.v, mean_vI += cell.v * cell.I, mean_II += cell.I * cell.I;
            }
            mean_vv /= group->size, mean_vI /= group->size, mean_II /= group->size;
        }
        double first = NEVER;
        for (Cell &cell : cells) {
            const bool barred = !awake(cell) || spent(cell) || (group->hold && loses(cell));
            cell.crossing = barred ? NEVER : crossing(cell, span);
            first = std::min(first, cell.crossing);
        }
        return first;
    }

    // The first root of the gap in [0, span], which may have one peak there.
    double crossing(const Cell &cell, double span) const {
        const Gap before = gap(cell, 0);
        if (std::fabs(before.value) < STALL * theta_0 && before.slope < STALL * theta_0 * rate)
            return NEVER;
        if (before.value >= 0) return 0;
        const Gap after = gap(cell, span);
        double low = 0, high = span;
        if (after.value < 0) {
            if (before.slope <= 0 || after.slope >= 0) return NEVER;
            for (int halving = 0; halving < 50; halving++) {
                const double middle = (low + high) / 2;
                (gap(cell, middle).slope > 0 ? low : high) = middle;
            }
            if (gap(cell, high).value < 0) return NEVER;
            low = 0;
        }
        Gap here = before;
        double root = 0;
        for (int iteration = 0; iteration < 100; iteration++) {
            const double step = -here.value / here.slope;
            if (std::fabs(step) < 1e-17) return std::clamp(root + step, low, high);
            root = root + step > low && root + step < high ? root + step : (low + high) / 2;
            here = gap(cell, root);
            (here.value < 0 ? low : high) = root;
            if (high - low < 1e-17) break;
        }
        return root;
    }

    void cross(Cell &cell, double step_start) {
        const int32_t i = cell.index;
        if (group->hold && loses(cell)) return;
        if (++events_in_trial[size_t(group->trial)] > event_budget) stop("budget", i, now, 0);
        cell.v = 0;
        if (loses(cell)) {
            reset_index.push_back(i);
            reset_time.push_back(now);
            return;
        }
        if (group->winners > 0 && won_bin[i] != contest->bin) {
            won_bin[i] = contest->bin;
            contest->winners++;
        }
        // Brian2 carries one spike per neuron per step.
        if (neurons.t_spike[i] != NEVER) stop("twice", i, step_start, now - neurons.t_spike[i]);
        spike_times[i].push_back(now);
        neurons.t_spike[i] = now;
        neurons.release[i] = now + group->refractory;
    }
};

inline Replay replay;

inline int32_t solve_step(int32_t neuron, double start, double end) {
    if (solved_until[neuron] != end) replay.run(neuron, start, end);
    return 0;
}

}  // namespace spikelemma
#endif
