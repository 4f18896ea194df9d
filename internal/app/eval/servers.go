package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/embed"
	judging "github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// restoreTimeout bounds the reloading of the servers' own model, which also follows an interrupt.
const restoreTimeout = 10 * time.Minute

// servers are those of an evaluation, whose replicas are given one checkpoint after another.
type servers struct {
	wire.Policy
	judge    judging.Model
	Config   config.Config
	Log      *slog.Logger
	registry *wire.Systems
	classes  map[string]*wire.Hooks // by env.module
	launched *wire.Servers
	loader   *weights.Loader // nil if no row has a checkpoint
	loads    int64           // the number of versions published
	reloads  bool            // some checkpoint has full weights
	own      string          // names the servers' own weights
}

// connectionKey is alike for rows that can share servers.
func connectionKey(r *row) string {
	c := r.Config
	c.Policy.Thinking, c.Policy.ChatTemplate = "", ""
	if len(c.Policy.URLs) > 0 {
		return digest([]any{c.Policy, c.Judge, c.Web, wire.LocalEmbedder(&c)})
	}
	return digest([]any{c.Policy, c.Judge, c.Web, c.Train.ServerArgs, c.Launch, wire.LocalEmbedder(&c), localModel(r)})
}

// localModel returns what servers are started with for a row.
func localModel(r *row) string {
	named, k := cmp.Or(r.Config.Trainer.Model, r.Config.Policy.Model), r.Checkpoint
	switch {
	case named != "" || k == nil:
		return named
	case k.Dir != "" && !k.adapter && (k.base == "" || filepath.IsAbs(k.base) && !isDir(k.base)):
		return k.Dir // full weights need no base, which may have stayed on another machine
	}
	return k.base
}

// serversJob returns what the servers that are started for rows must be able to do.
func serversJob(rows []*row) (j wire.Job, err error) {
	if len(rows[0].Config.Policy.URLs) > 0 {
		return j, nil
	}
	j.Model = localModel(rows[0])
	if j.Model == "" {
		return j, fault.Inputf("name a model to start servers for with --model DIR|HUB-ID, or running servers with --policy URL")
	}
	for _, r := range rows {
		k := r.Checkpoint
		j.Reload = j.Reload || k.isFull()
		if k != nil && k.adapter {
			var adapter struct{ R int }
			text, _ := os.ReadFile(filepath.Join(k.Dir, "adapter_config.json")) // the server says what is wrong with it
			_ = json.Unmarshal(text, &adapter)
			j.AdapterRank = max(j.AdapterRank, adapter.R, 1)
		}
	}
	return j, nil
}

// launch starts the servers that rows lack, and returns the context for the calls to them.
func (s *servers) launch(ctx context.Context, rows []*row, dir string) (context.Context, error) {
	s.Config = rows[0].Config
	j, err := serversJob(rows)
	if err != nil {
		return ctx, err
	}
	if err := s.openClasses(ctx, rows); err != nil {
		return ctx, err
	}
	ctx, s.launched, err = wire.Launch(ctx, &s.Config, wire.LaunchOptions{Job: j, Dir: dir}, s.Log)
	if j.Model != "" {
		s.Config.Policy.Model = ""
	}
	return ctx, err
}

