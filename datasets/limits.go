package datasets

import (
	"bytes"
	"fmt"
)

// The limits on input, each far above real data.
const (
	maxRecordBytes = 128 << 20
	maxNesting     = 64
	// maxValues bounds a record's memory, as a value of two bytes takes many more once it is parsed.
	maxValues    = 8_000_000
	maxDocuments = 1_000_000 // and the items of any other list
	maxQuestions = 100_000
	maxGapBytes  = 16 << 20  // of white space between two records
	maxRowBytes  = 1 << 20   // in CSV
	maxWindow    = 512 << 20 // in zstd

	// In Parquet, no buffer is larger than maxPageBytes. Past smallBuffer, none is
	// more than maxRatio times the file, which is as far as zstd can pack.
	maxPageBytes  = 2 << 30
	smallBuffer   = 128 << 20
	maxRatio      = 1 << 15
	maxFixedBytes = 1 << 20 // of a value whose length is in the schema
)

var (
	errTooLarge  = fmt.Errorf("the record is larger than %d MiB", maxRecordBytes>>20)
	errTooDeep   = fmt.Errorf("the record is nested more than %d deep", maxNesting)
	errTooMany   = fmt.Errorf("the record has more than %d values", maxValues)
	errTooLong   = fmt.Errorf("the record has a list of more than %d documents or other items", maxDocuments)
	errRowLength = fmt.Errorf("the row is larger than %d MiB; look for a quote that is not closed", maxRowBytes>>20)
)

// extent finds where a JSON object or list ends, and keeps the limits before
// any memory is spent on its values. It stops early where the value cannot be
// whole, and leaves the complaint to the parser.
type extent struct {
	done                bool
	size, values, depth int
	commas              [maxNesting + 1]int32 // by depth
	inString, escaped   bool
	last                byte // the last mark outside strings
}

// advance takes the next bytes, and returns how many belong to the value.
func (e *extent) advance(buf []byte) (n int, err error) {
	for n < len(buf) && !e.done {
		if e.inString {
			n += e.passString(buf[n:])
			continue
		}
		c := buf[n]
		n++
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			e.inString = true
		case '{', '[':
			// An object after a value is the next line's record.
			e.done = e.depth > 0 && e.last != ':' && e.last != ',' && e.last != '['
			e.depth++
			if e.depth > maxNesting {
				return n, errTooDeep
			}
			e.values++
			e.commas[e.depth] = 0
		case ',':
			e.values++
			e.commas[e.depth]++
			if e.commas[e.depth] >= maxDocuments {
				return n, errTooLong
			}
		case '}', ']':
			e.depth--
			e.done = e.depth <= 0
		}
		e.last = c
	}
	e.size += n
	if e.size > maxRecordBytes {
		return n, errTooLarge
	} else if e.values > maxValues {
		return n, errTooMany
	}
	return n, nil
}

// passString goes to just past the next quote, or to the end of buf.
func (e *extent) passString(buf []byte) int {
	if e.escaped {
		e.escaped = false
		return 1
	}
	text, _, quoted := bytes.Cut(buf, []byte(`"`))
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		e.done = true
		return i + 1
	}
	escaping := false
	for i := len(text) - 1; i >= 0 && text[i] == '\\'; i-- {
		escaping = !escaping
	}
	if !quoted {
		e.escaped = escaping
		return len(buf)
	}
	e.inString = escaping
	return len(text) + 1
}

// checkLimits says which limit a JSON object or list is past, if any.
func checkLimits(raw []byte) error {
	_, err := new(extent).advance(raw)
	return err
}
