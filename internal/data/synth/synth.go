// Package synth makes fact-tracking tasks from a seed: facts about people, some
// of them later superseded or retracted, and questions about the present and
// the past. It knows nothing of files.
package synth

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Options describe a set of tasks. Start from a [Preset].
type Options struct {
	Seed  int64
	Tasks int
	// Split is "train" or "eval". Whatever the seeds, no task of one has the
	// same facts as a task of the other, in any order.
	Split string

	// Facts is the number of documents in a task that state, supersede or
	// retract one fact, and Filler the number that do none of these.
	Facts, Filler int
	// Names, Relations and Values are the sizes of the pools that facts are
	// drawn from, Values being for each relation. Names may be 0, for as many
	// as there are facts and at least 64.
	Names, Relations, Values int
	// Superseded and Retracted are the shares of Facts that a later document
	// replaces or withdraws. Counts are rounded at random, so 0.1 of 3 facts is
	// one fact in 30% of the tasks.
	Superseded, Retracted float64

	// Questions is the number of questions in a task, each about another fact.
	Questions int
	// Past is the share of questions that ask what a changed fact used to be,
	// and Changed the share that ask what one is now. The rest are about facts
	// that never changed. Where a task has no such fact left, another kind serves.
	Past, Changed float64

	// Plain writes lower case without punctuation, for a model whose vocabulary
	// is a short list of words. A new value is then worded like a first one.
	Plain bool

	// Changes tells another story, in which Facts people are listed, Events of
	// them move or are withdrawn, and all are asked about. It has no use for
	// Relations, Questions or the shares.
	Changes bool
	Events  int

	// Forget tells a third story, in which the Retracted share of Facts is the
	// object of requests to forget. Its Values are one pool for all kinds of fact.
	Forget bool
}

// Preset returns the options named "default", "forget", "tiny" or "changes". The last
// two are small enough for a model of 100,000 parameters to learn.
func Preset(name string) (Options, error) {
	switch name {
	case "default":
		return Options{
			Seed: 42, Tasks: 1000, Split: "train", Facts: 40, Relations: len(relations), Values: 16,
			Superseded: 0.2, Retracted: 0.05, Questions: 4, Past: 0.2, Changed: 0.4,
		}, nil
	case "forget":
		return Options{
			Seed: 42, Tasks: 1000, Split: "train", Facts: 24, Filler: 8, Relations: 1, Values: 4000,
			Retracted: 0.125, Questions: 1, Forget: true,
		}, nil
	case "tiny":
		return Options{
			Seed: 42, Tasks: 1000, Split: "train", Facts: 3, Names: 16, Relations: 1, Values: 16,
			Superseded: 0.1, Questions: 1, Changed: 1, Plain: true,
		}, nil
	case "changes":
		return Options{
			Seed: 42, Tasks: 1000, Split: "train", Facts: 3, Names: 8, Relations: 1, Values: 16,
			Questions: 1, Plain: true, Changes: true, Events: 2,
		}, nil
	}
	return Options{}, fault.Inputf(`unknown preset %q; choose "default", "tiny", "changes" or "forget"`, name)
}

// FitTo makes a preset's shares and number of questions give way to the options
// that the user chose, which are known by their flags. It refuses one that
// would have no effect.
func (o Options) FitTo(chosen func(flag string) bool) (Options, error) {
	unused := []string{"events"}
	if o.Changes {
		unused = []string{"relations", "superseded", "retracted", "questions", "past", "changed"}
	} else if o.Forget {
		unused = []string{"events", "relations", "superseded", "questions", "past", "changed", "plain"}
	}
	if i := slices.IndexFunc(unused, chosen); i >= 0 {
		return o, fault.Inputf("--%s has no effect with this preset; leave it out, or choose another --preset", unused[i])
	}
	if !chosen("changed") {
		o.Changed = max(0, min(o.Changed, 1-o.Past))
	} else if !chosen("past") {
		o.Past = max(0, min(o.Past, 1-o.Changed))
	}
	if !chosen("questions") {
		o.Questions = max(1, min(o.Questions, o.askable()))
	}
	return o, nil
}

const (
	maxCount = 500_000
	// maxMisses is how many draws in a row may repeat a task or fall in the
	// other split before the pools count as used up.
	maxMisses = 20_000
	// One part in evalParts of all possible tasks belongs to the eval split.
	evalParts = 4
)

