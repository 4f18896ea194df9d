package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// A folderCopy is a re-scored run folder, built under a hidden name.
type folderCopy struct {
	source *runfolder.Folder
	run    *runfolder.Run
	dir    string
}

func (r rescorer) startCopy() (*folderCopy, error) {
	f, o := r.folder, r.ScoreOptions
	if _, inside := within(f.Dir(), o.Out); inside {
		return nil, fault.Inputf("--out %s is in the folder being scored, which is never changed; choose one outside it", o.Out)
	}
	if entries, err := os.ReadDir(o.Out); len(entries) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return nil, fault.Inputf("--out %s is already there; choose a new or empty folder", o.Out)
	}
	m, err := r.manifest()
	if err != nil {
		return nil, damaged(f, err)
	}
	c := &folderCopy{source: f, dir: resolve(o.Out)}
	draft := filepath.Join(filepath.Dir(c.dir), fmt.Sprintf(".%s.%08x.partial", filepath.Base(c.dir), rand.Uint32()))
	c.run, err = runfolder.Open(draft, m)
	if err != nil {
		_ = os.RemoveAll(draft)
		return nil, err
	}
	for a, err := range f.Asides() {
		if err == nil {
			err = c.run.SetAside(a)
		} else {
			err = damaged(f, err)
		}
		if err != nil && !errors.Is(err, jsonl.ErrTorn) {
			c.abandon()
			return nil, err
		}
	}
	return c, nil
}

// commit makes batch n of exactly the groups added since the last.
func (c *folderCopy) commit(n, groups int) error {
	m, err := c.run.Commit(nil)
	if errors.Is(err, runfolder.ErrNothing) || (err == nil && m.Groups != groups) {
		return damaged(c.source, fmt.Errorf("%s repeats or skips a place", c.source.Path(runfolder.BatchName(n))))
	}
	return err
}

func (c *folderCopy) publish() error {
	totals, err := c.run.Totals()
	if err != nil {
		return err
	}
	summary := struct {
		runfolder.Metrics
		RescoredFrom string `json:"rescored_from"`
	}{totals, c.source.Dir()}
	if err := errors.Join(c.run.WriteSummary(summary), c.run.Close()); err != nil {
		return err
	}
	_ = os.Remove(c.dir) // an empty folder makes way; anything else fails the rename
	if err := os.Rename(c.run.Dir(), c.dir); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(c.dir))
}

// abandon does nothing after publish.
func (c *folderCopy) abandon() {
	_ = c.run.Close()
	_ = os.RemoveAll(c.run.Dir())
}

// manifest returns that of a run which was sampled under the new rules.
func (r rescorer) manifest() (runfolder.Manifest, error) {
	m, err := r.folder.Manifest()
	if err != nil {
		return m, err
	}
	m.Stages, err = r.folder.Stages()
	if err != nil {
		return m, err
	}
	m.Metadata.Reward, m.Metadata.Advantage = string(r.rules.Metric), string(r.rules.Advantage)
	m.Metadata.Terms, m.Metadata.Credit = string(r.rules.Terms), r.rules.Credit.Label()
	m.Metadata.Phase = r.rules.Phase.Label()
	changes := [][2]string{{"reward.metric", m.Metadata.Reward}, {"reward.advantage", m.Metadata.Advantage}}
	switch {
	case r.keepsScores(r.rules.Metric):
		m.Scoring = r.folder.Scoring()
	case r.rules.Metric == reward.MetricJudge:
		changes = append(changes, [2]string{"judge.url", r.JudgeURL}, [2]string{"judge.model", r.JudgeModel})
	case m.Pinned["judge.model"] != "": // a run pins the judge only if that gives its rewards
		m.Pinned["judge.model"] = ""
	}
	for _, s := range changes {
		if _, pinned := m.Pinned[s[0]]; pinned {
			m.Pinned[s[0]] = s[1]
		}
	}
	changes = append(changes, r.pinAdded(&m)...)
	if r.namesFunction() {
		if err := r.hooks.ReplaceFunction(&m, r.Config); err != nil {
			return m, err
		}
		// A relative path would be looked for from the folder that the run was begun in.
		code := r.rules.Function
		if file, name, ok := settings.SplitCode(code); ok {
			file, _ = filepath.Abs(file) // it was loaded by that path
			code = file + ":" + name
		}
		changes = append(changes, [2]string{wire.FunctionKey, code}, [2]string{wire.URLKey, safeurl.Public(r.rules.URL)})
	}
	m.Config, err = setYAML(m.Config, changes)
	if err != nil {
		return m, fmt.Errorf("%s: %w", r.folder.Path(runfolder.ConfigFile), err)
	}
	return m, nil
}

// pinAdded pins the given settings that came after the first release, such as
// reward.terms, as a run does, and returns them with their values.
func (r rescorer) pinAdded(m *runfolder.Manifest) (changes [][2]string) {
	if m.Pinned == nil {
		m.Pinned = map[string]string{}
	}
	pins := r.Config.RunPins()
	for _, key := range config.Added() {
		if !strings.HasPrefix(key, "reward.") || !slices.Contains(r.Given, key) {
			continue
		}
		delete(m.Pinned, key)
		if pin, ok := pins[key]; ok {
			m.Pinned[key] = pin
		}
		if !slices.Contains(m.AddedSettings, key) {
			m.AddedSettings = append(slices.Clone(m.AddedSettings), key)
		}
		changes = append(changes, [2]string{key, r.Config.Values(key)[key]})
	}
	return changes
}

// setYAML sets dotted keys to strings, and keeps all else, unknown keys too.
func setYAML(text []byte, changes [][2]string) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	if len(doc.Content) > 0 {
		root = doc.Content[0]
	}
	for _, s := range changes {
		node := root
		for key := range strings.SplitSeq(s[0], ".") {
			if node.Kind != yaml.MappingNode {
				return nil, fmt.Errorf("line %d: %s is not in a section", node.Line, s[0])
			}
			node = child(node, key)
		}
		*node = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s[1]}
	}
	var buf bytes.Buffer
	e := yaml.NewEncoder(&buf)
	e.SetIndent(2)
	err := errors.Join(e.Encode(root), e.Close())
	return buf.Bytes(), err
}

// child returns a mapping's value for key, which it adds if need be.
func child(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	value := &yaml.Node{Kind: yaml.MappingNode}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}
