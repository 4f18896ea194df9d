package config_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// The trainer also runs without a config.yaml, so it declares its section again.
func TestTheTrainerHasTheSameKeysAndDefaults(t *testing.T) {
	const script = `
import dataclasses, pathlib, sys, yaml
from memroll_trainer._train import settings
path = pathlib.Path(sys.argv[1])
read, own = settings.load(path, ["model=m", "seed=0"]).trainer, settings.Settings("m")
assert read == own, f"Go has {read}, and Python has {own}"
missing = dataclasses.asdict(own).keys() - yaml.safe_load(path.read_text())["trainer"].keys() - {"seed"}
assert not missing, f"Go lacks {missing}"`
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, config.Described(), 0o666))
	if out, err := exec.Command(testenv.Python(t), "-c", script, path).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
