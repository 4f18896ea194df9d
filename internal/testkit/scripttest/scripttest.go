// Package scripttest sets up the testscript tests of both programs.
package scripttest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simsglang"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// Params runs the scripts in testdata/script. A script has:
//
//	exits N PROGRAM ARGS…   run a program that must end with status N
//	serve VAR [FAULT]       start a simulated vLLM with a scripted policy; $VAR is its URL
//	serve VAR sglang        the same with a simulated SGLang
//	$TOKENIZER, $TASKS      that server's tokenizer, and four tasks that it can play
//	$REPO                   the repository's root
//	[data] and $DATA        whether there are benchmark samples, and where
func Params(t *testing.T) testscript.Params {
	t.Helper()
	root, data := testenv.Root(t), ""
	if os.Getenv("MEMROLL_DATA") != "" {
		data = testenv.Data(t, ".")
	}
	tokenizer, tasks := tokenizertest.Dir(t), scripted.Tasks(t, 0, 4)
	server := simvllm.Options{Weights: tokenizer, Tokenizer: tokenizertest.New(t), Policy: scripted.Fallible}
	return testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			e.Setenv("REPO", root)
			e.Setenv("DATA", data)
			e.Setenv("TOKENIZER", tokenizer)
			e.Setenv("TASKS", tasks)
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "data" {
				return false, errors.New("unknown condition " + name)
			}
			return data != "", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"serve": func(ts *testscript.TestScript, _ bool, args []string) { serve(ts, server, args) },
		},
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

func serve(ts *testscript.TestScript, o simvllm.Options, args []string) {
	fault := ""
	if len(args) == 2 {
		fault = args[1]
	}
	switch fault {
	case "", "down":
	case "sglang":
		o.LogprobMode = "processed"
	case "no-ids":
		o.Fault = func(simvllm.Call) simvllm.Fault { return simvllm.NoIDs }
	case "short":
		o.MaxLen = 512
	case "other-tokenizer":
		o.Tokenizer = simvllm.Bytes{}
	case "bare":
		o.Missing = []string{"/tokenize", "/health", "/version", "/server_info"}
	default:
		ts.Fatalf("unknown fault %q", fault)
	}
	var handler http.Handler = simvllm.New(o)
	if fault == "sglang" {
		handler = simsglang.New(handler, simsglang.Options{Embedding: true})
	}
	server := httptest.NewServer(handler)
	ts.Setenv(args[0], server.URL)
	ts.Defer(server.Close)
	if fault == "down" {
		server.Close()
	}
}

// Examples checks that the help of c, and of each command below it, shows that command in use.
func Examples(t *testing.T, c *cli.Command, above ...string) {
	t.Helper()
	path := append(slices.Clone(above), c.Name)
	if _, example, _ := strings.Cut(c.Description, "Example"); !strings.Contains(example, strings.Join(path, " ")+" ") && !strings.HasSuffix(example, strings.Join(path, " ")) {
		t.Errorf("the help of %s has no example", strings.Join(path, " "))
	}
	for _, sub := range c.Commands {
		Examples(t, sub, path...)
	}
}
