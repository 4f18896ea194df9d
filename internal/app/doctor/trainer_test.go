//go:build unix

package doctor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/doctor"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/probe"
)

func TestTheTrainerIsTriedIfItWouldStartOnGPUs(t *testing.T) {
	const (
		sound     = `echo "{\"checks\": [{\"name\": \"link\", \"status\": \"ok\", \"detail\": \"$*\"}]}"`
		oldDriver = `echo '{"checks": [{"name": "device", "status": "fail", "detail": "needs driver 580"}]}'; exit 1`
	)
	for name, c := range map[string]struct {
		device, script    string
		driver, elsewhere bool
		want              string
	}{
		"sound":                 {device: "cuda", script: sound, want: "ok trainer link check --quick --json --device=cuda --precision=auto --processes=8"},
		"auto with a driver":    {device: "auto", script: oldDriver, driver: true, want: "fail trainer device the trainer: needs driver 580"},
		"auto without one":      {device: "auto", script: oldDriver},
		"on the CPU":            {device: "cpu", script: oldDriver, driver: true},
		"started elsewhere":     {device: "cuda", script: oldDriver, elsewhere: true},
		"no GPU":                {device: "cuda", script: `echo noise >&2; echo 'memroll-trainer: no GPU' >&2; exit 2`, want: "`rollout run` can: no GPU"},
		"not installed":         {device: "cuda", want: "`rollout run` can: memroll-trainer is not on PATH"},
		"a crash":               {device: "cuda", script: `exit 139`, want: "fail trainer `memroll-trainer check` gave no result: exit status 139"},
		"auto falls to the CPU": {device: "auto", script: `echo '{"note": "No GPU"}'`, driver: true, want: "warn trainer No GPU"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("PATH", dir)
			t.Setenv("MEMROLL_PYTHON", "")
			for program, wanted := range map[string]bool{"memroll-trainer": c.script != "", "nvidia-smi": c.driver} {
				if wanted && os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+c.script), 0o755) != nil {
					t.Fatalf("cannot write %s", program)
				}
			}
			settings := config.Default()
			settings.Trainer.Device, settings.Trainer.Processes, settings.Train.StartTrainer = c.device, 8, !c.elsewhere
			var report doctor.Report
			report.Trainer(t.Context(), settings)

			var out strings.Builder
			_ = probe.Print(&out, report.Checks)
			got := strings.Join(strings.Fields(out.String()), " ")
			if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || (report.Err != nil) != strings.HasPrefix(c.want, "fail") {
				t.Errorf("got %q and the error %v; want %q", got, report.Err, c.want)
			}
		})
	}
}
