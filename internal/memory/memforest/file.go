package memforest

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/memory/memfile"
)

// A body is the JSON of the type that its table is named for.
var format = memfile.Format{Kind: "memforest", Version: 1, Schema: `
CREATE TABLE state (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE cells (id INTEGER PRIMARY KEY, body TEXT NOT NULL, vector BLOB NOT NULL);
CREATE TABLE facts (id INTEGER PRIMARY KEY, body TEXT NOT NULL, vector BLOB NOT NULL, scene_vector BLOB NOT NULL);
CREATE TABLE scopes (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL, fanout INTEGER NOT NULL);
CREATE TABLE nodes (scope INTEGER NOT NULL, id INTEGER NOT NULL, body TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (scope, id));`}

// The second row of the table state, if there is one, is the tombstones. They
// are apart from the first, which every save writes.
const tombstonesRow = 2

type tombstones struct {
	Forgotten []string `json:"forgotten"`
}

// Create opens the forest at path, or makes an empty one there. Each change is
// saved to it until Close.
func Create(ctx context.Context, path string, settings Settings) (*Forest, error) {
	return open(ctx, memfile.Open, path, settings)
}

// Open is [Create] for a forest that must exist.
func Open(ctx context.Context, path string, settings Settings) (*Forest, error) {
	return open(ctx, memfile.OpenExisting, path, settings)
}

func open(ctx context.Context, opener func(context.Context, string, memfile.Format) (*memfile.File, error), path string, settings Settings) (_ *Forest, err error) {
	f := New(settings)
	f.file, err = opener(ctx, path, format)
	if err != nil {
		return nil, err
	}
	if err := f.file.View(ctx, f.load); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close lets go of the file. The forest can still be used, and is then not saved.
func (f *Forest) Close() error {
	file := f.file
	f.file = nil
	return file.Close()
}

// save writes what has changed, in one transaction.
func (f *Forest) save(ctx context.Context) error { return f.commit(ctx, (*memfile.File).Update) }

// erase is save for a change after which no byte of what it removed may remain.
func (f *Forest) erase(ctx context.Context) error { return f.commit(ctx, (*memfile.File).Erase) }

func (f *Forest) commit(ctx context.Context, transact func(*memfile.File, context.Context, func(*sql.Tx) error) error) error {
	if f.file == nil {
		return nil
	}
	// Work that is done is kept, also when the rest has been cancelled.
	if f.unsaved == nil {
		f.unsaved = transact(f.file, context.WithoutCancel(ctx), f.write)
	}
	return f.unsaved
}

func (f *Forest) write(tx *sql.Tx) error {
	w := &memfile.Writer{Tx: tx}
	w.Exec(`REPLACE INTO state VALUES (1, ?)`, w.JSON(f.state))
	if f.forgottenChanged {
		w.Exec(`REPLACE INTO state VALUES (?, ?)`, tombstonesRow, w.JSON(tombstones{slices.Sorted(maps.Keys(f.forgotten))}))
		f.forgottenChanged = false
	}
	for _, id := range slices.Sorted(maps.Keys(f.changed)) {
		switch c, x, s := f.cells[id], f.facts[id], f.scopes[id]; {
		case c != nil:
			w.Exec(`REPLACE INTO cells VALUES (?, ?, ?)`, id, w.JSON(c), memfile.Blob(c.vector))
		case x != nil:
			w.Exec(`REPLACE INTO facts VALUES (?, ?, ?, ?)`, id, w.JSON(x), memfile.Blob(x.vector), memfile.Blob(x.sceneVector))
		case s != nil: // a new tree
			w.Exec(`REPLACE INTO scopes VALUES (?, ?, ?, ?)`, id, s.Kind, s.Key, s.Fanout())
			w.Exec(`DELETE FROM nodes WHERE scope = ?`, id)
			for _, n := range s.Inner() {
				s.Touch(n)
			}
		default:
			for _, rows := range []string{"cells WHERE id", "facts WHERE id", "scopes WHERE id", "nodes WHERE scope"} {
				w.Exec(`DELETE FROM `+rows+` = ?`, id)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(f.changedTrees)) {
		s := f.scopes[id]
		if s == nil {
			continue
		}
		write, remove := s.Changes()
		for _, row := range write {
			w.Exec(`REPLACE INTO nodes VALUES (?, ?, ?, ?)`, s.id, row.ID, w.JSON(row), memfile.Blob(row.Vector))
		}
		for _, id := range remove {
			w.Exec(`DELETE FROM nodes WHERE scope = ? AND id = ?`, s.id, id)
		}
	}
	// New maps, as one that was once large stays slow to walk.
	f.changed, f.changedTrees = map[int]bool{}, map[int]bool{}
	return w.Err
}
