package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
)

// Verdict is what [Verify] found.
type Verdict struct {
	OK           bool `json:"ok"`
	Batches      int  `json:"batches"`
	Groups       int  `json:"groups"`
	Trajectories int  `json:"trajectories"`
	Steps        int  `json:"steps"`
	Pending      int  `json:"pending"`
	SetAside     int  `json:"set_aside"`
	// Scoring says by which version of the rules each reward was checked.
	Scoring runfolder.Scoring `json:"scoring"`
	// Problems each name a file. Notes are things to know that are not faults.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
}

// Print writes each problem and note, and then the summary.
func (v Verdict) Print(w io.Writer) error {
	for _, problem := range v.Problems {
		fmt.Fprintln(w, "problem:", progress.OneLine(problem))
	}
	for _, note := range v.Notes {
		fmt.Fprintln(w, "note:", progress.OneLine(note))
	}
	_, err := fmt.Fprintln(w, v.Summary())
	return err
}

// Summary returns the verdict in one line.
func (v Verdict) Summary() string {
	result := "ok"
	if !v.OK {
		result = progress.Count(len(v.Problems), "problem", "problems")
	}
	return fmt.Sprintf("%s: %s, %s, %s, %s; %d pending, %d set aside", result,
		progress.Count(v.Batches, "batch", "batches"), progress.Count(v.Groups, "group", "groups"),
		progress.Count(v.Trajectories, "trajectory", "trajectories"), progress.Count(v.Steps, "step", "steps"), v.Pending, v.SetAside)
}

type verifier struct {
	Verdict
	folder   *runfolder.Folder
	reward   reward.Settings
	reported map[string]bool

	pending []int
	aside   map[int]string
	stages  runfolder.Stages
	// stored holds the lines of metrics.jsonl, by batch, until they are compared.
	stored map[int][]byte

	// next is the place after the highest so far. While blind, an unreadable
	// group may have held the places from there on.
	next  int
	blind bool

	// noStepRewards says that those of some environment are not stored.
	noStepRewards bool

	groupSize int
	groupIDs  map[string]bool
	// firstSeeds maps the seed of a group's first step to the group's id.
	firstSeeds map[int64]string
}

// Verify checks all that can be checked from the folder alone. An error means
// that the check could not be made; what is wrong in the folder is in the verdict.
func Verify(ctx context.Context, dir string) (Verdict, error) {
	f, err := runfolder.Inspect(dir)
	if err != nil {
		return Verdict{}, err
	}
	v := &verifier{
		Verdict: Verdict{Scoring: f.Scoring(), Problems: []string{}, Notes: []string{}}, folder: f,
		reported: map[string]bool{}, aside: map[int]string{}, stored: map[int][]byte{},
		groupIDs: map[string]bool{}, firstSeeds: map[int64]string{},
	}
	v.reward, err = f.RewardSettings()
	if err != nil {
		return Verdict{}, err
	}
	// A commit writes the batch, then its metrics, then clears pending/. Looking
	// in this order, a run that is under way shows nothing that a kill could not.
	numbers, err := f.Batches()
	if err != nil {
		return Verdict{}, err
	}
	v.pending, err = f.PendingPlaces()
	if err != nil {
		return Verdict{}, err
	}
	v.readMetrics()
	v.readStages()
	v.readAsides()
	v.checkConfig()

	last := 0
	for _, n := range numbers {
		if n != last+1 {
			v.problem("%s is missing: the batch after %d is %d", v.folder.Path(runfolder.BatchName(last+1)), last, n)
			v.blind = true
		}
		last = n
		v.checkBatch(ctx, n)
	}
	v.checkEnd(last)
	v.checkPending(ctx)
	v.addNotes()
	v.OK = len(v.Problems) == 0
	return v.Verdict, ctx.Err()
}

func (v *verifier) exists(name string) bool {
	_, err := os.Stat(v.folder.Path(name))
	return err == nil
}

func (v *verifier) problem(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !v.reported[text] {
		v.reported[text] = true
		v.Problems = append(v.Problems, text)
	}
}

func (v *verifier) note(format string, args ...any) {
	v.Notes = append(v.Notes, fmt.Sprintf(format, args...))
}

func (v *verifier) badLine(err error) {
	if errors.Is(err, jsonl.ErrTorn) {
		v.note("%v; resuming the run repairs it", err)
	} else {
		v.problem("%v", err)
	}
}

func (v *verifier) readStages() {
	var err error
	v.stages, err = v.folder.Stages()
	if err != nil {
		v.problem("%v", err)
	}
}

func (v *verifier) readMetrics() {
	last := 0
	for l, err := range v.folder.Metrics() {
		if err != nil {
			v.badLine(err)
			continue
		}
		if l.Batch <= last {
			v.problem("%s: a line for batch %d comes after that of batch %d", v.folder.Path(runfolder.MetricsFile), l.Batch, last)
		}
		v.stored[l.Batch], last = l.Text, l.Batch
	}
}

func (v *verifier) readAsides() {
	for a, err := range v.folder.Asides() {
		if err != nil {
			v.badLine(err)
			continue
		}
		if v.aside[a.Place] != "" {
			v.problem("%s: place %d is set aside twice", v.folder.Path(runfolder.AsideFile), a.Place)
		}
		v.aside[a.Place] = a.Kind
	}
	v.SetAside = len(v.aside)
}

