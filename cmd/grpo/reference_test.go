package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/testkit/reference"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

//go:generate go test -vet=off -run Reference -update

func TestTheReferenceIsCurrent(t *testing.T) {
	reference.Check(t, "commands.md", reference.Program("grpo", reference.Commands(root())))
}

// The trainer's parser needs only Python's own library, so no installation is needed.
func TestTheTrainersReferenceIsCurrent(t *testing.T) {
	cmd := exec.Command(cmp.Or(os.Getenv("MEMROLL_PYTHON"), "python3"), "-B", "testdata/trainer_flags.py")
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH="+filepath.Join(testenv.Root(t), "trainer", "src")), os.Stderr
	text, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip("there is no python3")
	}
	var commands []reference.Command
	if err := errors.Join(err, json.Unmarshal(text, &commands)); err != nil {
		t.Fatal(err)
	}
	reference.Check(t, "commands.md", reference.Program("memroll-trainer", commands))
}
