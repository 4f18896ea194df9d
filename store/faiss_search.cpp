//go:build faiss

#include <cstdint>

#include <faiss/IndexFlat.h>
#include <omp.h>

// Finds the k rows with the largest inner product with query, best first.
// Returns 0 on success: a C++ exception must not unwind into Go.
extern "C" int memroll_faiss_search(const float* rows, int64_t n, const float* query, int64_t size,
                                    int64_t k, float* scores, int64_t* labels) {
    // The setting is per thread. Without it each thread that Go calls from
    // would keep an OpenMP team of its own.
    omp_set_num_threads(1);
    try {
        faiss::IndexFlatIP index(size);
        index.add(n, rows);
        index.search(1, query, k, scores, labels);
        return 0;
    } catch (...) {
        return 1;
    }
}
