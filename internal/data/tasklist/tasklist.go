// Package tasklist puts the tasks of one or more files in the endless order in
// which a run takes them.
package tasklist

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// List is safe for concurrent use.
type List struct {
	sets    []*datasets.Set
	items   []item // of the first pass, unshuffled
	seed    int64
	shuffle bool

	mu    sync.Mutex
	pass  int
	order []int // of that pass
}

type item struct{ set, index int32 }

// Open reads and checks every file.
func Open(c Settings, seed int64) (*List, error) { return open(c, seed, false) }

// OpenModule is [Open] for the tasks of a user's class; see [datasets.Options.Module].
func OpenModule(c Settings, seed int64) (*List, error) { return open(c, seed, true) }

func open(c Settings, seed int64, module bool) (*List, error) {
	if len(c.Files) == 0 {
		return nil, fault.Inputf("name the tasks with --tasks FILE")
	}
	l := &List{seed: seed, shuffle: c.Shuffle}
	for n, file := range c.Files {
		set, err := datasets.Open(file, datasets.Options{
			Seed: seed, Documents: c.Documents, MinQuestions: c.MinQuestions, MaxQuestions: c.MaxQuestions, Limit: c.Limit,
			ConversationQuestions: c.ConversationQuestions, Module: module, Environments: registry.Kinds(),
		})
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l.sets = append(l.sets, set)
		for i := range set.Len() {
			l.items = append(l.items, item{int32(n), int32(i)})
		}
	}
	// Each file is spread evenly over a pass, so every batch has its share.
	at := func(it item) float64 { return (float64(it.index) + 0.5) / float64(l.sets[it.set].Len()) }
	slices.SortStableFunc(l.items, func(a, b item) int { return cmp.Compare(at(a), at(b)) })
	return l, nil
}

// Len returns the number of tasks in one pass.
func (l *List) Len() int { return len(l.items) }

// Task returns the task at a place, from 0. Each pass holds every task once.
// With several files, a task's id begins with its file's number, as "2/t1".
func (l *List) Task(place int) (task.Task, error) { return l.take(place, (*datasets.Set).Task) }

// ByLayout is [List.Task] for what is stored under a task's content; see [datasets.Set.ByLayout].
func (l *List) ByLayout(place int) (task.Task, error) { return l.take(place, (*datasets.Set).ByLayout) }

func (l *List) take(place int, from func(*datasets.Set, int) (task.Task, error)) (task.Task, error) {
	pass, i := place/len(l.items), place%len(l.items)
	if pass > 0 || l.shuffle {
		i = l.shuffled(pass)[i]
	}
	it := l.items[i]
	t, err := from(l.sets[it.set], int(it.index))
	if len(l.sets) > 1 {
		t.ID = fmt.Sprintf("%d/%s", it.set+1, t.ID)
	}
	return t, err
}

func (l *List) shuffled(pass int) []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.order == nil || l.pass != pass {
		l.pass, l.order = pass, rand.New(rand.NewPCG(uint64(l.seed), uint64(pass))).Perm(len(l.items))
	}
	return l.order
}

// Fingerprint identifies the tasks, whatever their files are called.
func (l *List) Fingerprint() string { return l.fingerprint((*datasets.Set).Fingerprint) }

// LayoutFingerprint is the other name under which a run folder may know the
// tasks; see [datasets.Set.LayoutFingerprint].
func (l *List) LayoutFingerprint() string { return l.fingerprint((*datasets.Set).LayoutFingerprint) }

func (l *List) fingerprint(of func(*datasets.Set) string) string {
	var each []string
	for _, s := range l.sets {
		each = append(each, of(s))
	}
	return fmt.Sprintf("%d tasks, %.8x", l.Len(), sha256.Sum256([]byte(strings.Join(each, "\n"))))
}

// Environments returns the names of those that the tasks are played in, each once.
func (l *List) Environments() []string {
	var names []string
	for _, s := range l.sets {
		names = append(names, s.Environments()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Built reports whether some tasks were built to a number of documents and questions.
func (l *List) Built() bool { return slices.ContainsFunc(l.sets, (*datasets.Set).Built) }

// Conversations reports whether some file is a conversation benchmark.
func (l *List) Conversations() bool {
	return slices.ContainsFunc(l.sets, (*datasets.Set).Conversations)
}

// Notes returns what the user should be told about the files.
func (l *List) Notes() []string {
	var notes []string
	for _, s := range l.sets {
		notes = append(notes, s.Notes()...)
	}
	return notes
}

// Close frees the files.
func (l *List) Close() error {
	var errs []error
	for _, s := range l.sets {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}
