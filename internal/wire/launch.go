package wire

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/launch"
	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/progress"
)

// LocalEmbedder returns the embedding model that has no server yet, if any.
func LocalEmbedder(c *config.Config) string {
	if c.Embedder.URL != "" {
		return ""
	}
	return c.Embedder.Model
}

// PolicyJob is the job of a command that only samples: --model, unless its servers are named.
func PolicyJob(c *config.Config) Job {
	if !c.LaunchesPolicy() {
		return Job{}
	}
	return Job{Model: c.Policy.Model}
}

// FindServer returns the server that this machine would train with.
func FindServer(ctx context.Context, c *config.Config, log *slog.Logger) (launch.Program, error) {
	return launch.Find(ctx, ServerSettings(c), c.Trainer.Device == "cuda", log)
}

// ServerSettings returns the section launch, with the server that other settings imply.
func ServerSettings(c *config.Config) launch.Settings {
	s := c.Launch
	if s.Server == launch.Auto && len(c.Train.ServerArgs) > 0 { // no other server takes them
		s.Server = launch.Local
	}
	return s
}

// LaunchOptions are those of [Launch].
type LaunchOptions struct {
	Job
	// Dir is the command's folder, whose logs/ gets the servers' logs. It may be empty.
	Dir string
	// Approve, if set, may refuse a plan before any server starts.
	Approve func(*Servers) error
}

// Servers are those that a command has started, which may be none. They must be closed.
type Servers struct {
	// Plan is zero unless they run on GPUs.
	Plan placement.Plan

	group *launch.Group // nil with no server
	life  context.Context
	end   context.CancelCauseFunc
}

// Launch starts servers for the job's model, if it has one, and for an embedder
// that has no address, and points c at them. The context that it returns ends
// if one of them cannot be kept running.
func Launch(ctx context.Context, c *config.Config, o LaunchOptions, log *slog.Logger) (context.Context, *Servers, error) {
	s := &Servers{}
	s.life, s.end = context.WithCancelCause(ctx)
	if o.Model+LocalEmbedder(c) == "" {
		return s.life, s, nil
	}
	if o.Model != "" && c.Policy.Model != "" && c.Policy.Model != o.Model {
		log.Warn(fmt.Sprintf("the servers load trainer.model, which is %s; to load %s, add --set trainer.model=", o.Model, c.Policy.Model))
	}
	if err := s.start(c, o, log); err != nil {
		s.end(nil)
		return ctx, nil, err
	}
	return s.life, s, nil
}

func (s *Servers) start(c *config.Config, o LaunchOptions, log *slog.Logger) error {
	program, err := launch.Find(s.life, ServerSettings(c), o.Train && c.Trainer.Device == "cuda", log)
	if err != nil {
		return err
	}
	embedder, key := LocalEmbedder(c), ""
	if program.Kind == launch.SGLang && o.Model != "" { // it changes its weights only for a client with a key
		key = cmp.Or(strings.TrimSpace(os.Getenv("MEMROLL_POLICY_KEY")), rand.Text())
	}
	var servers []launch.Server // any embedder is the first
	var replicas int            // and the policy's are the last
	var starting string
	if program.Kind == launch.Local {
		servers, replicas = []launch.Server{localServer(c, program, o.Job)}, min(len(o.Model), 1)
		starting = "the local server with " + cmp.Or(o.Model, embedder)
	} else {
		s.Plan, err = PlanGPUs(s.life, c, o.Job, placement.Kind(program.Kind), program.GPUs)
		if err != nil {
			return err
		}
		log.Info(s.Plan.Summary())
		for _, note := range s.Plan.Notes {
			log.Warn(note)
		}
		servers, replicas = plannedServers(c, program, s.Plan, key), len(s.Plan.Replicas)
		starting = progress.Count(len(servers), program.Kind+" server", program.Kind+" servers")
	}
	if o.Approve != nil {
		if err := o.Approve(s); err != nil {
			return err
		}
	}
	options := launch.Options{Settings: c.Launch, Log: log, Fail: s.end}
	if o.Dir != "" {
		options.Logs = filepath.Join(o.Dir, "logs")
	}
	log.Info("starting " + starting)
	s.group, err = launch.Start(s.life, servers, options)
	if err != nil {
		return err
	}
	c.Launched = config.Launched{Policy: replicas > 0, Embedder: embedder != "", PolicyKey: key, Restart: s.group.Restarts()}
	for i := len(servers) - replicas; i < len(servers); i++ {
		c.Policy.URLs = append(slices.Clip(c.Policy.URLs), s.group.URL(i))
	}
	if embedder != "" {
		c.Embedder.URL = s.group.URL(0)
	}
	return nil
}

// localServer serves the policy and the embedder from one process.
func localServer(c *config.Config, program launch.Program, job Job) launch.Server {
	args := []string{"--logprobs-mode=processed_logprobs"}
	add := func(flag, value string) {
		if value != "" {
			args = append(args, flag+"="+value)
		}
	}
	add("--model", job.Model)
	add("--served-model-name", job.Name)
	add("--embedding-model", LocalEmbedder(c))
	args = slices.Concat(args, c.Train.ServerArgs, c.Launch.Args)
	return launch.Server{Name: "local", Command: func(port int) *exec.Cmd {
		return program.Command(append(slices.Clip(args), fmt.Sprint("--port=", port)), nil)
	}}
}

func plannedServers(c *config.Config, program launch.Program, plan placement.Plan, key string) (servers []launch.Server) {
	command := func(s placement.Server, args []string, variables ...string) func(int) *exec.Cmd {
		return func(port int) *exec.Cmd {
			return program.Command(append(s.Flags(port), args...), append(s.Env(), variables...))
		}
	}
	if plan.Embedder != nil {
		servers = append(servers, launch.Server{Name: "embedder", Alone: true, Command: command(*plan.Embedder, nil)})
	}
	var keys []string
	if key != "" {
		keys = []string{"SGLANG_ADMIN_API_KEY=" + key}
	}
	for i, replica := range plan.Replicas {
		servers = append(servers, launch.Server{Name: fmt.Sprint("policy-", i), Command: command(replica, c.Launch.Args, keys...)})
	}
	return servers
}

// Trainer returns the arguments and the variables that give the trainer its part of the plan.
func (s *Servers) Trainer() (args, variables []string) {
	if s.Plan.Trainer == nil {
		return nil, nil
	}
	args, variables = s.Plan.Trainer.Command()
	return args, append(variables, launch.DeviceOrder)
}

// Hold is [launch.Group.Hold].
func (s *Servers) Hold(ctx context.Context) error {
	if s.group == nil {
		return nil
	}
	return s.group.Hold(ctx)
}

// Release is [launch.Group.Release].
func (s *Servers) Release() {
	if s.group != nil {
		s.group.Release()
	}
}

// Close stops the servers. If their context has ended, its cause replaces any
// *err, which only followed from it. Nil servers have nothing to close.
func (s *Servers) Close(err *error) {
	if s == nil {
		return
	}
	if *err != nil && s.life.Err() != nil {
		*err = context.Cause(s.life)
	}
	if s.group != nil {
		s.group.Stop()
	}
	s.end(nil)
}
