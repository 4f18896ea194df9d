package systems

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// WithDiary puts a small kind that saves in the place of memforest and
// memforest-emb, for one test that is not parallel. It takes
// systems.memforest.beam for its one setting that does not change a build.
func WithDiary(t *testing.T) {
	for _, name := range []string{"memforest", "memforest-emb"} {
		old := kinds[name]
		t.Cleanup(func() { kinds[name] = old })
		kinds[name] = kind{
			prompts: "Note", saves: "memforest", queryOnly: []string{"beam"}, budget: func(*parts) budget { return budget{} },
			open: func(ctx context.Context, p *parts, a memsys.Attempt) (memsys.Memory, error) {
				file, err := memfile.Open(ctx, a.Saved, memfile.Format{Kind: "diary", Version: 1, Schema: `CREATE TABLE pages (page BLOB)`})
				if err != nil {
					return nil, err
				}
				m := &diary{file: file, model: p.asker(a)}
				return m, file.View(ctx, func(tx *sql.Tx) error {
					return file.Rows(tx, "pages", "rowid, page", func(_ int, rest [][]byte) error {
						m.pages = append(m.pages, page{})
						return json.Unmarshal(rest[0], &m.pages[len(m.pages)-1])
					})
				})
			},
		}
	}
}

// diary keeps each document as it is, after one request for JSON about it.
type diary struct {
	fullContext
	file  *memfile.File
	model ask.Model
	pages []page
}

type page struct {
	Source memsys.Source
	Text   string
	Usage  memsys.Usage
}

func (m *diary) Ingest(ctx context.Context, documents []memsys.Document) (u memsys.Usage, err error) {
	for _, d := range documents {
		if i := slices.IndexFunc(m.pages, func(p page) bool { return p.Source == d.Source }); i >= 0 {
			u.Add(m.pages[i].Usage)
			continue
		}
		ctx, meter := ask.Meter(ctx)
		if _, _, err := ask.JSON[struct{}](ctx, m.model, ask.Call{Prompt: ask.Text("Note: ").Data(d.Text)}, nil); err != nil {
			return u, err
		}
		raw, _ := json.Marshal(page{d.Source, d.Text, meter.Usage()})
		if err := m.file.Update(ctx, func(tx *sql.Tx) error { _, err := tx.Exec(`INSERT INTO pages VALUES (?)`, raw); return err }); err != nil {
			return u, err
		}
		u.Add(meter.Usage())
	}
	m.documents = append(m.documents, documents...)
	return u, nil
}

func (m *diary) Close() error { return m.file.Close() }
