//go:build faiss

package store

/*
#cgo CXXFLAGS: -std=c++17 -O2 -fopenmp
#cgo LDFLAGS: -lfaiss -llapack -lblas -fopenmp
#include <stdint.h>
int memroll_faiss_search(const float* rows, int64_t n, const float* query, int64_t size, int64_t k, float* scores, int64_t* labels);
*/
import "C"

import (
	"errors"
	"slices"

	"github.com/viterin/vek/vek32"
)

// rounding bounds the difference between FAISS's score and ours, which sum in
// different orders.
const rounding = 1e-4

// shortlist returns, in their order, FAISS's k best rows and any that could
// tie with them. The caller's ranking then applies one tie rule to both builds.
func shortlist(rows []row, query row, k int) ([]row, error) {
	size := len(query.vector)
	matrix := make([]float32, (len(rows)+1)*size)
	for i, r := range append(slices.Clip(rows), query) {
		if r.norm > 0 {
			vek32.MulNumber_Into(matrix[i*size:(i+1)*size], r.vector, float32(1/r.norm))
		}
	}
	for want := min(k+1, len(rows)); ; want = min(2*want, len(rows)) {
		scores, labels := make([]float32, want), make([]int64, want)
		if C.memroll_faiss_search((*C.float)(&matrix[0]), C.int64_t(len(rows)), (*C.float)(&matrix[len(rows)*size]),
			C.int64_t(size), C.int64_t(want), (*C.float)(&scores[0]), (*C.int64_t)(&labels[0])) != 0 {
			return nil, errors.New("the FAISS search failed")
		}
		if want < len(rows) && scores[want-1] >= scores[k-1]-rounding {
			continue
		}
		slices.Sort(labels)
		kept := make([]row, want)
		for i, label := range labels {
			kept[i] = rows[label]
		}
		return kept, nil
	}
}
