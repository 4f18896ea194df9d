// Package python runs a user's reward function or environment class in Python
// processes, which it starts and ends. It knows the shape of what they return,
// and nothing of tasks, trajectories or runs.
//
// Its invariant: every call ends, with a checked value or an error, and waits for
// no other call. All processes run the code as it was when the hook was loaded.
package python

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Settings is the section hooks. The interpreter is no setting, so that no file can choose a program to run.
type Settings struct {
	Timeout   time.Duration `yaml:"timeout" default:"5m" help:"for one call, and for loading the file"`
	Processes int           `yaml:"processes" default:"1" min:"1" max:"1024" help:"for each hook; raise it for one that computes rather than waits"`
}

// Function is a reward function. It is safe for concurrent use, and must be closed.
type Function struct{ *hook }

// LoadFunction runs the file of target, which is FILE.py:NAME. What it prints goes to log.
func LoadFunction(ctx context.Context, target string, s Settings, log *slog.Logger) (*Function, error) {
	h, _, err := load(ctx, target, false, s, log)
	if err != nil {
		return nil, err
	}
	return &Function{h}, nil
}

// Argument is the JSON of a trajectory. Its task stands apart, as a whole group shares that.
type Argument struct {
	TaskID string
	Task   []byte
	// Rest is an object with the other keys.
	Rest []byte
}

// JSON returns the whole object.
func (a Argument) JSON() []byte {
	return slices.Concat([]byte(`{"task":`), a.Task, []byte(","), bytes.TrimPrefix(a.Rest, []byte("{")))
}

// Reward calls the function. The result is a finite number, or an object of them.
func (f *Function) Reward(ctx context.Context, a Argument) (result json.RawMessage, err error) {
	for again := true; again; again = isLost(err) && ctx.Err() == nil {
		var p *process
		p, err = f.acquire(ctx, a.TaskID)
		if err != nil {
			return nil, err
		}
		err = f.call(ctx, p, a.TaskID, request{operation: "reward", task: a.Task, body: a.Rest}, &result)
		f.release(p)
	}
	return result, err
}

// About is what an environment class says of itself, in attributes that it may lack.
type About struct {
	Instructions string `json:"instructions"`
	MaxMoves     int    `json:"max_moves"`
}

// Class is an environment class. It is safe for concurrent use, and must be closed.
type Class struct {
	*hook
	about     About
	closes    bool
	instances atomic.Int64
}

// LoadClass is [LoadFunction] for a class.
func LoadClass(ctx context.Context, target string, s Settings, log *slog.Logger) (*Class, error) {
	h, about, err := load(ctx, target, true, s, log)
	if err != nil {
		return nil, err
	}
	return &Class{hook: h, about: about.About, closes: about.Closes}, nil
}

// About returns what the class says of itself.
func (c *Class) About() About { return c.about }

// Instance is one of a [Class]. It is not safe for concurrent use, and must be closed.
type Instance interface {
	// Step calls the instance's step. After an error the instance can only be closed.
	Step(ctx context.Context, action string) (Outcome, error)
	// Close calls the instance's close, if it has one. It does not wait for that
	// after a failure, when an earlier call may still be running.
	Close() error
}

type instance struct {
	class   *Class
	process *process
	taskID  string
	id      int64
	failed  bool
}

// Reset makes an instance, and returns what its reset gives for the JSON of a task.
func (c *Class) Reset(ctx context.Context, taskID string, task []byte) (_ Instance, observation string, err error) {
	for again := true; again; again = isLost(err) && ctx.Err() == nil {
		i := &instance{class: c, taskID: taskID, id: c.instances.Add(1)}
		i.process, err = c.acquire(ctx, taskID)
		if err != nil {
			break
		}
		err = i.call(ctx, "reset", task, &observation)
		if err == nil {
			return i, observation, nil
		}
		_ = i.Close() // which cannot fail after a failure
	}
	return nil, "", err
}

// Outcome is what a step returned. The reward is finite.
type Outcome struct {
	Observation string  `json:"observation"`
	Reward      float64 `json:"reward"`
	Done        bool    `json:"done"`
}

func (i *instance) Step(ctx context.Context, action string) (o Outcome, err error) {
	body, _ := json.Marshal(action) // a string always encodes
	err = i.call(ctx, "step", body, &o)
	return o, err
}

func (i *instance) Close() error {
	if i.process == nil {
		return nil
	}
	defer func() { i.class.release(i.process); i.process = nil }()
	if i.class.closes && !i.failed {
		return i.call(context.Background(), "close", []byte("null"), new(any))
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	i.process.send(now, request{operation: "close", key: i.id, body: []byte("null")})
	return nil
}

func (i *instance) call(ctx context.Context, operation string, body []byte, result any) error {
	err := i.class.call(ctx, i.process, i.taskID, request{operation: operation, key: i.id, body: body}, result)
	i.failed = i.failed || err != nil
	return err
}

// loading is the first request to a process, and loaded its reply.
type (
	loading struct {
		Path    string          `json:"path"`
		Name    string          `json:"name"`
		IsClass bool            `json:"is_class"`
		Timeout float64         `json:"timeout"`
		Texts   json.RawMessage `json:"texts"`
	}
	loaded struct {
		About
		Closes bool            `json:"closes"`
		Digest string          `json:"digest"`
		Texts  json.RawMessage `json:"texts"`
	}
)

func load(ctx context.Context, target string, isClass bool, s Settings, log *slog.Logger) (h *hook, about loaded, err error) {
	file, name, ok := settings.SplitCode(target)
	if !ok {
		return nil, about, fault.Inputf("%q must be like FILE.py:NAME", target)
	}
	h = &hook{
		target: target, name: name, settings: s, log: log,
		shared: make([]*process, s.Processes), alone: map[string]*process{}, suspects: map[string]time.Time{}, busy: map[*process]bool{},
	}
	h.python, err = interpreter()
	if err != nil {
		return nil, about, err
	}
	first := loading{Name: name, IsClass: isClass, Timeout: s.Timeout.Seconds()}
	first.Path, err = filepath.Abs(file)
	if err == nil {
		_, err = os.Stat(file)
	}
	if err != nil {
		return nil, about, fault.Inputf("%s: %w", target, err)
	}
	h.load, _ = json.Marshal(first)
	p, err := h.start()
	if err != nil {
		return nil, about, fault.Input(err)
	}
	h.shared[0] = p
	value, err := p.await(ctx, p.loaded)
	if errors.Is(err, errDied) {
		err = new(p.death)
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		named := *f
		named.Function = target
		err = fault.Inputf("with %s, %s", h.python, named.Error())
	}
	if err := cmp.Or(err, json.Unmarshal(value, &about)); err != nil {
		h.Close()
		return nil, about, err
	}
	first.Texts, h.digest = about.Texts, about.Digest
	h.load, _ = json.Marshal(first)
	return h, about, nil
}

// interpreter prefers the trainer's Python to the system's, as it is likelier to have a hook's packages.
func interpreter() (string, error) {
	name := settings.ExpandHome(cmp.Or(os.Getenv("MEMROLL_HOOK_PYTHON"), os.Getenv("MEMROLL_PYTHON"), "python3"))
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fault.Inputf("a hook needs Python: %w; set MEMROLL_HOOK_PYTHON to one", err)
	}
	return path, nil
}
