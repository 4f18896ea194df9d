package memfile

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Rows calls read for each row of a table, in the order of the id, which must be
// the first of the columns. An error from read says that the file is damaged.
func (f *File) Rows(tx *sql.Tx, table, columns string, read func(id int, rest [][]byte) error) error {
	rows, err := tx.Query(`SELECT ` + columns + ` FROM ` + table + ` ORDER BY 1`)
	if err != nil {
		return err
	}
	defer rows.Close()
	var id int
	rest, into := make([][]byte, strings.Count(columns, ",")), []any{&id}
	for i := range rest {
		into = append(into, &rest[i])
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := read(id, rest); err != nil {
			return f.Damaged(fmt.Errorf("%s %d: %w", table, id, err))
		}
	}
	return rows.Err()
}

// Writer runs statements until one fails, and keeps that error.
type Writer struct {
	Tx  *sql.Tx
	Err error
}

// Exec runs a statement, unless an earlier one has failed.
func (w *Writer) Exec(statement string, args ...any) {
	if w.Err == nil {
		_, w.Err = w.Tx.Exec(statement, args...)
	}
}

// JSON returns v as the text of a column.
func (w *Writer) JSON(v any) string {
	b, err := json.Marshal(v)
	w.Err = errors.Join(w.Err, err)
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
