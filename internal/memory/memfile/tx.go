package memfile

import (
	"cmp"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
)

// Tx is a transaction. It runs statements until one fails, and keeps that error,
// which then undoes all of them.
type Tx struct {
	Err  error
	file *File
	tx   *sql.Tx
}

// Exec runs a statement.
func (t *Tx) Exec(statement string, args ...any) {
	if t.Err == nil {
		_, t.Err = t.tx.Exec(statement, args...)
	}
}

func (t *Tx) scan(query string, into ...any) {
	if t.Err == nil {
		t.Err = t.tx.QueryRow(query).Scan(into...)
	}
}

// Rows calls read for each row of a table, in the order of the id, which must be
// the first of the columns. An error from read says that the file is damaged.
func (t *Tx) Rows(table, columns string, read func(id int, rest [][]byte) error) {
	if t.Err != nil {
		return
	}
	rows, err := t.tx.Query(`SELECT ` + columns + ` FROM ` + table + ` ORDER BY 1`)
	if err != nil {
		t.Err = err
		return
	}
	defer rows.Close()
	var id int
	rest, into := make([][]byte, strings.Count(columns, ",")), []any{&id}
	for i := range rest {
		into = append(into, &rest[i])
	}
	for t.Err == nil && rows.Next() {
		t.Err = rows.Scan(into...)
		if t.Err != nil {
			return
		}
		if err := read(id, rest); err != nil {
			t.Damaged("%s %d: %w", table, id, err)
		}
	}
	t.Err = cmp.Or(t.Err, rows.Err())
}

// Damaged fails the transaction with the input error of a file whose content makes no memory.
func (t *Tx) Damaged(format string, args ...any) {
	t.Err = cmp.Or(t.Err, t.file.damaged(fmt.Errorf(format, args...)))
}

// JSON returns v as the text of a column.
func (t *Tx) JSON(v any) string {
	b, err := json.Marshal(v)
	t.Err = cmp.Or(t.Err, err)
	return string(b)
}

// Blob returns a vector as little-endian float32s. It is never nil, so it is never NULL.
func Blob(vector []float32) []byte {
	blob, _ := binary.Append([]byte{}, binary.LittleEndian, vector) // only another type could fail
	return blob
}

// Vector undoes [Blob]. An empty blob gives nil.
func Vector(blob []byte) ([]float32, error) {
	if len(blob)%4 != 0 {
		return nil, fmt.Errorf("a stored vector has %d bytes, which is no multiple of 4", len(blob))
	}
	if len(blob) == 0 {
		return nil, nil
	}
	vector := make([]float32, len(blob)/4)
	_, err := binary.Decode(blob, binary.LittleEndian, vector)
	return vector, err
}
