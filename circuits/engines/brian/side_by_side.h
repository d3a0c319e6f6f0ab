// Most steps just go from one arrival to the next, far below the threshold. Neighbouring neurons
// take those side by side, with the same result as in the stepper's `step_alone`, which takes the
// rest.
#ifndef SPIKELEMMA_SIDE_BY_SIDE_H
#define SPIKELEMMA_SIDE_BY_SIDE_H

#include "cell.h"
#include "crossing.h"

namespace spikelemma {

template <class M> class alignas(sizeof(Lanes)) SideBySide {
    using Cell = spikelemma::Cell<M>;
    static constexpr int N = M::N;
    static constexpr double TOGETHER = Cell::TOGETHER;

    Cell *first;
    double until;  // the end of the window
    Point<M, Lanes> here;
    // `bar` is what the gap must stay below, and `pace` is the flow's `calm` or `reach`.
    Lanes size[N], awake, since, elapsed, wait, arrival, bar, stall, pace, shortest, scale;
    Lanes p[M::PARAMETERS];
    std::conditional_t<M::LINEAR, Propagators<M>, bool> propagators;

    [[gnu::noinline]] void enter(int l) {
        const Cell &cell = first[l];
        SPIKELEMMA_EACH(i, N) here.x[i][l] = cell.x[i], size[i][l] = cell.size[i];
        awake[l] = cell.awake, since[l] = cell.paused ? NEVER : cell.since;
        elapsed[l] = cell.elapsed, wait[l] = std::min(cell.wake, cell.next_reset);
        arrival[l] = cell.next->time, pace[l] = first[l].pace(), stall[l] = cell.stall;
        bar[l] = cell.mode == ARMED ? 0 : cell.watches() ? -INFINITY : INFINITY;
        if constexpr (M::LINEAR) shortest[l] = cell.shortest, propagators.set(l, cell.propagator());
        else scale[l] = cell.inverse_tolerance;
    }

    [[gnu::noinline]] void leave(int l) {
        Cell &cell = first[l];
        if (!cell.busy(until)) return;
        SPIKELEMMA_EACH(i, N) cell.x[i] = here.x[i][l], cell.size[i] = size[i][l];
        cell.since = since[l], cell.elapsed = elapsed[l], cell.pace() = pace[l];
        if (cell.pace() > EASY_STEP) cell.fuel = FUEL;
        cell.restart(0);
    }

    // Whether each lane has just one arrival due, which simply adds to the synapse's variable.
    SPIKELEMMA_INLINE bool one_each(const Lanes &now) const {
        bool all = !M::DIRECT && !M::HELD[M::RECEPTOR[0]];
        SPIKELEMMA_EACH(l, LANES) {
            const Arrival *next = first[l].next;
            all &= (next[1].time > now[l]) & (next->slot == 0) &
                   (M::RECEPTOR[3] < 0 || next->amount >= 0);
        }
        return all;
    }

    void open(Cell *cells) {
        first = cells;
        for (int l = 0; l < LANES; l++)
            for (int i = 0; i < M::PARAMETERS; i++) p[i][l] = first[l].p[i];
    }

  public:
    void begin_window(Cell *cells, double end) {
        if (cells != first) open(cells);
        until = end;
        for (int l = 0; l < LANES; l++) enter(l);
    }

    void end_window() {
        for (int l = 0; l < LANES; l++) leave(l);
    }

    // Take a step, or say that too few lanes are still busy. Functions such as exp take their time
    // for each lane, whether it is busy or not.
    template <class Stepper> SPIKELEMMA_WIDE bool step(Stepper &stepper) {
        const int moving = bits(since < until);
        if (__builtin_popcount(moving) < (M::CALLS ? 3 : 1)) return false;
        const Lanes now = since + elapsed + TOGETHER;
        for (int l = 0, waited = bits(wait <= now) & moving; waited >> l; l++)
            if (waited >> l & 1) leave(l), stepper.end_of_wait(first[l]), enter(l);
        const int hears = bits(arrival <= now) & moving;
        const bool plainly = hears == 15 && one_each(now);
        if (plainly) {
            const auto amount = [&](int l) { return first[l].next++->amount; };
            const auto next = [&](int l) { return first[l].next->time; };
            here.x[M::RECEPTOR[0]] +=
                Lanes{amount(0), amount(1), amount(2), amount(3)} * p[WEIGHT_UNIT];
            arrival = Lanes{next(0), next(1), next(2), next(3)};
            if (M::LINEAR) pace = Lanes{};
        }
        SPIKELEMMA_EACH(l, LANES) {
            if (!(hears >> l & 1) || plainly) continue;
            first[l].hear(now[l], [&](int i, double jump) { here.x[i][l] += jump; });
            arrival[l] = first[l].next->time;
            if (M::LINEAR) pace[l] = 0;
        }
        const Lanes next = smaller(arrival, wait);
        const Lanes stop = next < until - TOGETHER ? next : until - Lanes{};
        const Lanes left = larger(stop - since - elapsed, Lanes{});
        Point<M, Lanes> there;
        Lanes h, before[2], after[2], sizes[N], paced;
        Mask plain, rejected{};
        M::rates(here.x, p, 0, awake, here.f);
        if constexpr (M::LINEAR) {
            h = smaller(left, Flow<M>::longest(shortest, pace));
            Lanes phi[M::ENTRIES], sum{};
            propagators.over(h, bits(h * propagators.rate > Propagator<M>::BRIEF), phi);
            Flow<M>::template take<Lanes>(here, p, awake, phi, there);
            SPIKELEMMA_EACH(i, N) sum += there.f[i];
            plain = (magnitude(sum) < NEVER) & (shortest > EASY_STEP), paced = pace + h;
        } else {
            Lanes k[5][N], errors[N], motion{};
            SPIKELEMMA_EACH(i, N) motion += magnitude(here.f[i]), sizes[i] = size[i];
            h = smaller(left, pace);
            const Lanes error =
                scale * Flow<M>::take(here, p, awake, sizes, 0, h, there, k, errors);
            plain = (error <= 1) & (motion > 0) & (pace > EASY_STEP), paced = pace;
            rejected = (error > 1) & (pace > EASY_STEP);
            if (const Mask limited = (h >= pace) | rejected; bits(limited))
                paced = limited ? Flow<M>::adapted(h, error) : pace;
        }
        if constexpr (M::HASTENS) {
            Lanes haste;
            M::haste(here.x, p, 0, 1, here.f, 1, 0, &haste);
            const Mask resolved = ~(h * h * haste > 1);
            plain &= resolved, rejected &= resolved;
        }
        M::gap(here.x, p, 0, 1, here.f, 1, 0, before);
        M::gap(there.x, p, 0, 1, there.f, 1, 0, after);
        plain &= (since < until) & (wait > now);
        const Mask below = ceiling(before, after, h) < bar;
        // As a branch, the usual case lets the processor start on the next step at once.
        if (bits(plain & below & (M::LINEAR ? h == left : plain)) == 15) {
            SPIKELEMMA_EACH(i, N) here.x[i] = there.x[i], size[i] = M::LINEAR ? size[i] : sizes[i];
            since = M::LINEAR ? stop : h == left ? stop : since, pace = paced;
            elapsed = M::LINEAR ? Lanes{} : h == left ? Lanes{} : elapsed + h;
            return true;
        }
        plain &= below | (rises_steadily(before, after, h) & (after[0] + stall < bar));
        SPIKELEMMA_EACH(i, N) {
            here.x[i] = plain ? there.x[i] : here.x[i];
            if (!M::LINEAR) size[i] = plain ? sizes[i] : size[i];
        }
        const Mask arrived = plain & (h == left);
        rejected &= (before[0] < bar) & (since < until) & (wait > now);
        pace = plain | rejected ? paced : pace, since = arrived ? stop : since;
        elapsed = arrived ? Lanes{} : plain ? elapsed + h : elapsed;
        for (int l = 0, behind = moving & ~bits(plain | rejected); behind >> l; l++)
            if (behind >> l & 1) leave(l), stepper.step_alone(first[l]), enter(l);
        return true;
    }
};

}  // namespace spikelemma
#endif
