package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/platform/child"
)

// Trainer has memroll-trainer try its device, attention and NCCL, if `grpo train`
// would start it on GPUs. A machine without the trainer or enough GPUs gets a
// warning, as the same settings serve `rollout run`, which needs neither.
func (r *Report) Trainer(ctx context.Context, c config.Config) {
	_, noDriver := exec.LookPath("nvidia-smi")
	if r.onlyHooks || !c.Train.StartTrainer || c.Trainer.Device == "cpu" || c.Trainer.Device == "auto" && noDriver != nil {
		return
	}
	const unfit = "`grpo train` cannot start here, though `rollout run` can: "
	command, err := child.Find()
	if err != nil {
		r.add("trainer", probe.Warn, unfit+err.Error())
		return
	}
	args := slices.Concat(command[1:], []string{"check", "--quick", "--json", "--device=" + c.Trainer.Device, "--precision=" + c.Trainer.Precision})
	if c.Trainer.Processes > 0 || c.Trainer.Device != "cuda" { // otherwise it takes every GPU, as the trainer would
		args = append(args, fmt.Sprint("--processes=", max(1, c.Trainer.Processes)))
	}
	cmd := exec.CommandContext(ctx, command[0], args...)
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		lines := strings.TrimSpace(log.String())
		last := strings.TrimPrefix(lines[strings.LastIndexByte(lines, '\n')+1:], "memroll-trainer: ")
		err = errors.New(cmp.Or(last, err.Error()))
	}
	if cmd.ProcessState.ExitCode() == 2 {
		r.add("trainer", probe.Warn, unfit+err.Error())
		return
	}
	var result struct {
		Note   string
		Checks []probe.Check
	}
	unreadable := json.Unmarshal(out, &result)
	if result.Note != "" {
		r.add("trainer", probe.Warn, result.Note)
	}
	for _, check := range result.Checks {
		if check.Status == probe.Fail {
			r.failed("trainer "+check.Name, fmt.Errorf("the trainer: %s", check.Detail))
			return
		}
		r.add("trainer "+check.Name, check.Status, check.Detail)
	}
	err = cmp.Or(err, unreadable)
	if err != nil {
		r.failed("trainer", fmt.Errorf("`memroll-trainer check` gave no result: %w", err))
	}
}
