//go:build slow && linux

package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestInstalledProgramsTrainWithTheCloneDeleted(t *testing.T) {
	home := t.TempDir()
	sh := func(script string, env ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = home, append(append(os.Environ(), "REPO="+testenv.Root(t), "PYTHON="+testenv.Python(t), "PYTHONPATH="), env...)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	// Each environment borrows the tests' libraries, which saves installing PyTorch three times.
	sh(`home=$PWD && mkdir clone && cd clone
		git -C "$REPO" ls-files -z --cached --others --exclude-standard | tar -C "$REPO" --null --ignore-failed-read -cT - | tar -x
		git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm all
		cp -r quickstart ..
		GOBIN=$home/bin CGO_ENABLED=0 go install ./cmd/...
		site='import sysconfig; print(sysconfig.get_path("purelib"))'
		install() {
			"$PYTHON" -m venv --without-pip $home/$1
			"$PYTHON" -c "$site" >"$($home/$1/bin/python -c "$site")/borrowed.pth"
			$home/$1/bin/python -m pip install -q --no-deps --ignore-installed "$2"
		}
		install from-folder ./trainer
		"$PYTHON" -m pip wheel -q --no-deps --wheel-dir dist ./trainer
		install from-wheel dist/*.whl
		install from-git "git+file://$PWD#subdirectory=trainer"
		cd .. && rm -rf clone`)

	for _, name := range []string{"rollout", "grpo"} {
		f, err := elf.Open(filepath.Join(home, "bin", name))
		if err != nil {
			t.Fatal(err)
		}
		if libraries, _ := f.ImportedLibraries(); len(libraries) > 0 {
			t.Errorf("%s needs %q", name, libraries)
		}
		f.Close()
	}
	for _, program := range []string{"bin/rollout", "bin/grpo", "from-folder/bin/memroll-trainer", "from-wheel/bin/memroll-trainer", "from-git/bin/memroll-trainer"} {
		if out := sh(program + " --version"); !strings.HasSuffix(out, " "+release.Name+"\n") {
			t.Errorf("%s is %q", program, out)
		}
	}
	sh(`for other in folder git; do diff -r -x __pycache__ from-{wheel,$other}/lib/*/site-packages/memroll_trainer; done
		from-wheel/bin/python -c 'import memroll_trainer as m; assert "from-wheel" in m.__file__, m.__file__'
		bin/rollout config --config atommem | grep "placement: colocated" >/dev/null
		bin/rollout templates own && test -s own/read.tmpl`)

	model := warmModel(t, home, []string{"--config", "../quickstart/config.yaml", "--set", "env.templates=../quickstart/templates", "--tasks", filepath.Join(home, "tasks.jsonl")})
	sh(`grpo train --config quickstart/config.yaml --set env.templates=quickstart/templates --tasks tasks.jsonl --model "$MODEL" --batches 2 --out run
		grpo verify run`,
		"MODEL="+model, "MEMROLL_PYTHON=", "PATH="+home+"/bin:"+home+"/from-wheel/bin:/usr/bin:/bin")
	if steps := updates(t, filepath.Join(home, "run")); len(steps) != 2 || steps[0].Skipped != "" {
		t.Errorf("updates: %+v", steps)
	}
}