// connect readies the servers of rows that share them.
func (s *servers) connect(ctx context.Context, rows []*row, dir string) (err error) {
	c, log := s.Config, s.Log
	// Each row has its own prompts and sampling; these would only draw warnings meant for training.
	c.Env.Templates, c.Sampling.Temperature = "", 1
	c.Reward.Metric = reward.MetricEM
	if c.Judge.URL != "" {
		c.Reward.Metric = reward.MetricJudge
	}
	loads := slices.ContainsFunc(rows, func(r *row) bool { return r.Checkpoint != nil })
	if loads && !c.Launched.Policy {
		if err := wire.RecoverPolicy(ctx, &c, true); err != nil {
			return err
		}
	}
	s.Config = c
	s.registry, err = wire.OpenSystems(ctx, c, log, wire.Want{AnyWeights: loads, Judge: &s.judge})
	if err != nil {
		return err
	}
	s.Policy, s.registry.Classes = s.registry.Policy, s.classes
	embed.Announce(log, s.registry.Embedder.Name)
	if loads {
		within, err := ServerPath(&c, dir)
		if err != nil {
			return err
		}
		if err := s.checkCheckpoints(ctx, rows); err != nil {
			return err
		}
		s.loader = weights.New(s.Servers, s.Model, within)
		s.reloads = slices.ContainsFunc(rows, func(r *row) bool { return r.Checkpoint.isFull() })
	}
	s.own, err = s.ownWeights(ctx)
	return err
}

// checkCheckpoints finds out, before any work, whether the servers can take the rows' checkpoints.
func (s *servers) checkCheckpoints(ctx context.Context, rows []*row) error {
	if s.Model.Parent != "" {
		return fault.Inputf("%s is an adapter; with --checkpoint, name its base model %s", s.Model.ID, s.Model.Parent)
	}
	seen := map[any]bool{}
	first := func(what any) bool {
		defer func() { seen[what] = true }()
		return !seen[what]
	}
	for _, r := range rows {
		k := r.Checkpoint
		if k != nil && !k.isFull() && k.base != "" {
			if err := s.matchBase(k, first(k.base)); err != nil {
				return err
			}
		}
		if k.isFull() {
			if err := Apart(&r.Config); err != nil {
				return err
			}
		}
		if k == nil || !first(k) {
			continue
		}
		if exists(filepath.Join(k.from, "tokenizer.json")) && first(filepath.Dir(k.from)+k.base) {
			files, err := tokenizer.Fetch(ctx, k.from)
			if err != nil {
				return err
			}
			own, err := tokenizer.New(files)
			if err != nil {
				return err
			}
			if own.Hash() != s.Tokenizer.Hash() {
				return fault.Inputf("%s has another tokenizer than the served model %s; serve the model that it was trained from", k.from, s.Model.ID)
			}
		}
		if k.Dir == "" || !first(k.adapter) {
			continue
		}
		for _, server := range s.Servers {
			warning, err := weights.Check(ctx, server, weights.Needs{Adapters: k.adapter})
			if err != nil {
				return err
			} else if warning != "" {
				s.Log.Warn(warning)
			}
		}
	}
	return nil
}

func (k *Checkpoint) isFull() bool { return k != nil && k.Dir != "" && !k.adapter }

// matchBase is for an adapter or a version 0, which stand on the servers' own
// model. If that is another, version 0 is loaded from its own folder.
func (s *servers) matchBase(k *Checkpoint, warn bool) error {
	root := cmp.Or(s.Model.Root, s.Model.ID)
	if samePlace(k.base, root) {
		return nil
	}
	differ, known := weights.Differ(root, k.base)
	switch {
	case differ && !k.adapter && isDir(k.base):
		k.Dir = k.base
	case differ:
		return fault.Inputf("checkpoint %s builds on %s, but the servers loaded other weights, from %s; serve the model that it was trained from", k.Label, k.base, root)
	case !known && warn:
		s.Log.Warn(fmt.Sprintf("the servers loaded %s and checkpoint %s builds on %s, which cannot be compared from here; these must be the same weights", root, k.Label, k.base))
	}
	return nil
}

// Apart refuses a judge or an answerer that a checkpoint of full weights would replace.
func Apart(c *config.Config) error {
	return cmp.Or(wire.Apart(c, "judge", c.Judge.URL), wire.Apart(c, "answerer", c.Systems.Answerer.URL))
}

func samePlace(a, b string) bool {
	if isDir(a) && isDir(b) {
		a, _ = filepath.Abs(a)
		b, _ = filepath.Abs(b)
	}
	return a == b
}

