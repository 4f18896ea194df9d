package python_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

var (
	patient = python.Settings{Timeout: time.Minute, Processes: 1}
	silent  = slog.New(slog.DiscardHandler)
)

type files = map[string]string

func target(t *testing.T, source string, name string) string {
	return filepath.Join(testenv.Folder(t, files{"hook.py": source}), "hook.py") + ":" + name
}

func function(t *testing.T, target string, s python.Settings) *python.Function {
	t.Helper()
	f, err := python.LoadFunction(t.Context(), target, s, silent)
	testenv.Must(t, err)
	t.Cleanup(f.Close)
	return f
}

func class(t *testing.T, source string) *python.Class {
	t.Helper()
	c, err := python.LoadClass(t.Context(), target(t, source, "Game"), patient, silent)
	testenv.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

// argument has x as its task, which is all that these functions look at.
func argument(taskID, x string) python.Argument {
	return python.Argument{TaskID: taskID, Task: []byte(x), Rest: []byte("{}")}
}

func wantReward(t *testing.T, f *python.Function, task, x, want string) {
	t.Helper()
	got, err := f.Reward(t.Context(), argument(task, x))
	if string(got) != want || err != nil {
		t.Errorf("the reward of %s is %s, %v; want %s", x, got, err, want)
	}
}

func wantFailure(t *testing.T, err error, kind fault.Kind, parts ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || strings.Contains(err.Error(), "<memroll>") {
		t.Fatalf("got %v, which is %v; want a failure that is %v, without the runner's frames", err, fault.KindOf(err), kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q is not in: %v", part, err)
		}
	}
}

func TestOnlyFiniteNumbersAreRewards(t *testing.T) {
	t.Parallel()
	f := function(t, target(t, "import sys, fractions, asyncio\ndef f(code):\n    return eval(code['task'])\n", "f"), patient)
	for code, want := range map[string]string{
		"0.1 + 0.2": "0.30000000000000004", "1 == 1": "1.0", "fractions.Fraction(1, 4)": "0.25",
		"dict(a=1, b=-0.5)": `{"a": 1.0, "b": -0.5}`, "asyncio.sleep(0, 3)": "3.0",
	} {
		wantReward(t, f, "t", strconv.Quote(code), want)
	}
	for code, want := range map[string]string{
		"float('nan')": "nan", "dict(a=float('inf'))": "for 'a' the value inf", "None": "None (NoneType)", "'1'": "'1' (str)",
		"[1]": "(list)", "{1: 1}": "the name 1", "dict(a='1')": "(str)", "10**400": "(int)", "1j": "(complex)",
	} {
		_, err := f.Reward(t.Context(), argument("t", strconv.Quote(code)))
		wantFailure(t, err, fault.Isolated, "hook.py:f returned", want, "line 2, in f")
	}
	for code, want := range map[string]string{
		"1/0": "ZeroDivisionError", "next(iter([]))": "StopIteration", "sys.exit(0)": "SystemExit", "input()": "EOFError",
	} {
		_, err := f.Reward(t.Context(), argument("t", strconv.Quote(code)))
		wantFailure(t, err, fault.Transient, "hook.py:f raised "+want, "Traceback", "return eval(code[")
	}
}

func TestEachCallGetsItsOwnCopyOfTheRightTask(t *testing.T) {
	t.Parallel()
	f := function(t, target(t, "def f(x):\n    return x['task']['n'].pop()\n", "f"), patient)
	var calls sync.WaitGroup
	for i := range 1000 {
		n := i / 2 % 200 // more tasks than a process keeps, all with one id
		calls.Go(func() { wantReward(t, f, "t", fmt.Sprintf(`{"n": [%d]}`, n), fmt.Sprint(n, ".0")) })
	}
	calls.Wait()
}

func TestPrintsAreLoggedAndNeverReplies(t *testing.T) {
	t.Parallel()
	var log testenv.Transcript
	source := "import os\nprint('loading é')\ndef f(x):\n    os.write(1, b'{\"id\": 1, \"value\": 9}\\n')\n    return 2\n"
	f, err := python.LoadFunction(t.Context(), target(t, source, "f"), patient, slog.New(slog.NewTextHandler(&log, nil)))
	testenv.Must(t, err)
	wantReward(t, f, "t", "0", "2.0")
	f.Close()
	if got := log.String(); !strings.Contains(got, "f: loading é") || !strings.Contains(got, "9}") {
		t.Errorf("the log has %s", got)
	}
}

// No call returns until all have begun, so calls that took turns would never end.
func TestCallsWaitSideBySide(t *testing.T) {
	t.Parallel()
	hook := target(t, `import asyncio, threading
everyone, begun = threading.Barrier(300), []
def plain(x):
    everyone.wait()
    return x["task"]
async def waiting(x):
    begun.append(x)
    while len(begun) < 300:
        await asyncio.sleep(0.01)
    return x["task"]
`, "")
	for _, name := range []string{"plain", "waiting"} {
		f := function(t, hook+name, patient)
		var calls sync.WaitGroup
		for i := range 300 {
			calls.Go(func() { wantReward(t, f, "t", fmt.Sprint(i), fmt.Sprint(i, ".0")) })
		}
		calls.Wait()
	}
}

func TestAHangShowsWhereAndSparesLaterCalls(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{
		"sleeping":          "import time\ndef f(x):\n    if x['task']: time.sleep(999)\n    return 1\n",
		"awaiting":          "import asyncio\nasync def f(x):\n    if x['task']: await asyncio.sleep(999)\n    return 1\n",
		"blocking the loop": "import time\nasync def f(x):\n    if x['task']: time.sleep(999)\n    return 1\n",
		"holding the GIL":   "import ctypes\ndef f(x):\n    if x['task']: ctypes.PyDLL(None).sleep(999)\n    return 1\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := function(t, target(t, source, "f"), python.Settings{Timeout: 2 * time.Second, Processes: 1})
			_, err := f.Reward(t.Context(), argument("bad", "1"))
			wantFailure(t, err, fault.Isolated, "hook.py:f did not return within hooks.timeout, 2s", `hook.py", line 3`)
			wantReward(t, f, "good", "0", "1.0")
		})
	}
}

