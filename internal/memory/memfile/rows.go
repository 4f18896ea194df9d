package memfile

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// Each calls scan for each row that a query gives.
func Each(tx *sql.Tx, query string, scan func(*sql.Rows) error, args ...any) error {
	rows, err := tx.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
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
	blob := make([]byte, 0, 4*len(vector))
	for _, x := range vector {
		blob = binary.LittleEndian.AppendUint32(blob, math.Float32bits(x))
	}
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
	for i := range vector {
		vector[i] = math.Float32frombits(binary.LittleEndian.Uint32(blob[4*i:]))
	}
	return vector, nil
}
