package datasets

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Each file unpacks to 10 GB, so a reader that went on would not finish.
func TestBombsAreRefusedEarly(t *testing.T) {
	for _, c := range []struct{ start, repeated, want string }{
		{`{"id":"`, "a", "f:1: the record is larger than 128 MiB"},
		{"\n" + `{"documents":[`, "{},", "f:2: the record has a list of more than 1000000 documents"},
		{`{"a":[`, "[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],", "f:1: the record has more than 8000000 values"},
		{"[", "\n", "f:1: more than 16 MiB of white space"},
		{"title\nshared_context_id,all_options\n\"", "a\n", "f:3: the row is larger than 1 MiB"},
	} {
		bomb := zstded(c.start) + strings.Repeat(zstded(strings.Repeat(c.repeated, 1<<20/len(c.repeated))), 10_000)
		if _, err := Open(save(t, "f", bomb), Options{}); !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestTheLongestListIsAllowed(t *testing.T) {
	items := strings.Repeat("0,", maxDocuments-1) + "0]"
	if at, past := checkLimits([]byte("["+items)), checkLimits([]byte("[0,"+items)); at != nil || !errors.Is(past, errTooLong) {
		t.Errorf("at the limit: %v; past it: %v", at, past)
	}
}

func parquetOf(t *testing.T, rows string, columns ...arrow.Field) string {
	t.Helper()
	table, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(columns, nil), []string{rows})
	var file bytes.Buffer
	if err == nil {
		err = pqarrow.WriteTable(table, &file, 1000, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return save(t, "f", file.String())
}

func TestParquetGivesWhatJSONWould(t *testing.T) {
	_, want := load(t, save(t, "f", `{"question":"abc","answer":1234567.0}`), Options{})
	_, got := load(t, parquetOf(t, `[{"question":"YWJj","answer":1234567}]`,
		arrow.Field{Name: "question", Type: arrow.BinaryTypes.LargeBinary}, arrow.Field{Name: "answer", Type: arrow.PrimitiveTypes.Float64}), Options{})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestParquetsArrowSchemaIsNotRead(t *testing.T) {
	want, _ := load(t, "testdata/memagent.parquet", Options{})
	file := fixture(t, "memagent.parquet")
	at := strings.Index(file, "ARROW:schema") + 40
	if got, _ := load(t, save(t, "f", file[:at]+strings.Repeat("f", 200)+file[at+200:]), Options{}); got.Fingerprint() != want.Fingerprint() {
		t.Error("the tasks differ")
	}
}

func TestAPageMayNotClaimMoreThanItsFooterSays(t *testing.T) {
	file := fixture(t, "memagent.parquet")
	_, err := Open(save(t, "f", file[:7]+"\xfe\xff\xff\xff\x07"+file[8:]), Options{})
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "exceeds") {
		t.Errorf("got %v", err)
	}
}

func TestParquetKeepsTheLimits(t *testing.T) {
	path := parquetOf(t, `[{"a":[`+strings.Repeat("true,", maxDocuments)+`true]}]`, arrow.Field{Name: "a", Type: arrow.ListOf(arrow.FixedWidthTypes.Boolean)})
	if _, err := Open(path, Options{}); !errors.Is(err, errTooLong) || !strings.Contains(err.Error(), "f: row 1") {
		t.Errorf("got %v", err)
	}
}