func (o Options) check() error {
	for _, c := range []struct {
		name           string
		n, least, most int
	}{
		{"tasks", o.Tasks, 1, 100_000_000}, {"facts", o.Facts, 1, maxCount}, {"filler", o.Filler, 0, maxCount},
		{"names", o.Names, 1, maxCount}, {"relations", o.Relations, 1, len(relations)},
		{"values", o.Values, 2, maxCount}, {"questions", o.Questions, 1, 100_000},
	} {
		if c.n < c.least || c.n > c.most {
			return fault.Inputf("--%s is %d; choose from %d to %d", c.name, c.n, c.least, c.most)
		}
	}
	for _, s := range []struct {
		name  string
		share float64
	}{{"superseded", o.Superseded}, {"retracted", o.Retracted}, {"past", o.Past}, {"changed", o.Changed}} {
		if !(s.share >= 0 && s.share <= 1) {
			return fault.Inputf("--%s is %v; give a share from 0 to 1", s.name, s.share)
		}
	}
	superseded, retracted := o.expected(o.Superseded), o.expected(o.Retracted)
	fewest := o.askable()
	most := o.Facts - int(superseded) - int(retracted)
	switch {
	case o.Split != "train" && o.Split != "eval":
		return fault.Inputf(`--split is %q; choose "train" or "eval"`, o.Split)
	case o.Changes:
		return o.checkChanges()
	case o.Forget:
		return o.checkForget()
	case o.Past+o.Changed > 1+1e-9:
		return fault.Inputf("--past and --changed are shares of the questions, but add up to %.4g; lower one", o.Past+o.Changed)
	case fewest < max(1, int(math.Ceil(retracted))):
		return fault.Inputf("of %d facts, too few are left to supersede and retract; raise --facts, or lower --superseded or --retracted", o.Facts)
	case o.Questions > fewest:
		return fault.Inputf("a task may have only %d distinct facts to ask about; raise --facts or lower --questions", fewest)
	case most > o.Names*o.Relations:
		return fault.Inputf("a task may need %d distinct facts, but there are only %d names and %d relations; raise --names", most, o.Names, o.Relations)
	case int(math.Ceil(superseded)) > fewest*(o.Values-1):
		return fault.Inputf("%d values are too few for facts that change so often; raise --values or lower --superseded", o.Values)
	}
	return nil
}

// askable returns the most questions that every task can have: the fewest
// distinct facts that rounding the shares can leave.
func (o Options) askable() int {
	return o.Facts - int(math.Ceil(o.expected(o.Superseded))) - int(math.Ceil(o.expected(o.Retracted)))
}

// expected returns a share of the facts, without the error that makes 0.07 of
// 100 a little more than 7.
func (o Options) expected(share float64) float64 {
	return math.Round(share*float64(o.Facts)*1e9) / 1e9
}

// Generate calls each with o.Tasks tasks, no two of which have the same facts
// and questions in the same order. Asking for fewer gives the first of them.
func Generate(o Options, each func(task.Task) error) error {
	if o.Names == 0 && o.Forget {
		o.Names = max(len(names), o.Facts/detailsEach) // real ones while they last
	} else if o.Names == 0 {
		o.Names = max(64, o.Facts)
	}
	if err := o.check(); err != nil {
		return err
	}
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], uint64(o.Seed))
	g := generator{o, rand.New(rand.NewChaCha8(seed))}
	story := g.story
	if o.Changes {
		story = g.changes
	} else if o.Forget {
		story = g.forget
	}

	seen := map[string]bool{}
	for misses := 0; len(seen) < o.Tasks; misses++ {
		if misses == maxMisses {
			return fault.Inputf("these pools gave only %d different tasks for the %s split; raise --names, --values or --facts, or lower --tasks", len(seen), o.Split)
		}
		p := story()
		if splitOf(p.facts) != o.Split {
			continue
		}
		t := g.assemble(p)
		if seen[t.ID] {
			continue
		}
		seen[t.ID], misses = true, -1
		if err := each(t); err != nil {
			return err
		}
	}
	return nil
}

func splitOf(facts []string) string {
	if sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(facts)), "\n"))); sum[0]%evalParts == 0 {
		return "eval"
	}
	return "train"
}

// assemble scatters filler among the facts, whose order it keeps.
func (g generator) assemble(p plot) task.Task {
	facts := p.facts
	t, h := task.Task{Dataset: "synth"}, sha256.New()
	ids := make([]string, 0, len(facts))
	for left := len(facts) + g.Filler; left > 0; left-- {
		d := task.Document{ID: fmt.Sprintf("d%d", len(t.Documents)+1)}
		if g.IntN(left) < len(facts)-len(ids) {
			d.Text = facts[len(ids)]
			ids = append(ids, d.ID)
			fmt.Fprintln(h, d.Text)
		} else {
			d.Text = g.filler()
		}
		t.Documents = append(t.Documents, d)
	}
	asking := map[*history][]string{}
	for i, q := range p.questions {
		q.ID = fmt.Sprintf("q%d", i+1)
		asking[q.about] = append(asking[q.about], q.ID)
		for _, fact := range q.facts {
			q.Evidence = append(q.Evidence, ids[fact])
		}
		fmt.Fprintln(h, q.Text)
		t.Questions = append(t.Questions, q.Question)
	}
	for _, gone := range p.forgotten {
		t.Withdrawn = append(t.Withdrawn, task.Withdrawal{
			Values:    []string{g.say("{value}", gone, len(gone.values)-1)},
			Request:   ids[gone.facts[len(gone.facts)-1]],
			Questions: asking[gone],
		})
	}
	t.ID = fmt.Sprintf("synth-%d-%s", len(t.Documents), hex.EncodeToString(h.Sum(nil)[:8]))
	return t
}
