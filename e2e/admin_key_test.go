//go:build slow && linux

package e2e

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestSGLangsAdminKeyReachesOnlyThePolicysServers(t *testing.T) {
	m := newMachine(t, "sglang", "2,3")
	p := m.train("--batches", "1")
	m.ends(p, 0)
	key := m.replicas("3")[0].AdminKey
	if len(key) < 16 || strings.Contains(p.String(), key) {
		t.Fatalf("the key is %q, and the output\n%s", key, p)
	}
	for _, s := range m.started() {
		if policy := s.Args[0] == "serve" && !s.embeds(); (s.AdminKey == key) != policy || strings.Contains(strings.Join(s.Args, " "), key) {
			t.Errorf("started %+v", s)
		}
	}
	testenv.Must(t, filepath.WalkDir(m.path("run"), func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(contents(path), key) {
			t.Errorf("%s holds the key", path)
		}
		return err
	}))
}
