package launch

import (
	"testing"
	"testing/fstest"

	"github.com/memroll/memroll/internal/inference/placement"
)

func TestAJobsLimitBoundsTheHostsMemory(t *testing.T) {
	for groups, want := range map[string]placement.Bytes{
		"":                              1024000,
		"0::/\n":                        1024000,
		"0::/slurm/job/step\n":          5000,
		"5:cpu:/slurm\n4:memory:/box\n": 7000,
	} {
		root := fstest.MapFS{
			"proc/meminfo":     {Data: []byte("MemTotal:    1000 kB\n")},
			"proc/self/cgroup": {Data: []byte(groups)},
			"sys/fs/cgroup/slurm/job/step/memory.max":    {Data: []byte("max\n")},
			"sys/fs/cgroup/slurm/memory.max":             {Data: []byte("5000\n")},
			"sys/fs/cgroup/memory/memory.limit_in_bytes": {Data: []byte("7000\n")},
		}
		if got := HostMemory(root); got != want {
			t.Errorf("%q: %d, want %d", groups, got, want)
		}
	}
}
