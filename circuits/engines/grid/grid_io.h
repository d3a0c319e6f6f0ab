// The binary reads one trial from standard input, and writes arrays to standard output, each
// after its length. engine.py writes the first and reads the second.
#ifndef SPIKELEMMA_GRID_IO_H
#define SPIKELEMMA_GRID_IO_H

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace spikelemma_grid {

inline struct Launch {
    double dt, steps, event_budget, record;
} launch;

inline std::vector<double> traces;

[[noreturn]] inline void fail(const char *what) {
    std::fprintf(stderr, "%s\n", what);
    std::exit(2);
}

template <typename T> void read(T *values, size_t count) {
    if (std::fread(values, sizeof(T), count, stdin) != count) fail("the launch is too short");
}

template <typename T> void read(std::vector<T> &values) {
    int64_t count;
    read(&count, 1);
    values.resize(count);
    read(values.data(), count);
}

inline void check_input_ended() {
    if (std::fgetc(stdin) != EOF) fail("the launch is too long");
}

inline void trace(const double *values, size_t count) {
    traces.insert(traces.end(), values, values + count);
}

template <typename T> void write(const T *values, int64_t count) {
    const std::vector<double> wide(values, values + count);
    if (std::fwrite(&count, sizeof count, 1, stdout) != 1 ||
        std::fwrite(wide.data(), sizeof(double), count, stdout) != size_t(count) ||
        std::fflush(stdout) != 0)
        fail("the results could not be written");
}

template <typename T> void write(const std::vector<T> &values) {
    write(values.data(), values.size());
}

}  // namespace spikelemma_grid
#endif
