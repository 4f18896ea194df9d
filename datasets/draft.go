package datasets

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// A draft is a set while its input is read, with what is needed only until then.
type draft struct {
	*Set
	Options
	hash, layoutHash hash.Hash
	ids              firstPlaces // of the records, or of their tasks
}

// A collector takes an input's records one by one, and adds their tasks to a
// draft: at once, or in finish if they depend on later records.
type collector interface {
	add(record *field) error
	finish() error
}

// collect gives every record of path to the collector of the first one's layout.
func (d *draft) collect(path string) error {
	var found layout
	var c collector
	if d.Module {
		c = moduleTasks{d}
	}
	var err error
	d.files, err = readAll(path, func(r record) (err error) {
		if c == nil {
			defer func() { err = suggestModule(r, err) }()
			found, err = detect(r, d.Options.Environments)
			if err != nil {
				return err
			}
			c, d.usersOwn = found.open(d), found.isUsersOwn(r)
		}
		r.notes = &d.notes
		return cmp.Or(c.add(r.root()), d.store.failure())
	})
	if err != nil {
		return err
	}
	if c == nil {
		return fault.Inputf("%s: there are no records in it", path)
	}
	if err := cmp.Or(c.finish(), d.store.flush()); err != nil {
		return err
	}
	switch {
	case d.Len() == 0:
		return fault.Inputf("%s: no record can be used: %s", path, d.Notes()[0])
	case d.Web && !slices.Contains(d.environments, task.Web):
		return fault.Inputf("%s: web tasks are made from HotpotQA, 2WikiMultiHopQA, MuSiQue and files of questions, and this is none of those", path)
	case d.usersOwn:
		d.notes.last = fmt.Sprintf(`%s has the layout of %s but not its ids, so the general scoring rules apply; `+
			`for the official ones, add "dataset": %[2]q to its first record`, path, found.dataset)
	}
	d.fingerprint, d.layoutFingerprint = hex.EncodeToString(d.hash.Sum(nil)), hex.EncodeToString(d.layoutHash.Sum(nil))
	return nil
}

// full reports whether the draft has as many tasks as were asked for.
func (d *draft) full() bool { return d.Limit > 0 && d.Len() == d.Limit }

// addTask adds t, whose documents have the given digests. load must read it back
// from the disk, and hold on to neither t nor the draft.
func (d *draft) addTask(t task.Task, documents []digest, load func() (task.Task, error)) {
	hashTask(d.layoutHash, t, documents)
	hashTask(d.hash, d.Named(t), documents)
	if !slices.Contains(d.environments, t.Env) {
		d.environments = append(d.environments, t.Env)
	}
	d.withdrawn = d.withdrawn || len(t.Withdrawn) > 0
	d.tasks = append(d.tasks, load)
}

// firstPlaces holds where each id was first used.
type firstPlaces map[string]place

// claim refuses a benchmark's record that has an earlier one's id.
func (p firstPlaces) claim(id string, at place) error {
	if first, repeated := p[id]; repeated {
		return at.errorf("duplicate id %s, first used at %s; remove one of the two records", quote(id), first)
	}
	p[id] = at
	return nil
}