func TestACrashFailsOnlyItsOwnTask(t *testing.T) {
	t.Parallel()
	for crash, want := range map[string]string{
		"ctypes.string_at(0)": "line 5 in f", "os._exit(0)": "line 5 in f", "print('last words'); os.kill(os.getpid(), 9)": "last words",
	} {
		// In the first process, all calls are in flight at the crash.
		f := function(t, target(t, `import ctypes, os, threading, time
def f(x):
    if first: everyone.wait()
    if x["task"] == 0:
        `+crash+`
    if first: time.sleep(999)
    return x["task"]
everyone, first = threading.Barrier(3), not os.path.exists(__file__ + ".seen")
open(__file__ + ".seen", "w").close()
`, "f"), patient)
		var calls sync.WaitGroup
		calls.Go(func() { wantReward(t, f, "a", "1", "1.0") })
		calls.Go(func() { wantReward(t, f, "b", "2", "2.0") })
		_, err := f.Reward(t.Context(), argument("bad", "0"))
		calls.Wait()
		wantFailure(t, err, fault.Isolated, "hook.py:f ended its Python process", want)
	}
}

func TestTheDigestCoversTheCodeThatRuns(t *testing.T) {
	t.Parallel()
	sources := files{
		"hook.py":         "import os\ndef f(crash):\n    if crash['task']: os._exit(1)\n    from lib import rules\n    return rules.PAY\ng = f\n",
		"lib/__init__.py": "", "lib/rules.py": "from .rates import PAY\n", "lib/rates.py": "PAY = 1\n", "unused.py": "",
	}
	dir := testenv.Folder(t, sources)
	f := function(t, dir+"/hook.py:f", patient)
	sources["unused.py"], sources["lib/rates.py"] = "changed", "\ufeffPAY = 1\r\n"
	if function(t, testenv.Folder(t, sources)+"/hook.py:f", patient).Digest() != f.Digest() {
		t.Error("the digest depends on the folder, an unused file or line endings")
	}
	if function(t, dir+"/hook.py:g", patient).Digest() == f.Digest() {
		t.Error("the digest ignores the name")
	}
	testenv.Must(t, os.WriteFile(dir+"/lib/rates.py", []byte("PAY = 2\n"), 0o600))
	edited := function(t, dir+"/hook.py:f", patient)
	if edited.Digest() == f.Digest() {
		t.Error("the digest ignores a module that a function imports")
	}
	wantReward(t, edited, "t", "0", "2.0")
	wantReward(t, f, "t", "0", "1.0")
	_, err := f.Reward(t.Context(), argument("bad", "1"))
	wantFailure(t, err, fault.Isolated)
	wantReward(t, f, "t", "0", "1.0") // in a process that started after the edit
}

