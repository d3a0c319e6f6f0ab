// Replay a trial from its recorded spikes, for any equations, and write down its linearisation.
//
// The result is a graph. A node is a small change: of a spike's time, of a weight, or of a state
// variable at some crossing. An edge says how much one node adds to another. Times are in ms.
// linearisation.py derives the edges, writes the input and reads the output.
#ifndef SPIKELEMMA_LINEARISE_H
#define SPIKELEMMA_LINEARISE_H

#include <map>

#include "events.h"
#include "launch.h"

namespace spikelemma {

// A gap further than this from 0 did not get there by rising.
const double JUMP = 1e-7;

struct Trial {
    double units, senders, nodes, dt, keep;  // without `keep`, only the margins are wanted
};
struct Spike {
    double unit, time;
};
struct Synapse {
    double sender, target, weight, delay, slot, node, plasticity;
};
struct Plasticity {
    double constants[3];
};
struct Population {
    double model, unit, size, epsilon, reset_every, held_bin, tolerance;
};
struct Edge {
    int32_t to, from;
    double weight;
};
// The edges from `first` on settle the time of `spike` or, if `later`, follow from it.
struct Block {
    double spike, later, first;
};

inline Trial trial;
inline std::vector<Spike> spikes;  // inputs, spikes, and then resets; the first nodes
inline std::vector<Synapse> synapses;
inline std::vector<Plasticity> plasticities;
inline std::vector<Injection> injections;
inline std::vector<std::vector<int32_t>> crossings_of, synapses_onto, injections_into;
inline std::vector<Edge> edges;
inline std::vector<Block> blocks;
inline std::vector<double> margins;

inline int32_t new_nodes(int count) { return (trial.nodes += count) - count; }

inline void connect(int32_t to, int32_t from, double weight) {
    if (trial.keep && from >= 0 && weight != 0) edges.push_back({to, from, weight});
}

struct Efficacy {
    double value = 1;
    int32_t node = -1;
};

// The efficacy of each spike of a unit on a plastic link. `P` is the generated synapse.
template <class P> const std::vector<Efficacy> &efficacies(int32_t link, int32_t sender) {
    static std::map<std::pair<int32_t, int32_t>, std::vector<Efficacy>> known;
    const auto [place, is_new] = known.try_emplace({link, sender});
    if (!is_new) return place->second;
    double x[P::N] = {}, p[P::PARAMETERS], partials[P::N][P::N + 1];
    std::copy_n(plasticities[link].constants, P::GIVEN, p), P::prepare(p);
    int32_t before = -1;
    for (const int32_t spike : crossings_of[sender]) {
        if (spike >= trial.senders) {
            place->second.emplace_back();
            continue;
        }
        P::reset_partials(x, p, spikes[spike].time, 1, partials[0]);
        P::reset(x, p, spikes[spike].time, 1, x);
        const int32_t after = new_nodes(P::N);
        blocks.push_back({double(spike), 1, double(edges.size())});
        for (int i = 0; i < P::N; i++) {
            for (int j = 0; j < P::N && before >= 0; j++)
                connect(after + i, before + j, partials[i][j]);
            connect(after + i, spike, partials[i][P::N]);
        }
        place->second.push_back({x[P::N - 1], after + P::N - 1}), before = after;
    }
    return place->second;
}

// Times with their places, in order. The neurons of a dense layer hear the same, and share a sort.
inline const std::vector<std::pair<double, size_t>> &in_order(const std::vector<double> &times) {
    static std::vector<double> known;
    static std::vector<std::pair<double, size_t>> sorted;
    if (times == known) return sorted;
    known = times, sorted.clear();
    for (const double time : times) sorted.emplace_back(time, sorted.size());
    std::sort(sorted.begin(), sorted.end());
    return sorted;
}

// One neuron, driven by the recorded spikes.
template <class M, class P> struct Replayed {
    static constexpr int N = M::N;

    // The entry of Z for the potential's change by its own.
    static constexpr int OWN = [] {
        int e = 0;
        while (M::ROW[e] != M::POTENTIAL || M::COLUMN[e] != M::POTENTIAL) e++;
        return e;
    }();

    // An injection has neither a `spike` nor a weight's `node`: both are -1.
    struct Arrival {
        double time, weight;
        int32_t spike, slot, node;
        Efficacy efficacy;
    };

    // What one event does to a change Z of the state: Z <- map Z + by_time dt + by_amount
    // d(amount).
    struct Passage {
        double map[N][N], by_time[N], by_amount;
        int32_t spike, variable;
        const Arrival *arrival;
    };

    Flow<typename M::Variational> flow;
    double parameters[M::PARAMETERS];
    const Population *population;
    int32_t unit, nodes = -1;  // the nodes of the state at the latest crossing
    std::vector<Arrival> arrivals;
    std::vector<Passage> passages;
    size_t heard = 0, crossed = 0;
    double now = 0, release = NEVER, next_reset = NEVER;
    int32_t last_spike = -1, jump_spike = -1;  // the latter moved the gap at once, at `jump_time`
    double woken = -1, jump_time = -1, reset_time = 0, last_event = -1;
    // How much a change of the potential had grown by the last event, and the most it ever has.
    double growth = 1, most_growth = 1;
    double cutoff = NAN;
    bool early = false;  // it began a spike well before the recorded one

    void open(const Population &one, size_t k, const std::vector<double> &table, double until) {
        population = &one, unit = one.unit + k;
        for (int i = 0; i < M::GIVEN; i++) parameters[i] = table[(N + i) * size_t(one.size) + k];
        M::prepare(parameters);
        for (int i = 0; i < N; i++)
            flow.x[i] = table[i * size_t(one.size) + k], flow.size[i] = FLOOR * M::USUAL[i];
        flow.start(parameters, one.tolerance), restart();
        if (one.reset_every > 0) next_reset = one.reset_every;
        listen(until);
    }

    void listen(double until) {
        static std::vector<Arrival> all;
        static std::vector<double> times;
        all.clear(), times.clear();
        for (const int32_t number : synapses_onto[unit]) {
            const Synapse &synapse = synapses[number];
            const std::vector<int32_t> &sent = crossings_of[size_t(synapse.sender)];
            const std::vector<Efficacy> *plastic =
                synapse.plasticity < 0 ? nullptr
                                       : &efficacies<P>(synapse.plasticity, synapse.sender);
            for (size_t s = 0; s < sent.size(); s++)
                if (sent[s] < trial.senders)
                    all.push_back({spikes[sent[s]].time + synapse.delay, synapse.weight, sent[s],
                                   int32_t(synapse.slot), int32_t(synapse.node),
                                   plastic ? (*plastic)[s] : Efficacy{}});
        }
        for (const int32_t number : injections_into[unit]) {
            const Injection &one = injections[number];
            all.push_back({one.time, one.amount, -1, one.slot, -1, {}});
        }
        for (const Arrival &arrival : all) times.push_back(arrival.time);
        arrivals.reserve(all.size());
        for (const auto &[time, k] : in_order(times))
            if (time <= until + TIE) arrivals.push_back(all[k]);
    }

    // Start Z afresh as the identity, with errors measured on the scale of the variables.
    void restart() {
        const auto scale = [&](int i) { return std::max(flow.size[i], M::USUAL[i]); };
        SPIKELEMMA_EACH(e, M::ENTRIES) {
            flow.x[N + e] = M::ROW[e] == M::COLUMN[e];
            flow.size[N + e] = scale(M::ROW[e]) / scale(M::COLUMN[e]);
        }
        flow.restart(now);
    }

    // On the way up an exponential spike, an error of 1e-9 ms would carry the state to infinity.
    // The derivatives no longer depend on how far up it has got.
    bool bursting() const {
        const bool accelerates = flow.x[N + OWN] * flow.f[N + OWN] > 0;
        return !M::LINEAR && accelerates && flow.f[M::POTENTIAL] * 1e-5 > parameters[SPAN];
    }

    bool spikes_soon(double time) const {
        const std::vector<int32_t> &own = crossings_of[unit];
        return crossed < own.size() && spikes[own[crossed]].time - time < slack();
    }

    // How far a recorded spike may be from the replay's own crossing, in ms.
    double slack() const { return std::max(1e-3, 1e3 * population->tolerance); }

    // Between firing and not, a neuron may magnify the integrator's error past any size.
    bool unstable() const { return most_growth * population->tolerance > 1e-7; }

    double potential_kept() const { return std::fabs(flow.x[N + OWN]); }

    void drift(double until) {
        typename Flow<typename M::Variational>::Step step;
        const double span = until - now;
        for (double elapsed = 0; elapsed < span;) {
            const double time = now + elapsed;
            if (bursting() && flow.longest() < LEAST_STEP) {
                early = early || !spikes_soon(time);
                break;
            }
            double h = span - elapsed;
            if (!M::LINEAR) {
                h = std::min({h, flow.longest(), M::TIMED ? trial.dt : NEVER});
                h = watchful<M>(flow, time, h);
            }
            bool accepted = flow.attempt(time, h, step);
            while (!M::LINEAR && accepted && overshot<M>(flow, time, step))
                accepted = flow.attempt(time, h /= 2, step);
            if (flow.exhausted())
                stop("stuck", unit, flow.worst < N ? flow.worst : M::ROW[flow.worst - N], time);
            if (accepted) flow.move(step, h), elapsed = h == span - elapsed ? span : elapsed + h;
            // A change of a potential that moves fast is only a small change of its time.
            const double speed = flow.f[M::POTENTIAL] * parameters[TAU_S] / parameters[SPAN];
            most_growth = std::max(most_growth, growth * potential_kept() / std::max(speed, 1.0));
        }
        now = std::max(now, until);
    }

    // Close the stretch since the last event with `event`, which `spike`'s time would move.
    template <class F> Passage &pass(int32_t spike, F event) {
        if (!trial.keep) passages.clear();
        Passage &passage = passages.emplace_back(Passage{{}, {}, 0, spike, 0, nullptr});
        SPIKELEMMA_EACH(e, M::ENTRIES) passage.map[M::ROW[e]][M::COLUMN[e]] = flow.x[N + e];
        SPIKELEMMA_EACH(i, N) passage.by_time[i] = flow.f[i];
        growth = std::max(1.0, growth * potential_kept());
        event(passage), restart();
        if (spike >= 0) last_event = now;
        SPIKELEMMA_EACH(i, N) passage.by_time[i] -= flow.f[i];
        return passage;
    }

    void receive(const Arrival &arrival) {
        const Jump<M> jump(arrival.slot, arrival.weight * arrival.efficacy.value, parameters,
                           flow.awake);
        pass(arrival.spike, [&](Passage &passage) {
            flow.x[jump.variable] += jump.size;
            passage.arrival = &arrival, passage.variable = jump.variable,
            passage.by_amount = jump.per_weight;
        });
        if (M::WATCHED[jump.variable] && jump.size != 0 && !is_boost(arrival.slot))
            jump_time = now, jump_spike = arrival.spike;
    }

    void reset_between_tokens() {
        pass(-1, [&](Passage &passage) {
            if (!flow.awake && M::HELD[M::POTENTIAL]) return;
            flow.x[M::POTENTIAL] = parameters[REST];
            std::fill_n(passage.map[M::POTENTIAL], N, 0.0);
        });
        const double period = population->reset_every;
        reset_time = now, next_reset = (std::rint(next_reset / period) + 1) * period;
    }

    // Take every event up to and including `time`, in the order of the stepper.
    void advance(double time) {
        const double together = M::DIRECT ? TIE : 0;
        while (true) {
            double arrival = heard < arrivals.size() ? arrivals[heard].time : NEVER;
            // A boost of the threshold that ties with a spike came too late to stop it.
            if (arrival != NEVER && arrival > time - TIE && is_boost(arrivals[heard].slot))
                arrival = NEVER;
            const double next = std::min({arrival, release, next_reset});
            if (next > std::max(time, now) + together) break;
            drift(next);
            if (next_reset <= now + TIE) reset_between_tokens();
            else if (release <= now + together)
                pass(last_spike, [&](Passage &) { flow.awake = 1; }), woken = now, release = NEVER;
            else receive(arrivals[heard++]);
        }
        drift(time);
    }

    // Give the present state its nodes, and connect to them all that has happened since the last.
    void close() {
        pass(-1, [](Passage &) {});
        const int32_t before = nodes;
        nodes = new_nodes(N);
        for (int i = 0; i < N; i++) {
            double onward[N] = {};
            onward[i] = 1;
            for (auto passage = passages.rbegin(); passage != passages.rend(); passage++) {
                double by_time = 0, row[N] = {};
                SPIKELEMMA_EACH(k, N) {
                    by_time += onward[k] * passage->by_time[k];
                    SPIKELEMMA_EACH(j, N) row[j] += onward[k] * passage->map[k][j];
                }
                connect(nodes + i, passage->spike, by_time);
                if (const Arrival *arrival = passage->arrival) {
                    const double by_amount = onward[passage->variable] * passage->by_amount;
                    connect(nodes + i, arrival->node, by_amount * arrival->efficacy.value);
                    connect(nodes + i, arrival->efficacy.node, by_amount * arrival->weight);
                }
                std::copy_n(row, N, onward);
            }
            for (int j = 0; j < N && before >= 0; j++) connect(nodes + i, before + j, onward[j]);
        }
        passages.clear();
    }

    // The gap, and its rate if the state moves at `f`, time at `pace` and the divisor at `rate`.
    // With `of_release`, it is that of the refractory condition.
    std::pair<double, double> gap(double divisor, const double *f, double pace, double rate,
                                  bool of_release = false) const {
        double out[2];
        if (M::CONDITIONAL && of_release)
            M::refractory_gap(flow.x, parameters, now, divisor, f, pace, rate, out);
        else M::gap(flow.x, parameters, now, divisor, f, pace, rate, out);
        return {out[0], out[1]};
    }

    // Connect a crossing's time to the state: dt = -(the gap's gradient) . Z / (the gap's rate).
    void connect_crossing(int32_t spike, double delay, double divisor, bool of_release) const {
        double direction[N] = {};
        for (int i = 0; i < N; direction[i++] = 0)
            direction[i] = 1,
            connect(spike, nodes + i, delay * gap(divisor, direction, 0, 0, of_release).second);
    }

    // Where the replay stopped short on the way up a spike, go on to the threshold for the margin
    // and the reset. Return the gap's rate there.
    double top_of_spike() {
        double x[N], f[N], out[2];
        std::copy_n(flow.x, N, x);
        cutoff = x[M::POTENTIAL] = threshold_level<M>(flow.x, parameters, now);
        M::rates(x, parameters, now, 1.0, f), M::gap(x, parameters, now, 1, f, 1, 0, out);
        return out[1];
    }

    // Z <- R'(Z + f dt) + (dR/dt) dt - f dt, with f before and after. It follows `close`.
    void reset(int32_t spike, Divisor d) {
        pass(spike, [&](Passage &passage) {
            double partials[N][N + 1];
            if (std::isfinite(cutoff)) flow.x[M::POTENTIAL] = cutoff, cutoff = NAN;
            const double time = past_threshold<M>(flow, now, d);
            M::reset_partials(flow.x, parameters, time, d.value, partials[0]);
            for (int i = 0; i < N; i++) {
                passage.by_time[i] = partials[i][N];
                for (int j = 0; j < N; j++)
                    passage.map[i][j] = partials[i][j],
                    passage.by_time[i] += partials[i][j] * flow.f[j];
            }
            M::reset(flow.x, parameters, time, d.value, flow.x);
            if (spike < trial.senders && parameters[LEAST_PERIOD] > 0)
                flow.awake = 0, release = now + parameters[LEAST_PERIOD];
        });
        last_spike = spike, woken = now, crossed++, flow.fuel = FUEL, growth = 1, early = false;
    }
};

// Neurons whose thresholds depend on each other: a population under gain control, or just one.
template <class M, class P> struct Ensemble {
    using Cell = Replayed<M, P>;
    const Population &population;
    std::vector<Cell> cells;

    Cell &cell_of(int32_t spike) { return cells[size_t(spikes[spike].unit) - cells[0].unit]; }

    Ensemble(const Population &one, const std::vector<double> &table, size_t first, size_t size)
        : population(one), cells(size) {
        std::vector<int32_t> order;
        for (size_t k = 0; k < size; k++)
            for (const int32_t spike : crossings_of[size_t(one.unit) + first + k])
                order.push_back(spike);
        if (order.empty()) return;
        std::stable_sort(order.begin(), order.end(),
                         [](int32_t a, int32_t b) { return spikes[a].time < spikes[b].time; });
        for (size_t k = 0; k < size; k++)
            cells[k].open(one, first + k, table, spikes[order.back()].time);
        for (size_t next = 0; next < order.size();) {
            std::vector<int32_t> tied = {order[next++]};
            for (; next < order.size() && spikes[order[next]].time == spikes[tied[0]].time &&
                   spikes[order[next]].unit != spikes[tied.back()].unit;
                 next++)
                tied.push_back(order[next]);
            cross(tied);
        }
    }

    // Neurons that cross at one instant are judged before any of them is reset.
    void cross(std::vector<int32_t> tied) {
        MeanSquare mean;
        blocks.push_back({double(tied[0]), 0, double(edges.size())});
        for (Cell &cell : cells) {
            cell.advance(spikes[tied[0]].time), cell.close();
            mean.add(cell.flow.x[M::POTENTIAL], cell.flow.f[M::POTENTIAL], cell.parameters);
        }
        const Divisor d = population.epsilon > 0 ? mean.divisor(population.epsilon) : Divisor{};
        const auto gap = [&](int32_t spike) {
            return cell_of(spike).gap(d.value, cell_of(spike).flow.f, 1, d.rate);
        };
        std::stable_sort(tied.begin(), tied.end(),
                         [&](int32_t a, int32_t b) { return gap(a).first > gap(b).first; });
        for (const int32_t spike : tied) {
            const auto [value, slope] = gap(spike);
            const bool set_off =
                value < std::min(gap(tied[0]).first, 0.0) - JUMP && !cell_of(spike).bursting();
            if (set_off) connect(spike, tied[0], 1);
            else if (!jumped(spike, value)) rise(spike, value, slope, d);
        }
        for (const int32_t spike : tied) cell_of(spike).reset(spike, d);
    }

    // If an event, and not a rise, took the gap past 0, the spike moves as that event does.
    bool jumped(int32_t spike, double gap) {
        const Cell &own = cell_of(spike);
        const auto at_once = [&](double time) { return std::fabs(time - own.now) <= 2 * TIE; };
        if (at_once(own.jump_time)) return connect(spike, own.jump_spike, 1), true;
        if (gap <= JUMP) return false;
        if (const auto [value, slope] = own.gap(1, own.flow.f, 1, 0, true);
            M::CONDITIONAL && slope < 0 && std::fabs(value) < -slope * own.slack())
            return own.connect_crossing(spike, -1 / slope, 1, true), true;
        if (at_once(own.woken)) return connect(spike, own.last_spike, 1), true;
        for (const Cell &cell : cells)
            if (at_once(cell.jump_time)) return connect(spike, cell.jump_spike, 1), true;
        const double bin = population.held_bin;
        return at_once(own.reset_time) || (bin > 0 && at_once(std::rint(own.now / bin) * bin));
    }

    void rise(int32_t spike, double gap, double slope, Divisor d) {
        Cell &own = cell_of(spike);
        const double allowed =
            std::max(1e-5, 1e4 * population.tolerance) + own.slack() * std::fabs(slope);
        if (own.early || (!(std::fabs(gap) <= allowed) && !own.bursting())) {
            const auto tied = [&](const Cell &cell) {
                return own.now - cell.last_event <= 2 * TIE;
            };
            if (!own.unstable() && std::none_of(cells.begin(), cells.end(), tied))
                stop("off", own.unit, 0, own.now);
            margins[spike] = 0;  // neither the tolerance nor the order of a tie settles its time
            for (int i = 0; i < M::N; i++) connect(spike, own.nodes + i, INFINITY);
            return;
        }
        margins[spike] = std::max(slope, 0.0) * own.parameters[TAU_S];
        const double delay = -1 / std::max(slope, 1e-300);
        own.connect_crossing(spike, delay, d.value, false);
        if (population.epsilon == 0) {
            if (own.bursting()) margins[spike] = own.top_of_spike() * own.parameters[TAU_S];
            return;
        }
        const double still[M::N] = {}, by_divisor = own.gap(d.value, still, 0, 1).second;
        for (const Cell &cell : cells) {
            const double *p = cell.parameters,
                         scaled = (cell.flow.x[M::POTENTIAL] - p[REST]) / p[SPAN];
            connect(spike, cell.nodes + M::POTENTIAL,
                    delay * by_divisor * scaled / (p[SPAN] * cells.size() * d.value));
        }
    }
};

template <class M, class P> void replay(const Population &one, const std::vector<double> &table) {
    const size_t together = one.epsilon > 0 ? one.size : 1;
    for (size_t first = 0; first < one.size; first += together)
        Ensemble<M, P>(one, table, first, together);
}

// `P` is the plastic synapse, and `Models` are numbered as the populations name them.
template <class P, class... Models> int linearise() {
    std::vector<Population> populations;
    std::vector<double> table;
    read(&trial, 1), read(spikes), read(synapses), read(injections);
    read(plasticities), read(populations);
    injections_into.resize(trial.units);
    for (size_t k = 0; k < injections.size(); k++) injections_into[injections[k].unit].push_back(k);
    crossings_of.resize(trial.units), synapses_onto.resize(trial.units);
    for (size_t k = 0; k < spikes.size(); k++) crossings_of[size_t(spikes[k].unit)].push_back(k);
    for (auto &own : crossings_of)
        std::stable_sort(own.begin(), own.end(),
                         [](int32_t a, int32_t b) { return spikes[a].time < spikes[b].time; });
    for (size_t k = 0; k < synapses.size(); k++)
        synapses_onto[size_t(synapses[k].target)].push_back(k);
    // Room for a typical graph, so that a large one is not copied again and again as it grows.
    size_t arrivals = 0;
    for (const Synapse &synapse : synapses) arrivals += crossings_of[size_t(synapse.sender)].size();
    if (trial.keep) edges.reserve(2 * std::max({Models::N...}) * (arrivals + 4 * spikes.size()));
    margins.assign(spikes.size(), INFINITY);
    void (*const replays[])(const Population &,
                            const std::vector<double> &) = {replay<Models, P>...};
    for (const Population &one : populations) read(table), replays[size_t(one.model)](one, table);
    write_raw(margins), write_raw(blocks), write_raw(edges), write(&trial.nodes, 1);
    return 0;
}

}  // namespace spikelemma
#endif
