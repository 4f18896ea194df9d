// Package scripttest sets up the testscript tests of both programs.
package scripttest

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/memroll/memroll/internal/testenv"
)

// Params runs the scripts in testdata/script. A script has:
//
//	exits N PROGRAM ARGS…   run a program that must end with status N
//	$REPO                   the repository's root
//	[data] and $DATA        whether there are benchmark samples, and where
func Params(t *testing.T) testscript.Params {
	t.Helper()
	root, data := testenv.Root(t), ""
	if os.Getenv("MEMROLL_DATA") != "" {
		data = testenv.Data(t, ".")
	}
	return testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			e.Setenv("REPO", root)
			e.Setenv("DATA", data)
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "data" {
				return false, errors.New("unknown condition " + name)
			}
			return data != "", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	}
}

func exits(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: exits N PROGRAM ARGS…")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if got != want {
		ts.Fatalf("exit status %d, want %d", got, want)
	}
}
