package systems

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/factory/recent"
	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/settings"
)

// WithDiary puts a small kind that saves in the place of memforest and
// memforest-emb, for one test that is not parallel. It takes
// systems.memforest.beam for its one setting that does not change a build.
func WithDiary(t *testing.T) {
	old := kindsOf
	t.Cleanup(func() { kindsOf = old })
	kindsOf = func(table Table) map[string]Kind {
		kinds := old(table)
		for _, name := range []string{"memforest", "memforest-emb"} {
			kinds[name] = Kind{section: "memforest", Factory: factory.Factory{Name: name, Prompts: "Note", Saves: factory.SavesDocuments, Open: openDiary}}
		}
		return kinds
	}
}

// WithRecent adds the toy system to the table, for one test that is not parallel.
func WithRecent(t *testing.T) {
	old := kindsOf
	t.Cleanup(func() { kindsOf = old })
	kindsOf = func(table Table) map[string]Kind {
		kinds := old(table)
		kinds["recent"] = Kind{section: "recent", Factory: settings.Default[recent.Settings]().Factories()[0]}
		return kinds
	}
}

func openDiary(ctx context.Context, p *factory.Parts, a memsys.Attempt) (factory.Memory, error) {
	m := &diary{model: p.Caller.For(a)}
	file, err := memfile.Open(ctx, a.Saved, memfile.Format{Kind: "diary", Version: 1, Schema: `CREATE TABLE pages (page BLOB)`}, true, func(tx *memfile.Tx) {
		tx.Rows("pages", "rowid, page", func(_ int, rest [][]byte) error {
			m.pages = append(m.pages, page{})
			return json.Unmarshal(rest[0], &m.pages[len(m.pages)-1])
		})
	})
	m.file = file
	return m, err
}

// diary keeps each document as it is, after one request for JSON about it.
type diary struct {
	memsys.Documents
	file  *memfile.File
	model ask.Model
	pages []page
}

type page struct {
	Source memsys.Source
	Text   string
	Usage  memsys.Usage
}

func (m *diary) Ingest(ctx context.Context, documents []memsys.Document) error {
	for _, d := range documents {
		if i := slices.IndexFunc(m.pages, func(p page) bool { return p.Source == d.Source }); i >= 0 {
			ask.Charge(ctx, m.pages[i].Usage)
			continue
		}
		noting, used := ask.Meter(ctx)
		if _, _, err := ask.JSON[struct{}](noting, m.model, ask.Call{Prompt: ask.Text("Note: ").Data(d.Text)}, nil); err != nil {
			return err
		}
		raw, _ := json.Marshal(page{d.Source, d.Text, *used})
		if err := m.file.Update(ctx, func(tx *memfile.Tx) { tx.Exec(`INSERT INTO pages VALUES (?)`, raw) }); err != nil {
			return err
		}
		ask.Charge(ctx, *used)
	}
	return m.Documents.Ingest(ctx, documents)
}

func (m *diary) Answer(context.Context, memsys.Query) (memsys.Answer, error) {
	return memsys.Answer{Units: memsys.Units(m.Documents)}, nil
}

func (m *diary) Close() error { return m.file.Close() }