func (v *verifier) checkConfig() {
	m, err := v.folder.Manifest()
	if err != nil {
		v.problem("%v", err)
		return
	}
	var config struct {
		Reward struct {
			Metric, Advantage, Terms, Credit, Phase string
			OutcomeShare                            string `yaml:"outcome_share"`
		}
	}
	if err := yaml.Unmarshal(m.Config, &config); err != nil {
		v.problem("%s: %v", v.folder.Path(runfolder.ConfigFile), err)
	}
	for _, s := range [][3]string{
		{"reward.metric", config.Reward.Metric, m.Metadata.Reward},
		{"reward.advantage", config.Reward.Advantage, m.Metadata.Advantage},
		{"reward.terms", config.Reward.Terms, m.Metadata.Terms},
		{"reward.credit", config.Reward.Credit, string(v.reward.Credit)},
		{"reward.outcome_share", config.Reward.OutcomeShare, fmt.Sprint(v.reward.OutcomeShare)},
		{"reward.phase", config.Reward.Phase, cmp.Or(m.Metadata.Phase, string(reward.PhaseAll))},
	} {
		if s[1] != "" && s[1] != s[2] {
			v.problem("%s: %s is %q, but the batches were scored with %q", v.folder.Path(runfolder.ConfigFile), s[0], s[1], s[2])
		}
	}
}

func (v *verifier) checkBatch(ctx context.Context, n int) {
	v.Batches++
	var m runfolder.Metrics
	from, measurable := v.next, true
	for item, err := range v.folder.Items(n) {
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			v.problem("%v", err)
		}
		if item.Group.Members == nil {
			v.blind, measurable = true, false
			continue
		}
		measurable = v.checkPlace(item) && err == nil && measurable
		v.checkGroup(ctx, item)
		m.Merge(runfolder.Measure(item.Group, item.Task, v.folder.Metadata().Sampling.MaxTokens))
	}
	v.Groups += m.Groups
	v.Trajectories += m.Trajectories
	v.Steps += m.Steps
	if most := v.folder.GroupsPerBatch(); m.Groups > most {
		v.problem("%s: it has %d groups, and a batch of this run has at most %d", v.folder.Path(runfolder.BatchName(n)), m.Groups, most)
	}
	line, ok := v.stored[n]
	delete(v.stored, n)
	switch {
	case !ok && m.Groups > 0 && slices.Contains(v.pending, m.LastPlace):
		v.note("the commit of batch %d was interrupted or is under way; resuming the run completes it", n)
	case !ok:
		v.problem("%s: it has no line for batch %d; resuming the run recomputes it", v.folder.Path(runfolder.MetricsFile), n)
	case measurable:
		m.Batch, m.Stage = n, v.stages.Of(n)
		m.CountAsides(v.aside, from)
		if unlike := compareMetrics(line, m); len(unlike) > 0 {
			v.problem("%s: the line for batch %d disagrees with the batch: %s", v.folder.Path(runfolder.MetricsFile), n, strings.Join(unlike, "; "))
		}
	}
}

// checkPlace reports whether the group follows on from those before it.
func (v *verifier) checkPlace(item runfolder.Item) bool {
	place := item.Group.Place
	if v.aside[place] != "" {
		v.problem("%s: place %d is in a batch and also set aside", item.Source, place)
	}
	if place < v.next {
		v.problem("%s: place %d is repeated or out of order, as it comes after place %d", item.Source, place, v.next-1)
		return false
	}
	for v.next < place && v.aside[v.next] != "" {
		v.next++
	}
	follows := v.next == place
	if !follows && !v.blind {
		v.problem("%s: place %d was skipped with no record in %s; this group has place %d", item.Source, v.next, runfolder.AsideFile, place)
	}
	v.next, v.blind = place+1, false
	return follows
}

// checkEnd looks for signs of batches after the last one.
func (v *verifier) checkEnd(last int) {
	name := runfolder.BatchName(last + 1)
	if v.exists(name) {
		return // it was committed while the others were checked
	}
	for n := range v.stored {
		if n > last {
			v.problem("%s is missing, though %s goes on past batch %d", v.folder.Path(name), runfolder.MetricsFile, last)
			return
		}
	}
	if checkpoint := runfolder.CheckpointName(last + 1); v.exists(checkpoint) {
		v.problem("%s is missing, though %s was trained on it", v.folder.Path(name), checkpoint)
	}
}

func (v *verifier) checkPending(ctx context.Context) {
	for _, place := range v.pending {
		if place < v.next || v.aside[place] != "" || ctx.Err() != nil {
			continue // left by a kill, and cleared by the next resume
		}
		item, err := v.folder.PendingGroup(place)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			v.problem("%v", err)
		default:
			v.Pending++
			v.checkGroup(ctx, item)
		}
	}
}

func (v *verifier) addNotes() {
	m := v.folder.Metadata()
	if v.Batches == 0 {
		v.note("the folder has no batches yet")
	}
	if m.Reward == "judge" {
		v.note("a judge gave the rewards, so only their bounds were checked; `grpo score --judge URL` asks one again")
	}
	if m.Function != "" {
		v.note("a function gave the rewards and was not run, so its stored results were taken as they are; name it to `grpo score --set` to run it again")
	}
	if m.Environment != "" {
		v.note("the environment was not run, so its stored step rewards were added up as they are")
	}
	if v.noStepRewards {
		v.note("the environment's step rewards are not stored, so its trajectories' rewards were taken as they are")
	}
	if m.Answerer != "" {
		v.note("%s wrote the answering steps, which carry no loss", m.Answerer)
	}
	if m.API == "chat" {
		v.note("the run used the chat API, so its batches serve SFT and not GRPO")
	}
}