func TestABadHookIsRefusedAsItLoads(t *testing.T) {
	t.Parallel()
	const methods = "    def reset(self, task): ...\n    def step(self, action): ...\n"
	for _, c := range []struct{ source, name, want string }{
		{"def f(x)\n", "f", "SyntaxError"},
		{"import not_installed\n", "f", "No module named 'not_installed'"},
		{"import os\nos._exit(3)\n", "f", "exit status 3"},
		{"def reward(x): ...\n", "f", "which has: reward"},
		{"def f(a, b): ...\n", "f", "must take one argument"},
		{"\n\n# caf\xe9\n", "f", "hook.py is not UTF-8"},
		{"\xff\xfed\x00e\x00f\x00", "f", "hook.py is not UTF-8"},
		{"", "", "must be like FILE.py:NAME"},
		{"def Game(): ...\n", "Game", "must be a class"},
		{"class Game:\n    def reset(self): ...\n", "Game", "reset(self, task)"},
		{"class Game:\n    def reset(self, task): ...\n", "Game", "step(self, action)"},
		{"class Game:\n    def __init__(self, size): ...\n" + methods, "Game", "no arguments"},
		{"class Game:\n    max_moves = 0\n" + methods, "Game", "max_moves"},
	} {
		var err error
		if c.name == "Game" {
			_, err = python.LoadClass(t.Context(), target(t, c.source, c.name), patient, silent)
		} else {
			_, err = python.LoadFunction(t.Context(), target(t, c.source, c.name), patient, silent)
		}
		if !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "hook.py:"+c.name) {
			t.Errorf("%q gave %v; want an input error with %q", c.source, err, c.want)
		}
	}
}

func TestEachInstanceKeepsItsStateAndItsThread(t *testing.T) {
	t.Parallel()
	c := class(t, `import sqlite3
closed = []
class Game:
    instructions, max_moves = "Count.", 7
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
    def reset(self, task):
        self.n = task["n"]
        return f"{self.n} after {closed}"
    def step(self, action):
        self.db.execute("select 1")
        return action, self.n, True
    async def close(self):
        closed.append(self.n)
`)
	if want := (python.About{Instructions: "Count.", MaxMoves: 7}); c.About() != want {
		t.Errorf("got %v", c.About())
	}
	first, _, err := c.Reset(t.Context(), "t", []byte(`{"n": 1}`))
	testenv.Must(t, err)
	second, _, err := c.Reset(t.Context(), "t", []byte(`{"n": 2}`))
	testenv.Must(t, err)
	for n, i := range []python.Instance{first, second} {
		got, err := i.Step(t.Context(), "é\n\"")
		if want := (python.Outcome{Observation: "é\n\"", Reward: float64(n + 1), Done: true}); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
		testenv.Must(t, i.Close())
	}
	if _, got, err := c.Reset(t.Context(), "t", []byte(`{"n": 3}`)); got != "3 after [1, 2]" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAStepsValuesAreChecked(t *testing.T) {
	t.Parallel()
	c := class(t, "import os\nclass Game:\n    def reset(self, task): return task\n    def step(self, action): return eval(action)\n")
	_, _, err := c.Reset(t.Context(), "t", []byte("null"))
	wantFailure(t, err, fault.Isolated, "Game.reset returned the observation None")
	step := func(action string) error {
		i, _, err := c.Reset(t.Context(), "t", []byte(`"go"`))
		testenv.Must(t, err)
		defer i.Close()
		_, err = i.Step(t.Context(), action)
		return err
	}
	testenv.Must(t, step("None, 1, True"))
	for action, want := range map[string]string{
		"None, 1, False": "the observation None", "'a', 1, False, {}": "(observation, reward, done)", "'a', False, 1.0": "as done 1.0",
		"'a', float('nan'), True": "the reward nan", "'a', None, True": "the reward None", "'a', 0, 'no'": "as done 'no'",
	} {
		wantFailure(t, step(action), fault.Isolated, "Game.step returned", want, "line 4, in step")
	}
	// The instance is lost with its process. Played again, it is alone, and so to blame.
	wantFailure(t, step("os._exit(1)"), fault.Transient, "Game.step was lost")
	wantFailure(t, step("os._exit(1)"), fault.Isolated, "Game.step ended its Python process", "line 4 in step")
}

func TestCancellingACallCancelsItsCoroutine(t *testing.T) {
	t.Parallel()
	f := function(t, target(t, `import asyncio
state = []
async def f(x):
    if isinstance(x := x["task"], int):
        while len(state) < x: await asyncio.sleep(0.01)
        return len(state)
    state.append("begun")
    try: await asyncio.sleep(999)
    finally: state.append("cancelled")
`, "f"), patient)
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { _, err := f.Reward(ctx, argument("t", `"wait"`)); failed <- err }()
	wantReward(t, f, "t", "1", "1.0")
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantReward(t, f, "t", "2", "2.0")
}

// A group is cancelled with its first failure, which every other member's call then returns.
func TestAnotherCallsFailureIsPassedOnAsItIs(t *testing.T) {
	t.Parallel()
	f := function(t, target(t, "import asyncio\nasync def f(x): await asyncio.sleep(999)", "f"), patient)
	for _, kind := range []string{"raised", "lost"} {
		first := &python.Failure{Function: "game.py:Game.step", Kind: kind, Text: "failed"}
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(first)
		_, err := f.Reward(ctx, argument("t", "1"))
		if !errors.Is(err, first) || first.Function != "game.py:Game.step" {
			t.Errorf("after a failure of the kind %q, got %v", kind, err)
		}
	}
}

func TestCloseEndsWhatTheHookStarted(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	testenv.Must(t, syscall.Mkfifo(fifo, 0o600))
	f := function(t, target(t, "import subprocess\ndef f(path):\n    return bool(subprocess.Popen(['sleep', '9999'], stdout=open(path['task'], 'w')))\n", "f"), patient)
	ended := make(chan error)
	go func() { _, err := os.ReadFile(fifo); ended <- err }() // until its last writer has gone
	wantReward(t, f, "t", strconv.Quote(fifo), "1.0")
	f.Close()
	testenv.Must(t, <-ended)
}

// The parent is this test, run again. Every process of the hook's holds the FIFO open.
func TestNothingOutlivesAKilledParent(t *testing.T) {
	t.Parallel()
	if hook := os.Getenv("HOOK_OF_THE_PARENT"); hook != "" {
		c, err := python.LoadClass(t.Context(), hook, patient, silent)
		testenv.Must(t, err)
		i, _, err := c.Reset(t.Context(), "t", []byte("{}"))
		testenv.Must(t, err)
		_, err = i.Step(t.Context(), "")
		t.Fatalf("the parent lives: %v", err)
	}
	for name, c := range map[string]struct{ step, want string }{
		"a pool":         {"self.pool = multiprocessing.get_context('fork').Pool(1); kill(); await asyncio.sleep(0.1)", "closed"},
		"a blocked loop": {"child = subprocess.Popen(['sleep', '9999'], stdout=fifo); kill(); child.wait()", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := target(t, `import asyncio, multiprocessing, os, subprocess
fifo = open(__file__ + ".fifo", "wb", 0)
def kill(): os.kill(os.getppid(), 9)
class Game:
    def reset(self, task): return ""
    async def step(self, action): `+c.step+`
    async def close(self): print("closing"); fifo.write(b"closed")
`, "Game")
			fifo := strings.TrimSuffix(hook, ":Game") + ".fifo"
			testenv.Must(t, syscall.Mkfifo(fifo, 0o600))
			parent := exec.Command(os.Args[0], "-test.run=^TestNothingOutlivesAKilledParent$")
			parent.Env = append(os.Environ(), "HOOK_OF_THE_PARENT="+hook)
			testenv.Must(t, parent.Start())
			got, err := os.ReadFile(fifo)
			if end := parent.Wait(); string(got) != c.want || err != nil || parent.ProcessState.Exited() {
				t.Errorf("got %q, %v, and the parent ended with %v", got, err, end)
			}
		})
	}
}

