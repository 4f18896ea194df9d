package systems

import (
	"context"

	"github.com/memroll/memroll/internal/memory/memsys"
)

// fullContext gives every document, in order, for every question.
type fullContext struct{ documents []memsys.Document }

func (m *fullContext) Ingest(_ context.Context, documents []memsys.Document) (memsys.Usage, error) {
	m.documents = append(m.documents, documents...)
	return memsys.Usage{}, nil
}

func (m *fullContext) Forget(_ context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	m.documents = without(m.documents, sources)
	return memsys.Usage{}, nil
}

func (m *fullContext) Answer(context.Context, memsys.Query) (memsys.Answer, error) {
	return memsys.Answer{Units: whole(m.documents)}, nil
}

func (m *fullContext) Contents(context.Context) (memsys.Contents, error) {
	return memsys.Contents{Units: whole(m.documents)}, nil
}

func (m *fullContext) Close() error { return nil }
