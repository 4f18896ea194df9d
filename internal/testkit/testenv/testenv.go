// Package testenv is what tests run in: their settings, ports and standard error,
// and what some need from outside the repository. Without that, they are skipped
// with a message.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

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
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}
