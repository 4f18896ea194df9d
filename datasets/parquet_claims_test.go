package datasets

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func readParquetBytes(b []byte) error {
	return readParquet("f", io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b))), func(record) error { return nil })
}

func TestAHugeNumberAnywhereInParquetCostsLittleMemory(t *testing.T) {
	const huge = "\xfe\xff\xff\xff\x01" // as a varint, and as four bytes
	for _, name := range []string{"small_snappy.parquet", "small_zstd.parquet"} {
		clean := []byte(fixture(t, name))
		footer := len(clean) - 8 - int(binary.LittleEndian.Uint32(clean[len(clean)-8:]))
		if err := readParquetBytes(clean); err != nil {
			t.Fatal(err)
		}
		for i := 4; i < len(clean)-8; i++ {
			damaged := slices.Replace(slices.Clone(clean), i, i+1, []byte(huge)...)
			if i >= footer {
				binary.LittleEndian.PutUint32(damaged[len(damaged)-8:], uint32(len(damaged)-8-footer))
			}
			before := allocated()
			err := readParquetBytes(damaged)
			if used := allocated() - before; used > 32<<20 || err != nil && (!fault.IsInput(err) || strings.Contains(err.Error(), "\n")) {
				t.Fatalf("%s, byte %d: %d MiB, %v", name, i, used>>20, err)
			}
		}
	}
}

func TestAParquetPageMustMatchItsChecksum(t *testing.T) {
	clean := fixture(t, "small_checksums.parquet")
	whole, damaged := readParquetBytes([]byte(clean)), readParquetBytes([]byte(strings.Replace(clean, "Lima", "Lime", 1)))
	if whole != nil || damaged == nil || !strings.Contains(damaged.Error(), "checksum") {
		t.Errorf("whole: %v; damaged: %v", whole, damaged)
	}
}
