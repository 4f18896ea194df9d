package datasets

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/memroll/memroll/internal/platform/fault"
)

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return b.String()
}

var zstdWriter, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<16))

func zstded(s string) string { return string(zstdWriter.EncodeAll([]byte(s), nil)) }

func TestAFileAsPeopleSaveItGivesTheSameTasks(t *testing.T) {
	for _, name := range []string{"tasks_v1.jsonl", "2wiki.jsonl", "musique.jsonl"} {
		clean := fixture(t, name)
		array := "[" + strings.ReplaceAll(strings.TrimSpace(clean), "\n", ",") + "]"
		var indented bytes.Buffer
		_ = json.Indent(&indented, []byte(array), "", "\t")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(array)
		want, wantTasks := load(t, "testdata/"+name, Options{})

		for how, content := range map[string]string{
			"byte-order marks":      byteOrderMark + strings.ReplaceAll(clean, "\n", "\n"+byteOrderMark),
			"CRLF and blank lines":  "\r\n" + strings.ReplaceAll(clean, "\n", "\r\n \r\n"),
			"no last newline":       strings.TrimSpace(clean),
			"an array":              array,
			"an indented array":     indented.String(),
			"indented objects":      strings.ReplaceAll(clean, `,"`, ",\n  \""),
			"UTF-16LE":              little,
			"UTF-16BE":              big,
			"gzip of UTF-16":        gzipped(little),
			"joined gzip files":     gzipped(clean[:100]) + gzipped(clean[100:]),
			"NaN, as pandas has it": strings.ReplaceAll(clean, `"answers":[]`, `"answers":NaN`),
			"milliseconds":          strings.ReplaceAll(clean, `"2023-05-08T13:56:00Z"`, `1683554160000`),
			"gzip":                  gzipped(clean),
			"zstd":                  zstded(byteOrderMark + array),
			"no format":             strings.ReplaceAll(clean, `"format":1,`, ""),
			"nulls":                 strings.ReplaceAll(clean, `"answers":[]`, `"answers":null,"evidence":null`),
			"capitals":              strings.ReplaceAll(clean, `"diary"`, `" Diary"`),
			"spaces around a title": strings.ReplaceAll(clean, `"context":[["`, `"context":[[" `),
			"a single answer":       strings.ReplaceAll(clean, `["2022"]`, `"2022"`),
			"a number":              strings.ReplaceAll(clean, `["2022"]`, `2022`),
			"a float":               strings.ReplaceAll(clean, `["2022"]`, `[2022.0]`),
			"a time with no zone":   strings.ReplaceAll(clean, `2023-05-08T13:56:00Z`, `2023/05/08 13:56`),
			"a time in words":       strings.ReplaceAll(clean, `2023-05-08T13:56:00Z`, `May 8, 2023 1:56 PM`),
		} {
			got, tasks := load(t, save(t, "data.parquet", content), Options{})
			if !reflect.DeepEqual(tasks, wantTasks) || got.Fingerprint() != want.Fingerprint() {
				t.Errorf("%s with %s: got %+v", name, how, tasks)
			}
		}
	}
}

func TestShards(t *testing.T) {
	want, wantTasks := load(t, "testdata/tasks_v1.jsonl", Options{})
	first, second, _ := strings.Cut(fixture(t, "tasks_v1.jsonl"), "\n")
	dir := filepath.Dir(save(t, "2wiki-train-0-0a1b2c3d.jsonl", first))
	put := func(name, content string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	put("2wiki-train-1-ffee0011.jsonl", second)
	put("README.md", "words")
	for _, path := range []string{dir, dir + "/", dir + "/*train*"} {
		if got, tasks := load(t, path, Options{}); got.Fingerprint() != want.Fingerprint() || !reflect.DeepEqual(tasks, wantTasks) {
			t.Errorf("%s: got %+v", path, tasks)
		}
	}
	put("2wiki-dev-0-0a1b2c3d.jsonl", second)
	if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), "shards of one split") {
		t.Errorf("two splits in a folder: got %v", err)
	}
}