// modelName names a served model by its content if its folder can be seen from
// here, and else by the name that it was loaded under.
func modelName(ctx context.Context, m client.Model) (string, error) {
	name := cmp.Or(m.Root, m.ID)
	if isDir(name) {
		return contentDigest(ctx, name)
	}
	return name, nil
}

// ownWeights names the served model, with its label.
func (s *servers) ownWeights(ctx context.Context) (name string, err error) {
	models := []client.Model{s.Model}
	if s.Model.Parent != "" {
		parent, err := s.Servers[0].Model(ctx, s.Model.Parent)
		if err != nil {
			return "", err
		}
		models = append(models, parent)
	}
	var parts []string
	for _, m := range models {
		part, err := modelName(ctx, m)
		if err != nil {
			return "", err
		}
		parts = append(parts, part)
	}
	if s.Weights.Label != "" {
		parts = append(parts, s.Weights.Label)
	}
	if s.loader != nil {
		// Where nothing shows what a server holds, answers that were saved with
		// no load may be from any weights, and must not pass for version 0's.
		if unlabelled, _ := weights.Check(ctx, s.Up()[0], weights.Needs{}); unlabelled != "" {
			parts = append(parts, "a fresh load")
		}
	}
	return strings.Join(slices.Compact(parts), " on "), nil
}

// weightsOf names what the servers hold once they have k.
func (s *servers) weightsOf(ctx context.Context, k *Checkpoint) (string, error) {
	if k == nil || k.Dir == "" {
		return s.own, nil
	}
	name, err := contentDigest(ctx, k.Dir)
	if k.adapter {
		name += " on " + s.own
	}
	return name, err
}

// load returns when no new request can get other weights than k's.
func (s *servers) load(ctx context.Context, k *Checkpoint) error {
	if s.loader == nil {
		return nil
	}
	w := s.loader.Start()
	if k != nil && k.Dir == "" && s.reloads && !s.Config.Launched.Policy {
		s.loader.ForceReload()
	}
	if k != nil && k.Dir != "" {
		there, err := ServerPath(&s.Config, k.Dir)
		if err != nil {
			return err
		}
		s.Log.Info("loading checkpoint " + k.Label)
		w, err = s.loader.Checkpoint(s.loads+1, k.Dir, there)
		if err != nil {
			return err
		}
	}
	s.loads++
	if err := s.Pool.Publish(ctx, w, s.loader); err != nil {
		return fmt.Errorf("loading %s: %w", cmp.Or(w.Path, w.Model), err)
	}
	return nil
}

// ServerPath returns a folder's path as the servers see it.
func ServerPath(c *config.Config, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil || c.Eval.ServerPath == "" {
		return dir, err
	}
	here, there, ok := strings.Cut(c.Eval.ServerPath, "=")
	if !ok || here == "" || there == "" {
		return "", fault.Inputf("eval.server_path is %q; write it as HERE=THERE, two folders", c.Eval.ServerPath)
	}
	here, err = filepath.Abs(here)
	if err != nil {
		return "", err
	}
	if rest, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(rest) {
		return path.Join(there, filepath.ToSlash(rest)), nil
	}
	return dir, nil
}

// restore gives the servers their own model back, and unloads our adapters.
func (s *servers) restore(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	if s.Pool.Status().Up == 0 {
		return errors.New("they are down")
	}
	if err := s.load(ctx, nil); err != nil {
		return err
	}
	return s.loader.UnloadAdapters(ctx)
}

// close is given the outcome of the work, as [wire.Servers.Close] is.
func (s *servers) close(ctx context.Context, outcome *error) {
	if s.loader != nil && !s.Config.Launched.Policy {
		if err := s.restore(ctx); err != nil {
			s.Log.Warn(fmt.Sprintf("the servers may still hold a checkpoint, as their own model could not be loaded again: %v", err))
		}
	}
	if s.registry != nil {
		s.registry.Close()
	}
	s.launched.Close(outcome)
	for _, class := range s.classes {
		class.Close()
	}
}
