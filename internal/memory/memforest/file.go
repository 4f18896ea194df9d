package memforest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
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
	return open(ctx, path, settings, true)
}

// Open is [Create] for a forest that must exist.
func Open(ctx context.Context, path string, settings Settings) (*Forest, error) {
	return open(ctx, path, settings, false)
}

func open(ctx context.Context, path string, settings Settings, create bool) (f *Forest, err error) {
	f = New(settings)
	f.file, err = memfile.Open(ctx, path, format, create, f.load)
	if err != nil {
		return nil, err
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
func (f *Forest) save(ctx context.Context) error { return f.commit(ctx, f.file.Update) }

// erase is save for a change after which no byte of what it removed may remain.
func (f *Forest) erase(ctx context.Context) error { return f.commit(ctx, f.file.Erase) }

func (f *Forest) commit(ctx context.Context, transact func(context.Context, func(*memfile.Tx)) error) error {
	// Work that is done is kept, also when the rest has been cancelled.
	if f.unsaved == nil {
		f.unsaved = transact(context.WithoutCancel(ctx), f.write)
	}
	return f.unsaved
}

func (f *Forest) write(tx *memfile.Tx) {
	tx.Exec(`REPLACE INTO state VALUES (1, ?)`, tx.JSON(f.state))
	if f.forgottenChanged {
		tx.Exec(`REPLACE INTO state VALUES (?, ?)`, tombstonesRow, tx.JSON(tombstones{slices.Sorted(maps.Keys(f.forgotten))}))
		f.forgottenChanged = false
	}
	for _, id := range slices.Sorted(maps.Keys(f.changed)) {
		c, x, s := f.cells[id], f.facts[id], f.scopes[id]
		switch {
		case c != nil:
			tx.Exec(`REPLACE INTO cells VALUES (?, ?, ?)`, id, tx.JSON(c), memfile.Blob(c.vector))
		case x != nil:
			tx.Exec(`REPLACE INTO facts VALUES (?, ?, ?, ?)`, id, tx.JSON(x), memfile.Blob(x.vector), memfile.Blob(x.sceneVector))
		case s != nil: // a new tree
			tx.Exec(`REPLACE INTO scopes VALUES (?, ?, ?, ?)`, id, s.Kind, s.Key, s.Fanout())
			tx.Exec(`DELETE FROM nodes WHERE scope = ?`, id)
			for _, n := range s.Inner() {
				s.Touch(n)
			}
		default:
			for _, rows := range []string{"cells WHERE id", "facts WHERE id", "scopes WHERE id", "nodes WHERE scope"} {
				tx.Exec(`DELETE FROM `+rows+` = ?`, id)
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
			tx.Exec(`REPLACE INTO nodes VALUES (?, ?, ?, ?)`, s.id, row.ID, tx.JSON(row), memfile.Blob(row.Vector))
		}
		for _, id := range remove {
			tx.Exec(`DELETE FROM nodes WHERE scope = ? AND id = ?`, s.id, id)
		}
	}
	// New maps, as one that was once large stays slow to walk.
	f.changed, f.changedTrees = map[int]bool{}, map[int]bool{}
}

// load reads the file, and checks all that the rest of the package relies on.
func (f *Forest) load(tx *memfile.Tx) {
	// Each table refers to those before it.
	tx.Rows("state", "id, body", f.loadState)
	tx.Rows("cells", "id, body, vector", f.loadCell)
	tx.Rows("facts", "id, body, vector, scene_vector", f.loadFact)
	nodes := map[int][]tree.Row{}
	tx.Rows("nodes", "scope, id, body, vector", func(scope int, columns [][]byte) error {
		var row tree.Row
		err := errors.Join(json.Unmarshal(columns[0], &row.ID), json.Unmarshal(columns[1], &row), f.loadVector(columns[2], &row.Vector))
		nodes[scope] = append(nodes[scope], row)
		return err
	})
	tx.Rows("scopes", "id, kind, key, fanout", func(id int, columns [][]byte) error { return f.loadScope(id, columns, nodes[id]) })
	for _, c := range inOrder(f.cells) {
		if s := f.named[name{session, c.Session}]; s == nil || !s.Has(c.id) {
			tx.Damaged("cell %d is not in its session's tree", c.id)
		}
	}
	clear(f.unreviewed)
}

func (f *Forest) loadState(id int, columns [][]byte) error {
	if id != tombstonesRow {
		return json.Unmarshal(columns[0], &f.state)
	}
	var row tombstones
	err := json.Unmarshal(columns[0], &row)
	for _, hash := range row.Forgotten {
		f.forgotten[hash] = true
	}
	return err
}

func (f *Forest) loadCell(id int, columns [][]byte) error {
	c := &cell{id: id, facts: map[int]bool{}}
	if err := errors.Join(json.Unmarshal(columns[0], c), f.loadVector(columns[1], &c.vector)); err != nil {
		return err
	}
	if len(c.Pieces) == 0 || slices.ContainsFunc(c.Drafts, func(m mention) bool { return m.Cell != id }) {
		return errors.New("it has no turns, or another cell's facts")
	}
	f.cells[id] = c
	return nil
}

func (f *Forest) loadFact(id int, columns [][]byte) error {
	x := &fact{id: id}
	if err := errors.Join(json.Unmarshal(columns[0], x), f.loadVector(columns[1], &x.vector), f.loadVector(columns[2], &x.sceneVector)); err != nil {
		return err
	}
	if len(x.Mentions) == 0 || slices.ContainsFunc(x.Mentions, func(m mention) bool { return f.cells[m.Cell] == nil }) {
		return errors.New("a cell that it came from is missing")
	}
	f.store(x)
	return nil
}

func (f *Forest) loadScope(id int, columns [][]byte, nodes []tree.Row) error {
	n := name{string(columns[0]), string(columns[1])}
	fanout, err := strconv.Atoi(string(columns[2]))
	if err != nil || !slices.Contains(kinds, n.Kind) {
		return fmt.Errorf("it has the kind %q and the fan-out %q", n.Kind, columns[2])
	}
	t, err := tree.Restore(fanout, nodes, func(item int) (tree.Span, bool) { return f.span(n.Kind, item) })
	if err == nil {
		f.enter(&scope{id: id, name: n, Tree: t})
	}
	return err
}

func (f *Forest) loadVector(blob []byte, v *[]float32) (err error) {
	*v, err = memfile.Vector(blob)
	if err == nil && (*v != nil && len(*v) != f.state.Dimensions || *v == nil && !f.state.Pending) {
		err = fmt.Errorf("a vector has %d values, and the forest's have %d", len(*v), f.state.Dimensions)
	}
	return err
}
