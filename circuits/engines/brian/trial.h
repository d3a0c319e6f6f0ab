// One trial of the precise stepper: what it reads and writes, and its spikes on their way. Times
// are in ms.
#ifndef SPIKELEMMA_TRIAL_H
#define SPIKELEMMA_TRIAL_H

#include <cmath>

#include "flow.h"
#include "launch.h"

namespace spikelemma {

// Synapses that the spikes of one window may reach. Each takes memory until it has arrived.
const double MAX_DELIVERIES = 5e7;

struct Launch {
    double window, steps, end, dt, samples, event_budget, channels, units;
};

// A row of `POPULATION` in layout.py. Its windows come `shift` steps late.
struct Population {
    double unit, cell, size, shift, cap, winners, hold, bin, epsilon, reset_every, tolerance;
    double silent_from, silent_until;
};

struct Arrival {
    double time, amount;
    int32_t slot, unit;
};

// Where a population's arrivals are posted: to its inboxes, or to one list if `stride` is 0.
struct Address {
    uint32_t first, size, stride;
    std::vector<Arrival> *lists;
};

struct Event {
    double unit, time;
};

inline Launch launch;
inline std::vector<std::vector<Arrival>> inboxes;
inline std::vector<const Address *> addresses;  // of each unit
// Posts to one population follow each other, so this spares most of them a look into `addresses`.
inline Address latest;
inline std::vector<std::vector<double>> spike_times;
inline std::vector<Event> inputs, spikes, resets, fresh;
inline std::vector<double> potentials, levels;
inline std::vector<Injection> injections;
inline size_t next_input, next_injection;

inline void open_trial() {
    read(&launch, 1), read(inputs), read(injections);
    for (auto &inbox : inboxes) inbox.clear();
    for (auto &times : spike_times) times.clear();
    inboxes.resize(launch.units), spike_times.resize(launch.units);
    addresses.resize(launch.units), latest = {};
    spikes.clear(), resets.clear(), next_input = next_injection = 0;
    potentials.assign(launch.samples * (launch.units - launch.channels), NAN), levels = potentials;
}

inline void close_trial() {
    write_raw(spikes), write_raw(resets), write_raw(potentials), write_raw(levels);
}

// Brian2's synapses call these two.
inline double spike_time(int32_t unit, int32_t number) { return spike_times[unit][number]; }

inline int32_t post(int32_t unit, double time, int32_t slot, double amount) {
    if (unit - latest.first >= latest.size) latest = *addresses[unit];
    latest.lists[(unit - latest.first) * latest.stride].push_back({time, amount, slot, unit});
    return 1;
}

// A large circuit's synapses are not in the cache, so these two ask for them ahead of their use.
// GCC drops a call that only prefetches, unless it is inlined.

// The numbers of synapses whose turn among those `due` comes soon. A spike's synapses lie together,
// so two in eight will do. program.py puts this into Brian2's loop.
template <class... Arrays>
SPIKELEMMA_INLINE void fetch(const std::vector<int32_t> &due, size_t turn,
                             const Arrays *...arrays) {
    const size_t first = turn + 96, last = first + 7;
    if (turn % 8 || last >= due.size()) return;
    (__builtin_prefetch(arrays + due[first]), ...), (__builtin_prefetch(arrays + due[last]), ...);
}

// The lists of the fresh spikes' synapses.
template <class Pathway> SPIKELEMMA_INLINE void fetch_lists(const Pathway &pathway) {
    const auto &lists = pathway.queue[0]->synapses;
    for (const Event &spike : fresh) __builtin_prefetch(&lists[size_t(spike.unit)]);
    for (const Event &spike : fresh) {
        const std::vector<int32_t> &list = lists[size_t(spike.unit)];
        for (size_t k = 0; k < list.size(); k += 16) __builtin_prefetch(&list[k]);
    }
}

// Post what comes from outside, before any population takes the step's window.
inline void inject(int64_t step) {
    for (; next_injection < injections.size(); next_injection++) {
        const Injection &one = injections[next_injection];
        if (one.time >= (step + 1) * launch.window) break;
        post(one.unit, one.time, one.slot, one.amount);
    }
}

// Hand this step's spikes to Brian2's queues, in order of time. Its thresholder would keep one
// spike of each neuron.
template <class Pathway> void send(int64_t step, Pathway &fixed, Pathway &plastic) {
    const double until = (step + 1) * launch.window;
    for (; next_input < inputs.size() && inputs[next_input].time < until; next_input++) {
        fresh.push_back(inputs[next_input]);
        spike_times[size_t(fresh.back().unit)].push_back(fresh.back().time);
    }
    std::sort(fresh.begin(), fresh.end(), [](const Event &a, const Event &b) {
        return a.time != b.time ? a.time < b.time : a.unit < b.unit;
    });
    fetch_lists(fixed), fetch_lists(plastic);
    double deliveries = 0;
    for (const Event &spike : fresh) {
        int32_t unit = spike.unit;
        if (unit >= launch.channels) spikes.push_back(spike);
        for (Pathway *pathway : {&fixed, &plastic}) {
            deliveries += pathway->queue[0]->synapses[unit].size();
            pathway->push(&unit, 1);
        }
        if (deliveries > MAX_DELIVERIES) stop("flood", unit, 0, spike.time);
    }
    fresh.clear();
}

}  // namespace spikelemma
#endif
