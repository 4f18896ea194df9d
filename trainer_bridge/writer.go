package trainer_bridge

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/memroll/memroll/trajectory"
)

const zstdLevel = 1

var errClosed = errors.New("the batch file is already closed")

// A Writer writes one batch file, and keeps no group once it is written.
// It is not safe for concurrent use.
type Writer struct {
	out      output
	metadata Metadata
	schema   *arrow.Schema
	footer   []byte
	blocks   []block
}

// NewWriter starts a batch file on w.
func NewWriter(w io.Writer, m Metadata) (*Writer, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	md := m.encode()
	schema := arrow.NewSchema(fields(m.columns()), &md)
	head, footer, err := emptyFrame(schema)
	if err != nil {
		return nil, err
	}
	bw := &Writer{out: output{w: w}, metadata: m, schema: schema, footer: footer}
	if _, err := bw.out.Write(head); err != nil {
		return nil, err
	}
	return bw, nil
}

// Write adds a group. It refuses one that would be silently wrong to train on:
// a group of one, ids and logprobs of different lengths, a number that is not
// finite, a shared prefix that is not shared. So it does one of more than 268
// million ids, which no [Reader] would open. A refusal writes nothing, and the
// Writer stays usable.
//
// Ids and logprobs are stored untouched. In text, each byte that is not UTF-8
// becomes U+FFFD.
func (w *Writer) Write(g trajectory.Group) error {
	if err := checkGroup(g, w.metadata); err != nil {
		return err
	}
	rows, err := rowsOf(g, w.metadata)
	if err != nil {
		return err
	}
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	payload, err := ipc.GetRecordBatchPayload(e.encode(rows, w.schema), ipc.WithZstdLevel(zstdLevel), ipc.WithAllocator(&e.room))
	if err != nil {
		return fmt.Errorf("group %q: %w", g.ID, err)
	}
	defer payload.Release()
	start := w.out.size
	header, err := payload.WritePayload(&w.out)
	if err != nil {
		return w.out.fail(err)
	}
	w.blocks = append(w.blocks, block{start, int64(header), w.out.size - start - int64(header)})
	return nil
}

// Append adds every group of r, whose metadata must be the Writer's. The
// groups are copied as they are: not decompressed, and so not checked again.
// Only those of a file that lacks the newer columns are written anew.
func (w *Writer) Append(r *Reader) error {
	known := len(r.columns)
	if r.metadata != w.metadata || r.file.Schema().NumFields() != known {
		return errors.New("the groups come from a batch file with other metadata or columns")
	}
	if known < w.schema.NumFields() {
		return w.rewrite(r)
	}
	for _, b := range r.blocks {
		start, n := w.out.size, b.header+b.body
		if _, err := io.CopyN(&w.out, io.NewSectionReader(r.source, b.offset, n), n); err != nil {
			return w.out.fail(err)
		}
		w.blocks = append(w.blocks, block{start, b.header, b.body})
	}
	return nil
}

func (w *Writer) rewrite(r *Reader) error {
	for i := range r.Len() {
		g, err := r.Group(i)
		if err != nil {
			return err
		}
		if err := w.Write(g); err != nil {
			return err
		}
	}
	return nil
}

// Close finishes the file, which is unreadable until then. It does not close
// the underlying writer.
func (w *Writer) Close() error {
	if errors.Is(w.out.err, errClosed) {
		return nil
	}
	if _, err := w.out.Write(frameTail(w.footer, w.blocks)); err != nil {
		return err
	}
	w.out.err = errClosed
	return nil
}

// An output counts bytes, and takes no more after a failure, so that a file
// with half a group in it never gets a footer.
type output struct {
	w    io.Writer
	size int64
	err  error
}

func (o *output) Write(p []byte) (n int, err error) {
	if o.err == nil {
		n, o.err = o.w.Write(p)
		o.size += int64(n)
	}
	return n, o.err
}

func (o *output) fail(err error) error {
	if o.err == nil {
		o.err = err
	}
	return o.err
}
