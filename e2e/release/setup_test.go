package release

import (
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// enter makes a copy of the fixtures the working folder, and returns the settings in one of its files.
func enter(t *testing.T, file string, settings ...string) config.Config {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	c, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Set(t, &c, settings...)
	return c
}

// display shows what a command logged if the test fails.
func display(t *testing.T) *progress.Display {
	var log testenv.Transcript
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(log.String())
		}
	})
	return progress.NewDisplay(&log)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func verify(t *testing.T, dir string, batches, pending int) {
	t.Helper()
	v, err := audit.Verify(t.Context(), dir)
	if err != nil || !v.OK || v.Batches != batches || v.Pending != pending {
		t.Fatalf("%v; %s\n%s", err, v.Summary(), strings.Join(v.Problems, "\n"))
	}
}
