package trainer_bridge_test

import (
	"bytes"
	"runtime/metrics"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/runfolder/runtest"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestADamagedSizeCostsLittleMemory(t *testing.T) {
	file := write(t, runtest.Metadata(), runtest.Group(0))
	frame := bytes.Index(file, []byte("\x28\xb5\x2f\xfd"))
	// The size before a zstd frame, and the frame's own header.
	for i := frame - 8; i < frame+8; i++ {
		for _, b := range []byte{0x20, 0x3f, 0x98, 0xa4} {
			damaged := slices.Clone(file)
			damaged[i] = b
			before := allocated()
			_, err := readAll(damaged)
			if used := allocated() - before; used > 64<<20 {
				t.Errorf("%#x at byte %d: %d MiB, %v", b, i, used>>20, err)
			}
		}
	}
}

func TestALargeColumnThatPacksWellIsRead(t *testing.T) {
	g := runtest.Group(0)
	first := &g.Members[0].Steps[0]
	first.PromptIDs = append(first.PromptIDs, make([]int32, 5<<20)...)
	groups, err := readAll(write(t, runtest.Metadata(), g))
	if err != nil || !slices.Equal(groups[0].Members[0].Steps[0].PromptIDs, first.PromptIDs) {
		t.Error(err)
	}
}
