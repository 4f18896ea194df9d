package launch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/fault"
)

// A Program is the server that this machine will run.
type Program struct {
	// Kind is [VLLM], [SGLang] or [Local].
	Kind string
	// GPUs are those to plan for. The local server has none, and finds its own device.
	GPUs []placement.GPU

	command []string
}

// Find chooses the server. Where there are GPUs and nothing to run on them, it
// takes the local server with a warning, or with needsGPUs refuses.
func Find(ctx context.Context, s Settings, needsGPUs bool, log *slog.Logger) (Program, error) {
	if s.Server == Local {
		return local()
	}
	gpus, err := GPUs(ctx)
	switch {
	case ctx.Err() != nil:
		return Program{}, context.Cause(ctx)
	case err != nil && (s.Server != Auto || needsGPUs || fault.IsInput(err)):
		return Program{}, err
	case err != nil:
		log.Warn(fmt.Sprintf("the local server is used, since %v", err))
		return local()
	case len(gpus) == 0 && s.Server != Auto:
		return Program{}, fault.Inputf("launch.server is %s, but no GPU is visible to nvidia-smi and %s; use launch.server=local, or name a running server with --policy", s.Server, visibleVariable)
	case len(gpus) == 0:
		return local()
	}
	kinds := []string{VLLM, SGLang}
	if s.Server != Auto {
		kinds = []string{s.Server}
	}
	folders, err := programFolders(s.Python)
	if err != nil {
		return Program{}, err
	}
	for _, kind := range kinds {
		for _, folder := range folders {
			if path, err := exec.LookPath(filepath.Join(folder, kind)); err == nil {
				return Program{Kind: kind, GPUs: gpus, command: []string{path, "serve"}}, nil
			}
		}
	}
	missing := fmt.Sprintf("this machine has GPUs, but no program %s is in %s; run `pip install %s`, best in an environment of its own, and name that with --set launch.python=DIR",
		strings.Join(kinds, " or "), cmp.Or(s.Python, "PATH or the trainer's environment"), kinds[0])
	if s.Server != Auto || s.Python != "" || needsGPUs {
		return Program{}, fault.Inputf("%s. With launch.server=local, the far slower local server is used", missing)
	}
	log.Warn(missing + ". Until then the far slower local server is used")
	return local()
}

func local() (Program, error) {
	command, err := child.Find()
	return Program{Kind: Local, command: append(command, "serve", "--exit-with-stdin")}, err
}

// programFolders returns the absolute folders in which a server's program may be.
func programFolders(python string) ([]string, error) {
	if python == "" {
		folders := filepath.SplitList(os.Getenv("PATH"))
		if trainer, err := child.Find(); err == nil && filepath.Dir(trainer[0]) != "." {
			beside, _ := filepath.Abs(filepath.Dir(trainer[0]))
			folders = append(folders, beside)
		}
		return slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) }), nil
	}
	info, err := os.Stat(python)
	if err != nil {
		return nil, fault.Inputf("launch.python: %w; name the folder of the environment that has the server, or its python", err)
	}
	// Links are not followed, since an environment's python is one to the system's.
	path, err := filepath.Abs(python)
	if !info.IsDir() {
		return []string{filepath.Dir(path)}, err
	}
	return []string{filepath.Join(path, "bin"), path}, err
}

// unwanted are the user's variables that would make a server refuse our requests,
// or make all the replicas try the same ports.
var unwanted = []string{"VLLM_API_KEY", "VLLM_PORT", "SGLANG_PORT"}

// Command returns the process that serves with these arguments and further variables.
func (p Program) Command(args, variables []string) *exec.Cmd {
	cmd := exec.Command(p.command[0], slices.Concat(p.command[1:], args)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(unwanted, name)
	})
	cmd.Env = append(cmd.Env, "PYTHONUNBUFFERED=1")
	if p.Kind == Local {
		return cmd
	}
	// A server compiles kernels with its environment's tools, and SGLang calls itself over HTTP.
	path := filepath.Dir(p.command[0]) + string(filepath.ListSeparator) + os.Getenv("PATH")
	noProxy := cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))
	if noProxy != "*" {
		noProxy = strings.TrimPrefix(noProxy+","+host, ",")
	}
	cmd.Env = slices.Concat(cmd.Env, []string{"PATH=" + path, "no_proxy=" + noProxy, DeviceOrder}, variables)
	return cmd
}