func TestShardsGoByNumberAndNoneMayBeMissing(t *testing.T) {
	want, _ := load(t, "testdata/tasks_v1.jsonl", Options{})
	first, second, _ := strings.Cut(fixture(t, "tasks_v1.jsonl"), "\n")
	dir := filepath.Dir(save(t, "._part-9-of-11.jsonl", "\x00\x05"))
	for name, content := range map[string]string{"part-9-of-11.jsonl": first, "part-10-of-11.jsonl.zstd": zstded(second)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := load(t, dir+"/*", Options{}); got.Fingerprint() != want.Fingerprint() {
		t.Errorf("read in the order %q", got.Files())
	}
	if _, err := Open(dir, Options{}); !fault.IsInput(err) || !strings.Contains(err.Error(), "has 2 of 11 shards") {
		t.Errorf("got %v", err)
	}
}

func TestBadInputGetsOneLineWithItsPlace(t *testing.T) {
	tasks, hotpot, musique := fixture(t, "tasks_v1.jsonl"), fixture(t, "hotpot.json"), fixture(t, "musique.jsonl")
	first, second, _ := strings.Cut(tasks, "\n")
	edit := func(s, old, new string) string { return strings.Replace(s, old, new, 1) }
	const verl = `{"context":"x","prompt":[{"role":"user","content":["a?","b?"]}],"reward_model":{"ground_truth":[["a"]]}}`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tasks)
	for want, content := range map[string]string{
		`f:2: the text is not UTF-8`:                                 edit(wide, "C\x00l\x00", "\x00\xd8l\x00"),
		`f:1: the text is not UTF-8`:                                 "\xff\xfe\x00\x00{\x00\x00\x00}\x00\x00\x00",
		`f:1: the text is not UTF-8: it has a NUL byte, as UTF-16 w`: wide[2:],
		`f:1: the file ends inside this record`:                      tasks[:strings.Index(tasks, "ë")+1],
		`f:2: broken JSON: the key "id" comes twice`:                 edit(tasks, `"id":"t2",`, `"id":"t2","id":"t3",`),
		`f:1: broken JSON: a comma follows the last item`:            edit(tasks, `["2022"]`, `["2022", ]`),
		`f:2: the text is not UTF-8; save`:                           wide[:len(wide)-1],
		`f: this is compressed with bzip2`:                           "BZh91AY",
		`f: this is compressed twice`:                                gzipped(gzipped(tasks)),
		`f: this is a tar archive`:                                   gzipped("a" + strings.Repeat("\x00", 256) + "ustar" + strings.Repeat("\x00", 300)),
		`f: this is a web page`:                                      "<!DOCTYPE html>",
		`f: unpacking it needs a window of more than 512 MiB`:        "\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00",
		`f: the file is empty`:                                       " \n",
		`f: there are no records`:                                    "[]",
		`f:2: the file ends inside this record`:                      tasks[:len(tasks)-20],
		`f:5: record 2: the file ends inside`:                        hotpot[:len(hotpot)-20],
		`f:8: the file ends before its array does`:                   edit(hotpot, "}\n]\n", "}\n"),
		`f:1: broken JSON: invalid character '\n' in string`:         first[:70] + "\n" + second,
		`f:2: broken JSON in the record that begins on line 1`:       first[:len(first)-1] + "\n" + second,
		`f:6: record 2: broken JSON`:                                 edit(hotpot, `["Ben Oak", 0]`, `['Ben Oak', 0]`),
		`f:9: found "[" after the end of the array`:                  hotpot + hotpot,
		`where a comma should follow record 1`:                       edit(hotpot, "]]]},", "]]]}"),
		`f:1: found "id,question" where a JSON object`:               "id,question\n",
		`f:7: record 2: the text is not UTF-8`:                       edit(hotpot, "ë", "\xeb"),
		`f: the compressed file is cut short`:                        gzipped(tasks)[:100],
		`f: the compressed file is cut`:                              zstded(tasks)[:100],
		`f: the Parquet file is cut short or damaged`:                fixture(t, "hotpot.parquet")[:900],
		`f: Parquet cannot be read`:                                  gzipped(fixture(t, "hotpot.parquet")),
		`f: this is a Git LFS pointer`:                               "version https://git-lfs.example/spec\n",
		`f:1: the record is nested more than 64 deep`:                `{"a":` + strings.Repeat("[", 100),
		`f:1: unknown format, with the fields ["a\nb"]`:              `{"a\nb":1}`,
		`f:3: "format" is 4, and this version`:                       tasks + `{"format":4,"documents":7}`,
		`f:3: duplicate task id "t1", first used at`:                 tasks + first,
		`f:1: duplicate document id "d1"`:                            edit(tasks, `"d2"`, `"d1"`),
		`f:1: duplicate question id "q1"`:                            edit(tasks, `"q2"`, `"q1"`),
		`f:2: "id" is missing`:                                       edit(tasks, `"id":"t2",`, ""),
		`f:2: "documents[0].text" is missing`:                        edit(tasks, `"text":"Cleo`, `"body":"Cleo`),
		`f:1: question "q1" has no answers; add "answers"`:           edit(tasks, `"answers"`, `"answer"`),
		`f:1: question "q1" has a blank answer`:                      edit(tasks, `["2022"]`, `[" "]`),
		`f:1: "questions[0].answers[0]" is true; it should be text`:  edit(tasks, `["2022"]`, `[true]`),
		`f:1: question "q1" has the evidence "d9"`:                   edit(tasks, `["d1"]`, `["d9"]`),
		`f:1: "documents[0].time" is "01/02/2024"`:                   edit(tasks, "2023-05-08T13:56:00Z", "01/02/2024"),
		`f:5: record 2: duplicate id "h1"`:                           edit(hotpot, `"h2"`, `"h1"`),
		`f:5: record 2: "answer" is missing`:                         edit(hotpot, `"answer": "1987",`, ""),
		`f:2: record 1: "context" is missing`:                        edit(hotpot, `"context"`, `"contexts"`),
		`f:2: record 1: "context[1]" is a list of 1`:                 edit(hotpot, `"Ben Oak", ["Ben`, `["Ben`),
		`f:1: "paragraphs[0].paragraph_text" is missing`:             edit(musique, "paragraph_text", "text"),
		`f: no record can be used: skipped a question that MuSiQue`:  edit(musique, `"answerable":true`, `"answerable":false`),
		`"reward_model.ground_truth" has answers for 1 questions, b`: verl,
		`f:1: "context" is missing, so there is nothing to read`:     edit(verl, "context", "ability"),
	} {
		_, err := Open(save(t, "f", content), Options{})
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
	if _, err := Open("testdata/absent", Options{}); !fault.IsInput(err) {
		t.Errorf("a missing file: got %v", err)
	}
}

func TestDamagedParquetNeverPanics(t *testing.T) {
	clean, refused := fixture(t, "atommem.parquet"), 0
	for i := 4; i < len(clean); i += 13 {
		damaged := []byte(clean)
		damaged[i] ^= 0x55
		s, err := Open(save(t, "f", string(damaged)), Options{})
		if err == nil {
			_ = s.Close() // Parquet has no checksums by default
		} else if refused++; !fault.IsInput(err) || strings.Contains(err.Error(), "\n") {
			t.Errorf("byte %d: not one line about input: %q", i, err)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestAMisspeltFieldIsNoted(t *testing.T) {
	s, _ := load(t, save(t, "f", strings.Replace(fixture(t, "tasks_v1.jsonl"), "evidence", "evidense", 1)), Options{})
	wantNote(t, s, `ignored the unknown field "evidense"`)
}
