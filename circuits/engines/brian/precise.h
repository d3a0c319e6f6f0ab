// The precise state updater. Times are in ms.
//
// One step of Brian2's clock is a window, in which every arrival is known beforehand. Each neuron
// goes through it from arrival to arrival, and locates its crossings and the ends of its refractory
// periods. Between windows the state is in the NeuronGroup's arrays.
#ifndef SPIKELEMMA_PRECISE_H
#define SPIKELEMMA_PRECISE_H

#include "coasting.h"
#include "side_by_side.h"

namespace spikelemma {

// The neurons of one model, in all of a trial's populations.
template <class M> class Stepper {
    using Cell = spikelemma::Cell<M>;
    friend SideBySide<M>;
    static constexpr int N = M::N;
    static constexpr double TOGETHER = Cell::TOGETHER;
    static constexpr double MOST_PATIENCE = 64;
    // A batch is larger than its neurons, so those of a large circuit take turns in so many.
    static constexpr size_t MOST_BATCHES = 256;
    using Step = typename Flow<M>::Step;

    struct Contest {
        double bin = -1, taken = 0;
    };

    // A population that may coast has its arrivals posted to one list. If too few of its neurons
    // could, it tries again after `patience` windows.
    struct Coast {
        bool possible = false;
        double next_try = 0, patience = 0;
        std::vector<Arrival> mail;
    };

    std::vector<double *> arrays;
    std::vector<Population> populations;
    std::vector<Contest> contests;
    std::vector<Address> own_addresses;
    std::vector<Cell> cells;
    std::vector<SideBySide<M>> batches;
    std::vector<Step> steps;
    std::vector<Cell *> paused;
    std::conditional_t<COASTS<M>, Coasting<M>, bool> coasting;
    std::vector<Coast> coasts;
    std::vector<size_t> stepping;  // the neurons that could not coast
    const Population *population;
    Contest *contest;
    double from, until;  // the window

  public:
    // `variables` are the NeuronGroup's arrays, in the order of `cells.columns`.
    [[gnu::noinline]] void open(std::vector<double *> variables) {
        arrays = variables;
        read(populations);
        if constexpr (M::LINEAR) Propagator<M>::forget();
        contests.assign(populations.size(), {});
        cells.assign(populations.empty() ? 0 : populations.back().cell + populations.back().size,
                     {});
        batches.assign(std::min(cells.size() / LANES, MOST_BATCHES), SideBySide<M>{});
        for (const Population &one : populations)
            for (size_t k = one.cell; k < one.cell + one.size; k++) {
                Cell &cell = cells[k];
                for (int i = 0; i < M::GIVEN; i++) cell.parameters[i] = arrays[N + i][k];
                M::prepare(cell.parameters);
                for (int i = 0; i < N; i++)
                    cell.x[i] = arrays[i][k], cell.size[i] = FLOOR * M::USUAL[i];
                cell.start(cell.parameters, one.tolerance), cell.restart(0);
                cell.unit = one.unit + (k - one.cell);
                cell.stall = stall_of(cell.p);
                if (one.reset_every > 0) cell.next_reset = one.reset_every;
            }
        coasts.assign(populations.size(), {});
        if constexpr (COASTS<M>) open_coasting();
        open_addresses();
    }

    int32_t advance(int64_t step) {
        for (size_t number = 0; number < populations.size(); number++) {
            population = &populations[number], contest = &contests[number];
            const double window = step - population->shift;
            if (window < 0 || window * launch.window >= launch.end) continue;
            from = window * launch.window;
            until = std::min((window + 1) * launch.window, launch.end);
            if constexpr (COASTS<M>) {
                Coast &coast = coasts[number];
                if (coast.possible && window >= coast.next_try && until < launch.end) {
                    const bool paid = run_coasting(coast.mail);
                    coast.patience = paid ? 0 : std::min(2 * coast.patience + 1, MOST_PATIENCE);
                    coast.next_try = window + coast.patience;
                    continue;
                }
                distribute(coast.mail, [](int32_t) { return true; });
            }
            const size_t first = population->cell, size = population->size;
            for (size_t k = first; k < first + size; k++) load(k);
            population->epsilon > 0 ? run_together(&cells[first], size)
                                    : run_apart(&cells[first], size);
            for (size_t k = first; k < first + size; k++) store(k);
        }
        return 0;
    }

  private:
    void load(size_t k) {
        Cell &cell = cells[k];
        SPIKELEMMA_EACH(i, N) cell.x[i] = arrays[i][k];
        if (COASTS<M> && cell.since < from)  // it has coasted
            cell.since = from, cell.disturb(), cell.restart(from);
        std::vector<Arrival> &inbox = inboxes[cell.unit];
        const auto earlier = [](const Arrival &a, const Arrival &b) { return a.time < b.time; };
        if (!std::is_sorted(inbox.begin(), inbox.end(), earlier))
            std::sort(inbox.begin(), inbox.end(), earlier);
        inbox.push_back({NEVER}), cell.next = inbox.data();
    }

    void store(size_t k) {
        Cell &cell = cells[k];
        SPIKELEMMA_EACH(i, N) arrays[i][k] = cell.x[i];
        std::vector<Arrival> &inbox = inboxes[cell.unit];
        inbox.pop_back();
        inbox.erase(inbox.begin(),
                    cell.mode == FROZEN ? inbox.end() : inbox.begin() + (cell.next - inbox.data()));
        if constexpr (COASTS<M>)
            if (coasts[population - populations.data()].possible) coasting.update(k, cell);
    }

    void open_coasting() {
        coasting.open(cells.size());
        for (size_t number = 0; number < populations.size(); number++) {
            const Population &one = populations[number];
            const size_t first = one.cell, end = first + one.size;
            if (one.epsilon > 0 || !std::all_of(&cells[first], &cells[end - 1] + 1, coasting.suits))
                continue;
            coasts[number].possible = true;
            for (size_t k = first; k < end; k++) coasting.admit(k, cells[k]);
        }
    }

    void open_addresses() {
        own_addresses.resize(populations.size());
        for (size_t number = 0; number < populations.size(); number++) {
            const uint32_t first = populations[number].unit, size = populations[number].size;
            Address &address = own_addresses[number];
            if (coasts[number].possible) address = {first, size, 0, &coasts[number].mail};
            else address = {first, size, 1, &inboxes[first]};
            std::fill_n(&addresses[first], size, &address);
        }
    }

    // Take this window's arrivals out of the mail, and put those that are `wanted` in the inboxes.
    template <class F> void distribute(std::vector<Arrival> &mail, F wanted) const {
        size_t later = 0;
        for (const Arrival &arrival : mail)
            if (!Cell::in_window(arrival.time, until)) mail[later++] = arrival;
            else if (wanted(arrival.unit)) inboxes[arrival.unit].push_back(arrival);
        mail.resize(later);
    }

    // Let all coast that can, step the others, and say whether that was faster than stepping all.
    [[gnu::noinline]] bool run_coasting(std::vector<Arrival> &mail) {
        const size_t first = population->cell, size = population->size;
        const int32_t first_unit = population->unit;
        const bool traced = launch.samples;
        coasting.coast(*population, mail, until, arrays.data(), stepping);
        const auto *own_inboxes = &inboxes[first_unit];
        for (const size_t k : stepping) prefetch(own_inboxes[k - first]), coasting.fetch(k);
        for (const size_t k : stepping) __builtin_prefetch(own_inboxes[k - first].data());
        const char *marked = &coasting.steps[first];
        distribute(mail, [=](int32_t unit) { return traced || marked[unit - first_unit]; });
        for (size_t k = first; traced && k < first + size; k++)
            if (!coasting.steps[k]) trace(k);
        for (size_t turn = 0; turn < stepping.size(); turn++) {
            prefetch(cells[stepping[std::min(turn + 2, stepping.size() - 1)]]);
            load(stepping[turn]), run_alone(cells[stepping[turn]]);
        }
        settle_contest();
        for (const size_t k : stepping) store(k);
        // Neurons at their cap do not count, since they are followed only for traces.
        const double cap = population->cap > 0 ? population->cap : NEVER;
        const auto counts = [&](size_t k) { return cells[k].fired < cap; };
        return LANES * size_t(std::count_if(stepping.begin(), stepping.end(), counts)) <= size;
    }

    // Step a neuron that has coasted, for its traces alone. They must not change its spikes.
    [[gnu::cold, gnu::noinline]] void trace(size_t k) {
        Cell before = cells[k];
        load(k), run_alone(cells[k]);
        before.sample = cells[k].sample, cells[k] = before;
        inboxes[before.unit].clear();
        coasting.finish(k, arrays.data());
    }

    // Neurons move alone. In a WTA they pause at a crossing until every rival has got as far.
    void run_apart(Cell *first, size_t size) {
        if (!M::TIMED && !M::SWITCHES && !launch.samples && has_lanes())
            step_side_by_side(first, first + size / LANES * LANES);
        for (Cell *cell = first; cell < first + size; cell++) run_alone(*cell);
        settle_contest();
    }

    void run_alone(Cell &cell) {
        while (cell.busy(until)) step_alone(cell);
    }

    void settle_contest() {
        while (!paused.empty()) {
            std::pop_heap(paused.begin(), paused.end(), later);
            Cell &cell = *paused.back();
            paused.pop_back(), cell.paused = false, cross(cell, {});
            run_alone(cell);
        }
    }

    // Two batches take turns, so that the processor works on one while the other waits for results.
    void step_side_by_side(Cell *first, Cell *end) {
        for (; first < end; first += 2 * LANES) {
            SideBySide<M> *one = batch_for(first);
            SideBySide<M> *other = first + LANES < end ? batch_for(first + LANES) : nullptr;
            while (one->step(*this) | (other && other->step(*this))) continue;
            one->end_window();
            if (other) other->end_window();
        }
    }

    SideBySide<M> *batch_for(Cell *first) {
        SideBySide<M> &batch = batches[(first - cells.data()) / LANES % MOST_BATCHES];
        batch.begin_window(first, until);
        return &batch;
    }

    static bool later(const Cell *a, const Cell *b) {
        return a->now() != b->now() ? a->now() > b->now() : a > b;
    }

    [[gnu::noinline]] void step_alone(Cell &cell) {
        if (!step<false>(&cell, 1)) return;
        if (population->winners == 0) return cross(cell, {});
        cell.paused = true, paused.push_back(&cell),
        std::push_heap(paused.begin(), paused.end(), later);
    }

    // Under gain control every threshold depends on every potential, so all take the same steps.
    void run_together(Cell *first, size_t size) {
        steps.resize(size);
        while (first->busy(until)) {
            if (!step<true>(first, size)) continue;
            const double at = first_of(first, size);
            const Divisor before =
                divisor<true>(first, size, [&](size_t k) -> Point<M> { return first[k]; });
            for (Cell *cell = first; cell < first + size; cell++)
                if (cell->crossing == at) cross(*cell, before);
        }
    }

    static double first_of(const Cell *first, size_t size) {
        double least = NEVER;
        for (size_t k = 0; k < size; k++) least = std::min(least, first[k].crossing);
        return least;
    }

    template <bool JOINT, class F> Divisor divisor(const Cell *first, size_t size, F point) const {
        if (!JOINT) return {};
        MeanSquare mean;
        for (size_t k = 0; k < size; k++) {
            const Point<M> at = point(k);
            mean.add(at.x[M::POTENTIAL], at.f[M::POTENTIAL], first[k].p);
        }
        return mean.divisor(population->epsilon);
    }

    // What must reach 0 for the neuron's mode to change.
    static Gap gap(const Cell &cell, const Point<M> &at, double t, Divisor d) {
        double out[2];
        if (M::CONDITIONAL && cell.mode == HOLDS)
            M::refractory_gap(at.x, cell.p, t, d.value, at.f, 1, d.rate, out);
        else M::gap(at.x, cell.p, t, d.value, at.f, 1, d.rate, out);
        if (std::isnan(out[0])) out[0] = -1e30, out[1] = 0;  // a comparison with NaN is false
        if (cell.mode != ARMED) return {-out[0], -out[1]};
        const Gap again = relapse(cell, at, t, d);
        return M::RETESTED && again.value > out[0] ? again : Gap{out[0], out[1]};
    }

    // As in Brian2, a period that outgrows the time since the spike holds the neuron again.
    static Gap relapse(const Cell &cell, const Point<M> &at, double t, Divisor d) {
        double out[2] = {-NEVER, 0};
        if (M::RETESTED && cell.spiked)
            M::refractory_gap(at.x, cell.p, t, d.value, at.f, 1, d.rate, out);
        return {out[0], out[1]};
    }

    static bool waited(const Cell &cell) {
        return std::min(cell.wake, cell.next_reset) <= cell.now() + TOGETHER;
    }

    [[gnu::noinline]] void end_of_wait(Cell &cell) const {
        cell.disturb();
        if (cell.next_reset <= cell.now() + TIE) {
            if (cell.awake || !M::HELD[M::POTENTIAL]) cell.x[M::POTENTIAL] = cell.p[REST];
            const double period = population->reset_every;
            cell.next_reset = (std::rint(cell.next_reset / period) + 1) * period;
        }
        if (cell.wake > cell.now() + TOGETHER) return;
        cell.wake = NEVER;
        if (cell.mode == RESTS && M::CONDITIONAL) cell.mode = HOLDS, cell.jumped = true;
        else wake_up(cell);
    }

    void wake_up(Cell &cell) const {
        cell.awake = 1, cell.jumped = true, cell.woke = cell.now();
        cell.mode = population->cap > 0 && cell.fired >= population->cap ? SPENT : ARMED;
    }

    SPIKELEMMA_INLINE double next_event(const Cell &cell) const {
        const double next = std::min(cell.next->time, std::min(cell.wake, cell.next_reset));
        return Cell::in_window(next, until) ? next : until;
    }

    double settle(Cell &cell) const {
        const bool woken = waited(cell);
        if (woken) end_of_wait(cell);
        if (cell.hear(cell.now() + TOGETHER,
                      [&](int variable, double jump) { cell.x[variable] += jump; }) ||
            woken)
            cell.restart(cell.now());
        return next_event(cell);
    }

    // Says whether the gap is past 0 already. Exactly at 0, the condition itself decides.
    static bool due(Cell &cell, const Gap &here, Divisor d) {
        const bool jumped = cell.jumped;
        cell.jumped = false;
        if (here.value < 0 || !cell.watches()) return false;
        if (here.value > cell.stall || here.slope * cell.p[TAU_S] > cell.stall) return true;
        double fires = 0, lasts = 1;
        if (M::CONDITIONAL && jumped && cell.mode == HOLDS && here.slope == 0)
            M::lasts(cell.x, cell.p, cell.now(), d.value, &lasts);
        if (M::DIRECT && jumped && cell.mode == ARMED)
            M::fires(cell.x, cell.p, cell.now(), d.value, &fires);
        return fires > 0 || lasts == 0;
    }

    // Try one step for some neurons together, and say whether it ended at a crossing.
    template <bool JOINT> [[gnu::noinline]] bool step(Cell *first, size_t count) {
        const size_t size = JOINT ? count : 1;
        Step own, *taken = JOINT ? steps.data() : &own;
        const auto at_start = [&](size_t k) -> const Point<M> & { return first[k]; };
        const auto at_end = [&](size_t k) -> const Point<M> & { return taken[k]; };
        double stop = until, span = M::TIMED ? launch.dt : NEVER, soonest = NEVER;
        for (size_t k = 0; k < size; k++) stop = std::min(stop, settle(first[k]));
        const double now = first->now(), left = first->left(stop);
        const Divisor before = divisor<JOINT>(first, size, at_start);
        for (size_t k = 0; k < size; k++) {
            Cell &cell = first[k];
            cell.crossing = due(cell, gap(cell, cell, now, before), before) ? 0 : NEVER;
            soonest = std::min(soonest, cell.crossing);
            span = std::min(span, cell.longest());
        }
        if (soonest == 0 || (!JOINT && shoots_up(*first))) return true;
        span = std::min(span, left);
        if (!JOINT && !M::LINEAR && !M::TIMED && at_rest(*first)) {
            if (launch.samples) record<JOINT>(first, size, nullptr, left);
            return first->pass(left, left, stop), false;
        }
        for (size_t k = 0; k < size; k++) span = watchful<M>(first[k], now, span);
        if (!attempt<JOINT>(first, size, now, span, taken)) return false;

        const Divisor after = divisor<JOINT>(first, size, at_end);
        for (size_t k = 0; k < size; k++) {
            Cell &cell = first[k];
            if (!cell.watches()) continue;
            const Gap early = gap(cell, cell, now, before),
                      late = gap(cell, taken[k], now + span, after);
            if (far(early, late, span)) continue;
            cell.crossing = locate<JOINT>(first, size, taken, k, early, late);
            soonest = std::min(soonest, cell.crossing);
        }
        const double moved = std::min(soonest, span);
        if (launch.samples) record<JOINT>(first, size, taken, moved);
        for (size_t k = 0; k < size; k++) {
            Cell &cell = first[k];
            if (soonest != NEVER) cell.move(inside(cell, taken[k], moved), moved);
            else cell.move(taken[k], moved);
            cell.pass(moved, left, stop);
        }
        return soonest != NEVER;
    }

    // Say whether every neuron accepts the step, which is halved until it overshoots no switch.
    template <bool JOINT>
    SPIKELEMMA_INLINE static bool attempt(Cell *first, size_t size, double now, double &span,
                                          Step *taken) {
        for (;; span /= 2) {
            bool again = false;
            for (size_t k = 0; k < size && !again; k++) {
                const bool accepted = first[k].attempt(now, span, taken[k]);
                if (first[k].exhausted()) return give_up(first[k], JOINT), false;
                if (!accepted) return false;
                again = overshot<M>(first[k], now, taken[k]);
            }
            if (!again) return true;
        }
    }

    // A sharp exponential overflows on its way to the threshold. Once the rest of that way takes no
    // time that a double can tell, put the potential there.
    static bool shoots_up(Cell &cell) {
        if (M::LINEAR || cell.mode != ARMED || cell.pace() > 1e-9) return false;
        Point<M> top = cell;
        const double level = threshold_level<M>(cell.x, cell.p, cell.now());
        const double way = level - cell.x[M::POTENTIAL], rate = cell.f[M::POTENTIAL];
        top.x[M::POTENTIAL] = level;
        M::rates(top.x, cell.p, cell.now(), cell.awake, top.f);
        if (!(way > 0 && way < 1e-12 * rate && top.f[M::POTENTIAL] > 2 * rate)) return false;
        cell.x[M::POTENTIAL] = level, cell.pace() = EASY_STEP;
        return true;
    }

    static bool at_rest(const Cell &cell) {
        return std::all_of(cell.f, cell.f + N, [](double rate) { return rate == 0; });
    }

    [[gnu::noinline]] static Point<M> inside(const Cell &cell, const Step &step, double h) {
        Point<M> point = cell;
        if (h > 0) cell.within(cell.now(), step, h, point);
        return point;
    }

    template <bool JOINT>
    [[gnu::noinline]] double locate(const Cell *first, size_t size, const Step *step, size_t k,
                                    Gap early, Gap late) const {
        const Cell &cell = first[k];
        const auto gap_at = [&](double h) {
            const auto point = [&](size_t j) { return inside(first[j], step[j], h); };
            return gap(cell, point(k), cell.now() + h, divisor<JOINT>(first, size, point));
        };
        return Crossing{std::cref(gap_at), cell.stall, cell.p[TAU_S]}.first(0, early, step[k].span,
                                                                            late);
    }

    // A sample shows the state after the events of its instant. A neuron at rest takes no step.
    template <bool JOINT>
    [[gnu::noinline]] void record(Cell *first, size_t size, const Step *step, double moved) const {
        const double now = first->now();
        for (size_t &row = first->sample; row < launch.samples; row++) {
            const double time = (row + 1) * launch.dt, h = std::max(time - now, 0.0);
            if (time + TIE >= now + moved) break;
            const auto point = [&](size_t k) -> Point<M> {
                return step ? inside(first[k], step[k], h) : first[k];
            };
            const Divisor d = divisor<JOINT>(first, size, point);
            for (size_t k = 0; k < size; k++) {
                const size_t place =
                    row * (launch.units - launch.channels) + first[k].unit - launch.channels;
                const Point<M> at = point(k);
                potentials[place] = at.x[M::POTENTIAL];
                M::level(at.x, first[k].p, time, d.value, &levels[place]);
            }
        }
    }

    static void freeze(Cell &cell) { cell.mode = FROZEN, cell.since = NEVER; }

    // A neuron at its cap is no longer reset, and may diverge without harm to any other.
    [[gnu::cold, gnu::noinline]] static void give_up(Cell &cell, bool joint) {
        if (cell.mode == SPENT && !joint) return freeze(cell);
        const char *reason = !cell.diverges() ? "stiff" : cell.mode == WAITS ? "held" : "diverges";
        stop(reason, cell.unit, cell.worst, cell.now());
    }

    // Let a neuron that has reached its threshold fire, if the mechanisms allow it.
    [[gnu::noinline]] void cross(Cell &cell, Divisor d) {
        const double now = cell.now();
        if (cell.mode != ARMED) return wake_up(cell), cell.jumped = false, cell.restart(now);
        if (const Gap again = relapse(cell, cell, now, d);
            again.value > (again.slope > 0 ? -cell.stall : cell.stall)) {
            if (now <= cell.woke + TIE) stop("period", cell.unit, 0, now);
            return cell.mode = HOLDS, cell.awake = 0, cell.disturb(), cell.restart(now);
        }
        if (now + TIE >= cell.next_reset)
            return void((cell.mode = WAITS, cell.wake = cell.next_reset));
        bool loses = population->silent_from <= now + TIE && now + TIE < population->silent_until;
        if (population->winners > 0 && !loses) {
            const double bin = std::floor((now + TIE) / population->bin);
            if (bin > contest->bin) *contest = {bin, 0};
            loses = cell.won != bin && contest->taken >= population->winners;
            if (loses && population->hold)
                return void((cell.mode = WAITS, cell.wake = (bin + 1) * population->bin));
            if (!loses) contest->taken += cell.won != bin, cell.won = bin;
        }
        if (spikes.size() + fresh.size() + resets.size() >= launch.event_budget)
            stop("budget", cell.unit, 0, now);
        const double before = gap(cell, cell, now, d).value;
        M::reset(cell.x, cell.p, past_threshold<M>(cell, now, d), d.value, cell.x);
        cell.spiked = !loses;
        const bool lowered = gap(cell, cell, now, d).value < before - cell.stall;
        (loses ? resets : fresh).push_back({double(cell.unit), now});
        if (!loses) spike_times[cell.unit].push_back(now), cell.fired++;
        wake_up(cell);
        if (!loses && (M::CONDITIONAL || cell.p[LEAST_PERIOD] > 0))
            cell.mode = RESTS, cell.awake = 0, cell.wake = now + cell.p[LEAST_PERIOD];
        else if (!lowered && cell.mode == ARMED) cell.mode = ABOVE;
        cell.fuel = FUEL, cell.disturb(), cell.restart(now);
        if (cell.fired == population->cap && cell.fired && population->epsilon == 0 &&
            !launch.samples)
            freeze(cell);
    }
};

}  // namespace spikelemma
#endif
