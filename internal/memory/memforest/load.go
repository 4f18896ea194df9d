package memforest

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// load reads the file, and checks all that the rest of the package relies on.
func (f *Forest) load(tx *sql.Tx, path string) error {
	var err error
	each := func(table, columns string, read func(id int, body []byte, rest ...[]byte) error) {
		if err != nil {
			return
		}
		err = memfile.Each(tx, `SELECT `+columns+` FROM `+table+` ORDER BY 1`, func(rows *sql.Rows) error {
			var id int
			var body, second, third []byte
			if err := rows.Scan(&id, &body, &second, &third); err != nil {
				return err
			}
			if err := read(id, body, second, third); err != nil {
				return memfile.Damaged(path, fmt.Errorf("%s %d: %w", table, id, err))
			}
			return nil
		})
	}
	each("state", "id, body, NULL, NULL", f.loadState)
	each("cells", "id, body, vector, NULL", f.loadCell)
	each("facts", "id, body, vector, scene_vector", f.loadFact)
	nodes := map[int][]tree.Row{}
	each("nodes", "scope, body, vector, id", func(scope int, body []byte, rest ...[]byte) error {
		var row tree.Row
		err := errors.Join(json.Unmarshal(body, &row), f.loadVector(rest[0], &row.Vector), json.Unmarshal(rest[1], &row.ID))
		nodes[scope] = append(nodes[scope], row)
		return err
	})
	each("scopes", "id, fanout, kind, key", func(id int, body []byte, rest ...[]byte) (err error) {
		s, fanout := &scope{id: id, name: name{string(rest[0]), string(rest[1])}}, 0
		if err := json.Unmarshal(body, &fanout); err != nil || !slices.Contains([]string{session, entity, scene}, s.Kind) {
			return fmt.Errorf("it has the kind %q and the fan-out %q", s.Kind, body)
		}
		if s.Tree, err = tree.Restore(fanout, nodes[id], func(item int) (tree.Span, bool) { return f.span(s.Kind, item) }); err == nil {
			f.enter(s)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, c := range inOrder(f.cells) {
		if s := f.named[name{session, c.Session}]; s == nil || !s.Has(c.id) {
			return memfile.Damaged(path, fmt.Errorf("cell %d is not in its session's tree", c.id))
		}
	}
	clear(f.unreviewed)
	return nil
}

func (f *Forest) loadState(id int, body []byte, _ ...[]byte) error {
	if id != tombstonesRow {
		return json.Unmarshal(body, &f.state)
	}
	var row tombstones
	err := json.Unmarshal(body, &row)
	for _, hash := range row.Forgotten {
		f.forgotten[hash] = true
	}
	return err
}

func (f *Forest) loadCell(id int, body []byte, vectors ...[]byte) error {
	c := &cell{id: id, facts: map[int]bool{}}
	if err := errors.Join(json.Unmarshal(body, c), f.loadVector(vectors[0], &c.vector)); err != nil {
		return err
	}
	if f.cells[id] = c; len(c.Pieces) == 0 || slices.ContainsFunc(c.Drafts, func(m mention) bool { return m.Cell != id }) {
		return errors.New("it has no turns, or another cell's facts")
	}
	return nil
}

func (f *Forest) loadFact(id int, body []byte, vectors ...[]byte) error {
	x := &fact{id: id}
	if err := errors.Join(json.Unmarshal(body, x), f.loadVector(vectors[0], &x.vector), f.loadVector(vectors[1], &x.sceneVector)); err != nil {
		return err
	}
	if len(x.Mentions) == 0 || slices.ContainsFunc(x.Mentions, func(m mention) bool { return f.cells[m.Cell] == nil }) {
		return errors.New("a cell that it came from is missing")
	}
	f.store(x)
	return nil
}

func (f *Forest) loadVector(blob []byte, v *[]float32) (err error) {
	if *v, err = memfile.Vector(blob); err == nil && (*v != nil && len(*v) != f.state.Dimensions || *v == nil && !f.state.Unsettled) {
		err = fmt.Errorf("a vector has %d values, and the forest's have %d", len(*v), f.state.Dimensions)
	}
	return err
}
