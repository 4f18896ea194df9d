package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/weights"
)

// Checkpoint is weights to evaluate, and the environment that they were trained in.
type Checkpoint struct {
	Label string
	// Dir is absolute. It is empty for a run's version 0, the servers' own model.
	Dir string

	adapter bool
	version *int
	base    string // the model that it was trained from, if it says
	from    string // the folder that describes it
	env     map[string]json.RawMessage
}

// Checkpoints reads what paths name: each is a checkpoint's folder, or a run
// folder, which stands for version 0 and every checkpoint that it has kept.
func Checkpoints(paths []string) (all []*Checkpoint, err error) {
	for _, path := range paths {
		found, err := checkpointsAt(path)
		if err != nil {
			return nil, err
		}
		for _, k := range found {
			if !slices.ContainsFunc(all, func(o *Checkpoint) bool { return o.Dir == k.Dir && o.from == k.from }) {
				all = append(all, k)
			}
		}
	}
	// Labels take as many of the paths' last parts as tell them apart.
	for parts := 1; ; parts++ {
		labels := map[string]bool{}
		for _, k := range all {
			path := cmp.Or(k.Dir, filepath.Join(filepath.Dir(k.from), "0"))
			if parts < 8 {
				names := slices.DeleteFunc(strings.Split(filepath.ToSlash(path), "/"), func(name string) bool { return name == runfolder.CheckpointsDir })
				path = strings.Join(names[max(len(names)-parts, 0):], "/")
			}
			k.Label, labels[path] = path, true
		}
		if len(labels) == len(all) || parts == 8 {
			return all, nil
		}
	}
}

func checkpointsAt(path string) (found []*Checkpoint, err error) {
	dir, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if !isDir(dir) || strings.TrimSpace(path) == "" {
		return nil, fault.Inputf("--checkpoint %s is not a folder; a model on the hub is named with --model", path)
	}
	if weights.IsAdapter(dir) || exists(filepath.Join(dir, "config.json")) {
		k, err := readCheckpoint(dir)
		return []*Checkpoint{k}, err
	}
	if filepath.Base(dir) == runfolder.CheckpointsDir {
		dir = filepath.Dir(dir)
	}
	versions, err := runfolder.Checkpoints(dir)
	if err != nil {
		return nil, fault.Input(err)
	}
	if len(versions) == 0 {
		return nil, fault.Inputf("--checkpoint %s has no config.json or adapter_config.json, and no checkpoints of a run", path)
	}
	for _, v := range versions {
		k, err := readCheckpoint(filepath.Join(dir, runfolder.CheckpointName(v)))
		if err != nil {
			return nil, err
		}
		found = append(found, k)
	}
	start := *found[0]
	start.Dir, start.adapter, start.version = "", false, new(0)
	return slices.Insert(found, 0, &start), nil
}

func readCheckpoint(dir string) (*Checkpoint, error) {
	k := &Checkpoint{Dir: dir, from: dir, adapter: weights.IsAdapter(dir)}
	var about struct {
		Version *int
		Base    string `json:"base_model"`
		Env     map[string]json.RawMessage
	}
	if err := readJSON(filepath.Join(dir, "memroll.json"), &about); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	k.version, k.base, k.env = about.Version, about.Base, about.Env
	if k.adapter && k.base == "" {
		var peft struct {
			Base string `json:"base_model_name_or_path"`
		}
		if err := readJSON(filepath.Join(dir, "adapter_config.json"), &peft); err != nil {
			return nil, err
		}
		k.base = peft.Base
	}
	return k, nil
}

// trainedWith are the settings outside env that shape a policy's prompts and
// replies. Only its run folder has them.
var trainedWith = []string{"policy.thinking", "policy.chat_template", "policy.stop_token_ids", "sampling.max_tokens"}

// Settings returns c in the checkpoint's environment, but for the keys that
// the user gave by name. The notes say what the user should know of that.
func (k *Checkpoint) Settings(c config.Config, given []string) (_ config.Config, notes []string, err error) {
	if k == nil || c.Eval.Environment != "checkpoint" {
		return c, nil, nil
	}
	before := c.Values(append([]string{"env"}, trainedWith...)...)
	for name, raw := range k.env {
		if key := "env." + name; name != "templates" && !slices.Contains(given, key) {
			if err := setJSON(&c, key, raw); err != nil {
				return c, nil, fault.Inputf("%s: %w", filepath.Join(k.from, "memroll.json"), err)
			}
		}
	}
	if templates := filepath.Join(k.from, "templates"); isDir(templates) && !slices.Contains(given, "env.templates") {
		c.Env.Templates = templates
	}
	if path := filepath.Join(k.from, "..", "..", runfolder.ConfigFile); len(k.env) > 0 && exists(filepath.Join(path, "..", runfolder.ManifestFile)) {
		run, err := config.Load(path)
		if err != nil {
			return c, nil, err
		}
		for key, value := range run.Values(trainedWith...) {
			if key == "policy.stop_token_ids" {
				value = strings.ReplaceAll(value, " ", ",")
			}
			if !slices.Contains(given, key) {
				if err := c.Set(key, value); err != nil {
					return c, nil, err
				}
			}
		}
		if was, is := run.Embedder, c.Embedder; was.URL+was.Model != "" && is.URL+is.Model == "" {
			notes = append(notes, fmt.Sprintf("the run in %s had an embedding model (%s), and this evaluation has none; see --embedder", filepath.Dir(path), cmp.Or(was.Model, was.URL)))
		}
	}
	var changed []string
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if now := c.Values(key)[key]; now != before[key] && key != "env.templates" {
			changed = append(changed, key+"="+now)
		}
	}
	if len(changed) > 0 {
		notes = append(notes, "as in training: "+strings.Join(changed, ", "))
	}
	return c, notes, c.Check()
}

func setJSON(c *config.Config, key string, raw json.RawMessage) error {
	var list []string
	if strings.HasPrefix(string(raw), "[") && json.Unmarshal(raw, &list) == nil {
		return c.SetList(key, list)
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return c.Set(key, text)
}

// contentDigest names the weights in a folder by their bytes, wherever it lies.
func contentDigest(ctx context.Context, dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", fault.Input(err)
	}
	sums := make([]string, len(entries))
	files, ctx := errgroup.WithContext(ctx)
	files.SetLimit(8)
	for i, e := range entries {
		path := filepath.Join(dir, e.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || e.Name() == "memroll.json" || e.Name()[0] == '.' || filepath.Ext(path) == ".md" {
			continue
		}
		files.Go(func() error {
			f, err := os.Open(path)
			if err != nil {
				return fault.Input(err)
			}
			defer f.Close()
			h := xxh3.New()
			for ctx.Err() == nil {
				if _, err := io.CopyN(h, f, 64<<20); errors.Is(err, io.EOF) {
					sums[i] = fmt.Sprintf("%s %x", e.Name(), h.Sum128().Bytes())
					return nil
				} else if err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	err = files.Wait()
	return digest(slices.DeleteFunc(sums, func(s string) bool { return s == "" })), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
