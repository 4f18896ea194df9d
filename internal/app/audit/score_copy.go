package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
)

// A folderCopy is a re-scored run folder, built under a hidden name.
type folderCopy struct {
	source *runfolder.Folder
	run    *runfolder.Run
	dir    string
}

func startCopy(f *runfolder.Folder, scoring Scoring, o ScoreOptions) (*folderCopy, error) {
	if _, inside := within(f.Dir(), o.Out); inside {
		return nil, fault.Inputf("--out %s is in the folder being scored, which is never changed; choose one outside it", o.Out)
	}
	if entries, err := os.ReadDir(o.Out); len(entries) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return nil, fault.Inputf("--out %s is already there; choose a new or empty folder", o.Out)
	}
	m, err := rescoredManifest(f, scoring, o)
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

func rescoredManifest(f *runfolder.Folder, scoring Scoring, o ScoreOptions) (runfolder.Manifest, error) {
	m, err := f.Manifest()
	if err != nil {
		return m, err
	}
	m.Metadata.Reward, m.Metadata.Advantage = string(scoring.Metric), string(scoring.Advantage)
	settings := [][2]string{{"reward.metric", m.Metadata.Reward}, {"reward.advantage", m.Metadata.Advantage}}
	switch {
	case o.keepsRewards(scoring.Metric):
		m.Scoring = f.Scoring()
	case scoring.Metric == reward.MetricJudge:
		settings = append(settings, [2]string{"judge.url", o.JudgeURL}, [2]string{"judge.model", o.JudgeModel})
	case m.Pinned["judge.model"] != "": // a run pins the judge only if that gives its rewards
		m.Pinned["judge.model"] = ""
	}
	for _, s := range settings {
		if _, pinned := m.Pinned[s[0]]; pinned {
			m.Pinned[s[0]] = s[1]
		}
	}
	m.Config, err = setYAML(m.Config, settings)
	if err != nil {
		return m, fmt.Errorf("%s: %w", f.Path(runfolder.ConfigFile), err)
	}
	return m, nil
}

// setYAML sets dotted keys to strings, and keeps all else, unknown keys too.
func setYAML(text []byte, settings [][2]string) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	if len(doc.Content) > 0 {
		root = doc.Content[0]
	}
	for _, s := range settings {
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
