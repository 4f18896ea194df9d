package datasets

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/textfile"
)

// csvHeader is where a table's header begins, and what separates its cells.
type csvHeader struct {
	offset, line int
	separator    rune
}

var csvColumn = regexp.MustCompile(`(?i)shared[_ -]?context[_ -]?id|all[_ -]?options`)

// findCSVHeader looks for the header of PersonaMem's questions, the one table
// that is read, below any title that a spreadsheet has put above it.
func findCSVHeader(in *bufio.Reader) (h csvHeader, ok bool) {
	head, _ := in.Peek(4096)
	if first := bytes.TrimLeft(head, byteOrderMark+" \t\r\n"); len(first) == 0 || first[0] == '{' || first[0] == '[' {
		return h, false
	}
	column := csvColumn.FindIndex(head)
	if column == nil {
		return h, false
	}
	h.offset = bytes.LastIndexByte(head[:column[0]], '\n') + 1
	h.line = bytes.Count(head[:h.offset], []byte("\n")) + 1
	if bytes.HasPrefix(head[h.offset:], []byte(byteOrderMark)) {
		h.offset += len(byteOrderMark)
	}
	line, _, _ := strings.Cut(string(head[h.offset:]), "\n")
	h.separator = slices.MaxFunc([]rune(",;\t|"), func(a, b rune) int {
		return strings.Count(line, string(a)) - strings.Count(line, string(b))
	})
	return h, true
}

// readCSV gives each row that is not blank as a record of strings. Columns are
// named in lower case, with underscores.
func readCSV(file string, in *bufio.Reader, h csvHeader, each func(record) error) error {
	_, _ = in.Discard(h.offset) // they are buffered
	bounded := &rowReader{in: in}
	r := csv.NewReader(bounded)
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = h.separator, -1, h.separator != '\t'
	var columns []string
	for lastLine := 0; ; {
		bounded.start = r.InputOffset()
		cells, err := r.Read()
		if bounded.tooLong() {
			return place{file: file, line: h.line + lastLine}.errorf("%w", errRowLength)
		} else if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return place{file: file, line: h.line + broken.StartLine - 1}.errorf("broken CSV: %w; copy or download the file again", broken.Err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return cannotRead(file, err)
		}
		line, _ := r.FieldPos(0)
		lastLine, _ = r.FieldPos(len(cells) - 1)
		lastLine += strings.Count(cells[len(cells)-1], "\n")
		row := record{at: place{file: file, line: h.line + line - 1}, fields: map[string]any{}}
		all := strings.Join(cells, " ")
		if _, err := textfile.Check([]byte(all)); err != nil {
			return row.at.errorf("%w", err)
		}
		switch {
		case blank(all):
			continue
		case columns == nil && strings.Contains(all, "\r"):
			return row.at.errorf("the lines end in CR alone; save the file with LF or CRLF")
		case columns == nil:
			named := map[string]bool{}
			for _, cell := range cells {
				name := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(cell, "-", " "))), "_")
				if name != "" && named[name] {
					return row.at.errorf("the column %s comes twice; remove one", quote(name))
				}
				columns, named[name] = append(columns, name), true
			}
			continue
		case len(cells) > len(columns) && !blank(strings.Join(cells[len(columns):], "")):
			return row.at.errorf("the row has %d cells, and the header %d; put quotes around a cell that holds %q", len(cells), len(columns), h.separator)
		}
		for i, cell := range cells[:min(len(cells), len(columns))] {
			row.fields[columns[i]] = cell
		}
		if err := each(row); err != nil {
			return err
		}
	}
}

// rowReader ends the input once a row is too long, as encoding/csv has no limit of its own.
type rowReader struct {
	in          io.Reader
	read, start int64 // start is the offset of the row
}

// tooLong allows for what encoding/csv reads ahead.
func (r *rowReader) tooLong() bool { return r.read-r.start > maxRowBytes+8<<10 }

func (r *rowReader) Read(p []byte) (int, error) {
	if r.tooLong() {
		return 0, io.EOF
	}
	n, err := r.in.Read(p)
	r.read += int64(n)
	return n, err
}
