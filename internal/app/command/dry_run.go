package command

import (
	"context"
	"math"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/dryrun"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

// mostGPUs bounds one machine, which is all that a plan covers.
const mostGPUs = 64

// DryRunFlags returns --dry-run, and the flags that describe a machine elsewhere. Such a command's --out is [OutUnlessDryRun].
func DryRunFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "dry-run", Usage: "print what would run on each GPU, with its memory, and do nothing"},
		&cli.IntFlag{Name: "gpus", Usage: "with --dry-run, plan for another machine, which has `N` GPUs", HideDefault: true, Config: cli.IntegerConfig{Base: 10}},
		&cli.StringFlag{Name: "gpu-memory", Usage: "the size of each, in `GB` of 10^9 bytes, or as 80GiB or 81920MiB"},
	}
}

// OutUnlessDryRun is [OutFlag] for a command that calls [DryRun].
func OutUnlessDryRun() cli.Flag {
	flag := OutFlag()
	flag.Required = false
	return flag
}

// DryRun reports whether the command is one, and returns the GPUs of the machine
// elsewhere if it names one. needsOut says that otherwise --out is required.
func DryRun(cmd *cli.Command, needsOut bool) (dry bool, elsewhere []placement.GPU, err error) {
	dry, described := cmd.Bool("dry-run"), cmd.IsSet("gpus") || cmd.IsSet("gpu-memory")
	switch n := cmd.Int("gpus"); {
	case !dry && described:
		return false, nil, fault.Inputf("--gpus and --gpu-memory are for --dry-run; a real run takes the GPUs that CUDA_VISIBLE_DEVICES names")
	case !dry && needsOut && !cmd.IsSet("out"):
		return false, nil, fault.Inputf("name the run's folder with --out DIR; see %s --help", cmd.FullName())
	case !described:
		return dry, nil, nil
	case !cmd.IsSet("gpus") || !cmd.IsSet("gpu-memory"):
		return false, nil, fault.Inputf("--gpus and --gpu-memory go together, as in --gpus 8 --gpu-memory 80")
	case n < 1 || n > mostGPUs:
		return false, nil, fault.Inputf("--gpus is %d; give the GPUs of one machine, from 1 to %d", n, mostGPUs)
	}
	memory, err := gpuMemory(cmd.String("gpu-memory"))
	return true, placement.Alike(cmd.Int("gpus"), memory), err
}

func gpuMemory(text string) (placement.Bytes, error) {
	typed := strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRight(typed, "gmib ")
	unit := map[string]placement.Bytes{"": placement.GB, "g": placement.GB, "gb": placement.GB, "gib": 1024 * placement.MiB, "mib": placement.MiB}
	n, err := strconv.ParseFloat(number, 64)
	n *= float64(unit[strings.TrimSpace(typed[len(number):])])
	if err != nil || math.IsNaN(n) || n < float64(placement.GB) || n > float64(2000*placement.GB) {
		return 0, fault.Inputf("--gpu-memory is %q; give one GPU's memory, from 1 to 2000 GB, as 80, 80GiB or 81920MiB", text)
	}
	return placement.Bytes(n), nil
}

// OrDryRun returns an action for [WithSettings] that, with --dry-run, plans the servers of --model in place of run.
func OrDryRun(needsOut bool, run SettingsAction) SettingsAction {
	return func(ctx context.Context, cmd *cli.Command, c config.Config) (Result, error) {
		dry, elsewhere, err := DryRun(cmd, needsOut)
		switch {
		case err != nil:
			return nil, err
		case dry:
			return dryrun.Plan(ctx, &c, wire.PolicyJob(&c), elsewhere)
		}
		return run(ctx, cmd, c)
	}
}

// A SettingsAction is what [WithSettings] runs.
type SettingsAction = func(context.Context, *cli.Command, config.Config) (Result, error)
