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

// refusesBomb opens a file that unpacks to 10 GB, so a reader that went on would not finish.
func refusesBomb(t *testing.T, start, repeated, want string) {
	t.Helper()
	bomb := zstded(start) + strings.Repeat(zstded(strings.Repeat(repeated, 1<<18/len(repeated))), 40_000)
	if _, err := Open(save(t, "f", bomb), Options{}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestBombsAreRefusedEarly(t *testing.T) {
	refusesBomb(t, "\n"+`{"documents":[`, "{},", "f:2: the record has a list of more than 1000000 documents")
	refusesBomb(t, "[", "\n", "f:1: more than 16 MiB of white space")
	refusesBomb(t, "title\nshared_context_id,all_options\n\"", "a\n", "f:3: the row is larger than 1 MiB")
}

// The slow tests reach these limits through a file, which takes seconds under the race detector.
func TestARecordMayReachItsLimitsButNotPassThem(t *testing.T) {
	for want, e := range map[error]extent{errTooLarge: {size: maxRecordBytes - 2}, errTooMany: {values: maxValues - 1}} {
		_, at := e.advance([]byte("[0"))
		if _, past := e.advance([]byte(",")); at != nil || !errors.Is(past, want) {
			t.Errorf("at the limit: %v; past it: %v, want %v", at, past, want)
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
	if err != nil {
		t.Fatal(err)
	}
	return saveTable(t, table)
}

func saveTable(t *testing.T, table arrow.Table) string {
	t.Helper()
	var file bytes.Buffer
	if err := pqarrow.WriteTable(table, &file, 1000, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())); err != nil {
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
	list := array.NewListBuilder(memory.DefaultAllocator, arrow.FixedWidthTypes.Boolean)
	list.Append(true)
	list.ValueBuilder().(*array.BooleanBuilder).AppendValues(make([]bool, maxDocuments+1), nil)
	schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: list.Type()}}, nil)
	path := saveTable(t, array.NewTableFromSlice(schema, [][]arrow.Array{{list.NewArray()}}))
	if _, err := Open(path, Options{}); !errors.Is(err, errTooLong) || !strings.Contains(err.Error(), "f: row 1") {
		t.Errorf("got %v", err)
	}
}