func TestATextHasOneHashInEveryProcess(t *testing.T) {
	t.Parallel()
	hook := target(t, "def f(x):\n    return hash(x['task']) % 10**9\n", "f")
	first, err := function(t, hook, patient).Reward(t.Context(), argument("t", `"id"`))
	testenv.Must(t, err)
	wantReward(t, function(t, hook, patient), "t", `"id"`, string(first))
}

func TestQuietMistakesOfAClassAreLoggedOnce(t *testing.T) {
	t.Parallel()
	var log testenv.Transcript
	c, err := python.LoadClass(t.Context(), target(t, `import functools, random
class Game:
    close = 9.5
    def reset(self, task):
        random.seed(1)
        self.instructions = "Guess."
        return str(random.random() == random.Random(1).random())
    @functools.cache
    def step(self, action): ...
`, "Game"), patient, slog.New(slog.NewTextHandler(&log, nil)))
	testenv.Must(t, err)
	for range 2 {
		i, seeded, err := c.Reset(t.Context(), "t", []byte("{}"))
		testenv.Must(t, err)
		testenv.Must(t, i.Close())
		if seeded != "True" {
			t.Error("random.seed had no effect")
		}
	}
	c.Close()
	if got := log.String(); strings.Count(got, "random.seed") != 1 || strings.Count(got, "self.instructions") != 1 {
		t.Errorf("the log has %s", got)
	}
}
