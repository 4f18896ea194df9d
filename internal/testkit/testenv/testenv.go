// Package testenv is what tests run in: their settings, ports and standard error,
// and what some need from outside the repository. Without that, they are skipped
// with a message.
package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Folder returns a temporary folder that holds these files.
func Folder[Text string | []byte](t testing.TB, files map[string]Text) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	return dir
}

// Data returns the path of name in the folder of benchmark samples that
// MEMROLL_DATA names. A relative folder is taken from the repository's root.
func Data(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("MEMROLL_DATA")
	if dir == "" {
		t.Skip("set MEMROLL_DATA to the folder of benchmark samples to run this test")
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(Root(t), dir)
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("MEMROLL_DATA is set, but: %v", err)
	}
	return path
}

// Python returns the interpreter that MEMROLL_PYTHON names, in which the
// trainer and its test dependencies are installed.
func Python(t testing.TB) string {
	t.Helper()
	python := os.Getenv("MEMROLL_PYTHON")
	if python == "" {
		t.Skip("set MEMROLL_PYTHON, as `make test` does, to run this test")
	}
	return python
}

// Root returns the repository's root.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

var firstPort, portsTaken = rand.IntN(10000), atomic.Int32{}

// FreePort returns a loopback port for a server that starts later. It is below
// the ports that the system hands out, so no connection takes it meanwhile.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 100 {
		port := 20000 + (firstPort+int(portsTaken.Add(1)))%10000
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

// Set applies settings of the form key=value to a configuration.
func Set(t testing.TB, c interface{ Set(key, value string) error }, settings ...string) {
	t.Helper()
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "=")
		Must(t, c.Set(key, value))
	}
}

// Transcript stands in for standard error. It is safe for concurrent use.
type Transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *Transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

// String returns all that was written so far.
func (t *Transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
