package memforest

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// load reads the file, and checks all that the rest of the package relies on.
func (f *Forest) load(tx *sql.Tx) error {
	nodes := map[int][]tree.Row{}
	loadNode := func(scope int, columns [][]byte) error {
		var row tree.Row
		err := errors.Join(json.Unmarshal(columns[0], &row.ID), json.Unmarshal(columns[1], &row), f.loadVector(columns[2], &row.Vector))
		nodes[scope] = append(nodes[scope], row)
		return err
	}
	// Each table refers to those before it, so the first error is the cause of any others.
	err := cmp.Or(
		f.file.Rows(tx, "state", "id, body", f.loadState),
		f.file.Rows(tx, "cells", "id, body, vector", f.loadCell),
		f.file.Rows(tx, "facts", "id, body, vector, scene_vector", f.loadFact),
		f.file.Rows(tx, "nodes", "scope, id, body, vector", loadNode),
		f.file.Rows(tx, "scopes", "id, kind, key, fanout", func(id int, columns [][]byte) error { return f.loadScope(id, columns, nodes[id]) }),
	)
	if err != nil {
		return err
	}
	for _, c := range inOrder(f.cells) {
		if s := f.named[name{session, c.Session}]; s == nil || !s.Has(c.id) {
			return f.file.Damaged(fmt.Errorf("cell %d is not in its session's tree", c.id))
		}
	}
	clear(f.unreviewed)
	return nil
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
	s, err := f.restoreScope(id, n, fanout, nodes)
	if err == nil {
		f.enter(s)
	}
	return err
}

// restoreScope returns the scope that has these nodes, whose items must be in the forest.
func (f *Forest) restoreScope(id int, n name, fanout int, nodes []tree.Row) (*scope, error) {
	t, err := tree.Restore(fanout, nodes, func(item int) (tree.Span, bool) { return f.span(n.Kind, item) })
	return &scope{id: id, name: n, Tree: t}, err
}

func (f *Forest) loadVector(blob []byte, v *[]float32) (err error) {
	*v, err = memfile.Vector(blob)
	if err == nil && (*v != nil && len(*v) != f.state.Dimensions || *v == nil && !f.state.Pending) {
		err = fmt.Errorf("a vector has %d values, and the forest's have %d", len(*v), f.state.Dimensions)
	}
	return err
}
