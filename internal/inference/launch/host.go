package launch

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/memroll/memroll/internal/inference/placement"
)

// HostMemory returns the memory of the machine whose files are under root, or the
// limit of this container or Slurm job if that is less. It is 0 except on Linux.
func HostMemory(root fs.FS) placement.Bytes {
	number := func(file, format string) (n placement.Bytes) {
		text, _ := fs.ReadFile(root, file)
		_, _ = fmt.Sscanf(string(text), format, &n) // no limit is "max", or no file
		return n
	}
	memory := 1024 * number("proc/meminfo", "MemTotal: %d")
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file, limits := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for parent := path.Join("/", group); limits; parent = path.Dir(parent) {
			if limit := number(path.Join("sys/fs/cgroup", controller, parent, file), "%d"); limit > 0 {
				memory = min(memory, limit)
			}
			limits = parent != "/"
		}
	}
	return memory
}
