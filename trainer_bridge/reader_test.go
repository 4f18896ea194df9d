package trainer_bridge_test

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

func TestFormat1Opens(t *testing.T) {
	const path = "testdata/format1.arrow"
	groups := []trajectory.Group{runtest.Group(0), runtest.Group(2)}
	if _, err := os.Stat(path); err != nil && *update {
		must(t, os.WriteFile(path, write(t, runtest.Metadata(), groups...), 0o666))
	}
	file, err := os.ReadFile(path)
	must(t, err)
	wantGroups(t, file, groups...)
	r, err := open(file)
	must(t, err)
	if r.Metadata() != runtest.Metadata() {
		t.Errorf("metadata %+v", r.Metadata())
	}
}

func TestAFileWithNoOverflowedColumnJoinsOneWithIt(t *testing.T) {
	older, err := os.ReadFile("testdata/format1.arrow")
	must(t, err)
	r, err := open(older)
	must(t, err)
	wordy := runtest.Group(3)
	wordy.Members[3].Steps, wordy.Members[3].Overflowed = wordy.Members[3].Steps[:1], true
	var file bytes.Buffer
	w, err := trainer_bridge.NewWriter(&file, runtest.Metadata())
	must(t, err)
	must(t, w.Append(r))
	must(t, w.Write(wordy))
	must(t, w.Close())
	wantGroups(t, file.Bytes(), runtest.Group(0), runtest.Group(2), wordy)
}

// A draft is a batch file of one group that another Arrow writer will write.
type draft struct {
	metadata map[string]string
	fields   []arrow.Field
	columns  []arrow.Array
}

func newDraft(t *testing.T) *draft {
	r, err := ipc.NewFileReader(bytes.NewReader(write(t, runtest.Metadata(), runtest.Group(0))))
	must(t, err)
	rec, err := r.RecordBatchAt(0)
	must(t, err)
	return &draft{rec.Schema().Metadata().ToMap(), rec.Schema().Fields(), slices.Clone(rec.Columns())}
}

// set replaces a column, or adds one.
func (d *draft) set(t *testing.T, name string, typ arrow.DataType, values string) {
	column, _, err := array.FromJSON(memory.DefaultAllocator, typ, bytes.NewBufferString(values))
	must(t, err)
	i := slices.IndexFunc(d.fields, func(f arrow.Field) bool { return f.Name == name })
	if i < 0 {
		i, d.fields, d.columns = len(d.fields), append(d.fields, arrow.Field{}), append(d.columns, nil)
	}
	d.fields[i], d.columns[i] = arrow.Field{Name: name, Type: typ, Nullable: true}, column
}

func (d *draft) bytes(t *testing.T) []byte {
	md := arrow.MetadataFrom(d.metadata)
	schema := arrow.NewSchema(d.fields, &md)
	var buf bytes.Buffer
	w, err := ipc.NewFileWriter(&buf, ipc.WithSchema(schema))
	must(t, err)
	must(t, w.Write(array.NewRecordBatch(schema, d.columns, 8)))
	must(t, w.Close())
	return buf.Bytes()
}

func TestAnotherWritersFileWithAFurtherColumnOpens(t *testing.T) {
	d := newDraft(t)
	d.set(t, "weight", arrow.PrimitiveTypes.Int32, "[1,1,1,1,1,1,1,1]")
	wantGroups(t, d.bytes(t), runtest.Group(0))
}

func TestWrongFilesAreNamed(t *testing.T) {
	p := arrow.PrimitiveTypes
	for want, edit := range map[string]func(*draft){
		`batch format "3" is not one`:    func(d *draft) { d.metadata["memroll.format"] = "3" },
		`format 2 does not go with`:      func(d *draft) { d.metadata["memroll.format"] = "2" },
		"not a batch file":               func(d *draft) { d.metadata = nil },
		"has no memroll.temperature":     func(d *draft) { delete(d.metadata, "memroll.temperature") },
		`top_k is "many"`:                func(d *draft) { d.metadata["memroll.top_k"] = "many" },
		"column 24 is not store_size":    func(d *draft) { d.fields, d.columns = d.fields[:23], d.columns[:23] },
		"member has type int64":          func(d *draft) { d.set(t, "member", p.Int64, "[0,0,1,1,2,2,3,3]") },
		"row 2: member 2, step 0 is out": func(d *draft) { d.set(t, "member", p.Int32, "[0,0,2,2,1,1,3,3]") },
		"row 3: member 1, step 2 is out": func(d *draft) { d.set(t, "step", p.Int32, "[0,1,0,2,0,1,0,1]") },
		"row 1: the reward or advantage": func(d *draft) { d.set(t, "reward", p.Float64, "[1,0,0,0,0,0,0,0]") },
		"row 1: overflowed differs": func(d *draft) {
			d.set(t, "overflowed", arrow.FixedWidthTypes.Boolean, "[true,false,true,true,true,true,true,true]")
		},
		"column advantage has nulls":      func(d *draft) { d.set(t, "advantage", p.Float64, "[0,0,0,0,0,0,null,null]") },
		"row 4: it belongs to another":    func(d *draft) { d.set(t, "place", p.Int64, "[0,0,0,0,1,1,1,1]") },
		"chunk must be set":               func(d *draft) { d.set(t, "chunk", p.Int32, "[0,0,0,0,0,0,0,0]") },
		"first 4 prompt ids differ":       func(d *draft) { d.set(t, "shared_prefix_len", p.Int32, "[4,2,4,2,4,2,4,2]") },
		"2 completion ids but 0 logprobs": func(d *draft) { d.set(t, "logprobs", arrow.ListOf(p.Float32), "[[],[],[],[],[],[],[],[]]") },
	} {
		d := newDraft(t)
		edit(d)
		_, err := readAll(d.bytes(t))
		wantError(t, err, want)
	}
	for want, file := range map[string]string{"empty": "", "not a batch file": `{"id": "t1"}`, "cut short": "ARROW1"} {
		_, err := open([]byte(file))
		wantError(t, err, want)
	}
}

func TestEveryCutIsAnError(t *testing.T) {
	file := write(t, runtest.Metadata(), runtest.Group(0))
	for n := range file {
		if _, err := readAll(file[:n]); err == nil {
			t.Fatalf("the first %d of %d bytes were read as a batch", n, len(file))
		}
	}
}

func TestADamagedByteNeverChangesTheTokens(t *testing.T) {
	want := runtest.Group(0)
	file := write(t, runtest.Metadata(), want)
	for i := 0; i < len(file); i += damageStride {
		damaged := slices.Clone(file)
		damaged[i] ^= 0x55
		groups, _ := readAll(damaged)
		for _, g := range groups {
			if !reflect.DeepEqual(g, want) {
				t.Fatalf("damage at byte %d gave another group and no error:\n%+v", i, g)
			}
		}
	}
}

// damageStride is odd, to meet every byte of the format's 4- and 8-byte numbers.
const damageStride = 11

func FuzzReader(f *testing.F) {
	f.Add(write(f, runtest.Metadata(), runtest.Group(0)))
	f.Fuzz(func(t *testing.T, file []byte) {
		groups, err := readAll(file)
		if err != nil {
			return
		}
		r, err := open(file)
		must(t, err)
		write(t, r.Metadata(), groups...) // whatever is read is fit to be written
	})
}
