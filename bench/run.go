package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/internal/runfolder"
)

// The clients that a scenario can run.
const (
	rolloutRun    = ""
	grpoTrain     = "grpo train"
	baseline      = "baseline"
	tunedBaseline = "tuned baseline"
)

// digested is how many of a run's first groups its digest covers.
const digested = 8

// A scenario is one client's run against servers of its own.
type scenario struct {
	name, client     string
	servers          serverSpec
	tasks            taskFile
	groups, inFlight int
	settings         []string
	// beside runs while the client does, with its folder.
	beside func(ctx context.Context, dir string) error
	// after reads that folder when the client has ended.
	after func(dir string) error
}

type result struct {
	workload.Report
	began     time.Time
	wall, cpu time.Duration
	peakMB    float64
	digest    string
}

func (r result) msPerStep() float64 { return r.cpu.Seconds() * 1000 / float64(r.Steps) }

// run plays a scenario, unless one of that name has been played. After a
// failure, which b.err keeps, it does nothing.
func (b *bench) run(s scenario) result {
	b.ranClient = true
	if _, done := b.results[s.name]; !done && b.err == nil {
		fmt.Fprintf(os.Stderr, "%s: ", s.name)
		r, err := b.play(s)
		if err != nil {
			fmt.Fprintln(os.Stderr, "failed")
			b.err = fmt.Errorf("%s: %w", s.name, err)
		} else {
			b.results[s.name] = r
			fmt.Fprintf(os.Stderr, "%d steps in %.1f s, %.2f ms of CPU each, %.0f MB, up to %d requests at once %s\n",
				r.Steps, r.wall.Seconds(), r.msPerStep(), r.peakMB, r.PeakInFlight, r.digest)
		}
	}
	return b.results[s.name]
}

func (b *bench) play(s scenario) (r result, err error) {
	tasks, err := b.build(s.tasks)
	if err != nil {
		return r, err
	}
	spec := s.servers
	spec.Tokenizer, spec.Replies = cmp.Or(spec.Tokenizer, b.tokenizer), cmp.Or(spec.Replies, workload.Usual)
	spec.EmbedLatency = embedLatency
	spec.Tasks = b.usual
	at, stop, err := startServers(b.ctx, spec)
	if err != nil {
		return r, err
	}
	defer func() { _, _ = stop() }()

	dir := filepath.Join(b.scratch, "run")
	defer os.RemoveAll(dir)
	args := append(b.program(s),
		"--tasks", tasks, "--out", dir, "--tokenizer", spec.Tokenizer, "--seed", strconv.Itoa(workload.Seed),
		"--policy", strings.Join(at.Policy, ","), "--embedder", at.Embedder, "--concurrency", strconv.Itoa(s.inFlight))
	for _, setting := range s.settings {
		args = append(args, "--set", setting)
	}
	ctx, cancel := context.WithCancelCause(b.ctx)
	defer cancel(nil)
	var beside sync.WaitGroup
	if s.beside != nil {
		beside.Go(func() {
			if err := s.beside(ctx, dir); err != nil {
				cancel(err)
			}
		})
	}
	r.began = time.Now()
	_, state, err := execute(ctx, args...)
	r.wall = time.Since(r.began)
	cancel(nil)
	beside.Wait()
	if err == nil && s.after != nil {
		err = s.after(dir)
	}
	if err != nil {
		return r, err
	}
	r.cpu, r.peakMB = state.UserTime()+state.SystemTime(), peakMB(state)
	r.Report, err = stop()
	if err != nil || s.client != rolloutRun || s.groups < digested {
		return r, err
	}
	r.digest, err = digest(dir)
	return r, err
}

func (b *bench) program(s scenario) []string {
	groups := []string{"--groups", strconv.Itoa(s.groups)}
	python := []string{b.baselinePython, "bench/baseline/rollout.py", "--instructions", filepath.Join(b.scratch, instructionsFile)}
	switch s.client {
	case grpoTrain:
		return []string{filepath.Join(b.bin, "grpo"), "train", "--batches", strconv.Itoa(s.groups / loopGroups)}
	case baseline:
		return slices.Concat(python, groups)
	case tunedBaseline:
		return slices.Concat(python, groups, []string{"--tuned"})
	}
	return append([]string{filepath.Join(b.bin, "rollout"), "run"}, groups...)
}

// execute returns a program's standard output. The program sees no key, and no
// setting of the user's that would change the scenario.
func execute(ctx context.Context, args ...string) (string, *os.ProcessState, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "MEMROLL_") || strings.HasPrefix(v, "OPENAI_")
	})
	if err := cmd.Run(); ctx.Err() != nil {
		return "", nil, context.Cause(ctx)
	} else if err != nil {
		said := strings.TrimSpace(stderr.String())
		return "", nil, fmt.Errorf("%s: %w: %s", args[0], err, said[strings.LastIndexByte(said, '\n')+1:])
	}
	return stdout.String(), cmd.ProcessState, nil
}

// peakMB is never below this process's own peak, which Linux hands on to a
// child. That is why the tokenizer and the records stay in the servers' process.
func peakMB(state *os.ProcessState) float64 {
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return peak / 1e6
}

// digest covers every field of a run's first groups.
func digest(dir string) (string, error) {
	folder, err := runfolder.Inspect(dir)
	if err != nil {
		return "", err
	}
	batch, err := folder.OpenBatch(1)
	if err != nil {
		return "", err
	}
	defer batch.Close()
	hash := sha256.New()
	for i := range digested {
		g, err := batch.Group(i)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(hash, g.ID, g.TaskID, g.Place)
		for _, m := range g.Members {
			if err := json.NewEncoder(hash).Encode(m); err != nil {
				return "", err
			}
		}
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil)), nil
}
