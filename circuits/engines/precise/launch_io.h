// The binary reads one launch from standard input and writes its results to standard output.
// layout.py writes the first and reads the second. A short or long input is an error.
#ifndef SPIKELEMMA_LAUNCH_IO_H
#define SPIKELEMMA_LAUNCH_IO_H

#include "instep.h"

namespace spikelemma {

struct Launch {
    double dt, steps, event_budget, boosts, record, used;
};

inline Launch launch;
inline std::vector<int32_t> targets;

[[noreturn]] inline void fail(const char *what) {
    std::fprintf(stderr, "%s\n", what);
    std::exit(2);
}

template <typename T> void read(T *values, size_t count) {
    if (std::fread(values, sizeof(T), count, stdin) != count) fail("the launch is too short");
}

template <typename T> void read(std::vector<T> &values) { read(values.data(), values.size()); }

template <typename T> void read_sized(std::vector<T> &values) {
    int64_t count;
    read(&count, 1);
    values.resize(count);
    read(values);
}

inline void open_input() {
    read(&launch, 1);
    event_budget = launch.event_budget;
}

inline void check_input_ended() {
    if (std::fgetc(stdin) != EOF) fail("the launch is too long");
}

inline int32_t target_of(int32_t synapse) { return targets[synapse]; }

inline void read_groups(size_t capacity) {
    read_sized(groups);
    contests.resize(groups.size());
    events_in_trial.resize(groups.size());
    group_of.resize(capacity);
    for (size_t g = 0; g < groups.size(); g++)
        std::fill_n(group_of.begin() + size_t(groups[g].start), size_t(groups[g].size), g);
    won_bin.assign(capacity, -1);
    solved_until.assign(capacity, -1);

    // Input channels are neurons whose spike times are known beforehand.
    std::vector<int32_t> channels;
    std::vector<double> times;
    read_sized(channels);
    read_sized(times);
    spike_times.resize(capacity);
    for (size_t k = 0; k < channels.size(); k++) spike_times[channels[k]].push_back(times[k]);
    for (size_t i = 0; i < capacity; i++) neurons.t_spike[i] = spike_time(i, 0);
}

template <typename T> bool write_sized(const std::vector<T> &values) {
    const int64_t count = values.size();
    return std::fwrite(&count, sizeof count, 1, stdout) == 1 &&
           std::fwrite(values.data(), sizeof(T), count, stdout) == size_t(count);
}

inline int write_output(const std::vector<int32_t> &spike_index, const std::vector<double> &times,
                        const std::vector<double> &v, const std::vector<double> &theta) {
    const bool written = write_sized(spike_index) && write_sized(times) &&
                         write_sized(reset_index) && write_sized(reset_time) && write_sized(v) &&
                         write_sized(theta);
    if (!written || std::fflush(stdout) != 0) fail("the results could not be written");
    return 0;
}

}  // namespace spikelemma
#endif
