package datasets

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// shardNumber matches what differs between shards' names: counters and hashes.
var shardNumber = regexp.MustCompile(`[0-9a-f]{8,}|[0-9]+`)

var compressedSuffix = regexp.MustCompile(`\.(gz|gzip|zst|zstd)$`)

// readAll calls each for every record of the files that path stands for, and returns those files.
func readAll(path string, each func(record) error) ([]string, error) {
	files, err := findFiles(path)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := readRecords(file, each); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// findFiles returns the files that path stands for, in order of name and number.
func findFiles(path string) ([]string, error) {
	if path == "" {
		return nil, fault.Inputf("no task file was named")
	}
	if len(path) > 1 {
		path = strings.TrimSuffix(path, "/")
	}
	info, err := os.Stat(path)
	if err != nil {
		matches, _ := filepath.Glob(path)
		// A shell's * leaves out hidden files, such as the ._ files of macOS.
		matches = slices.DeleteFunc(matches, func(m string) bool { return filepath.Base(m)[0] == '.' && filepath.Base(path)[0] != '.' })
		if len(matches) > 0 {
			return byNumber(matches), nil
		}
		return nil, cannotRead(path, err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, cannotRead(path, err)
	}
	var files, series []string
	for _, e := range entries {
		name := compressedSuffix.ReplaceAllString(strings.ToLower(e.Name()), "")
		isData := slices.Contains([]string{".json", ".jsonl", ".ndjson", ".parquet"}, filepath.Ext(name))
		if !isData || e.IsDir() || name[0] == '.' || name[0] == '_' {
			continue
		}
		files = append(files, filepath.Join(path, e.Name()))
		series = append(series, shardNumber.ReplaceAllString(strings.TrimSuffix(name, filepath.Ext(name)), ""))
	}
	if len(files) == 0 {
		return nil, fault.Inputf("%s: the folder has no JSON, JSON Lines or Parquet files", path)
	}
	// Joining train-00000 to validation-00000 would put held-out questions
	// into training.
	if i := slices.IndexFunc(series, func(s string) bool { return s != series[0] }); i >= 0 {
		return nil, fault.Inputf("%s: %s and %s do not look like shards of one split; name a file, or a quoted glob",
			path, filepath.Base(files[0]), filepath.Base(files[i]))
	}
	if m := shardCount.FindStringSubmatch(filepath.Base(files[0])); m != nil {
		if want, _ := strconv.Atoi(m[1]); len(files) < want {
			return nil, fault.Inputf("%s: the folder has %d of %d shards; fetch the others, or name these with a quoted glob", path, len(files), want)
		}
	}
	return byNumber(files), nil
}

var (
	digits = regexp.MustCompile(`\d+`)
	// shardCount matches the end of a name such as train-00001-of-00004.
	shardCount = regexp.MustCompile(`\d-of-(\d{1,9})`)
)

// byNumber sorts names so that part-2 comes before part-10.
func byNumber(files []string) []string {
	padded := make(map[string]string, len(files))
	for _, file := range files {
		padded[file] = digits.ReplaceAllStringFunc(file, func(n string) string { return strings.Repeat("0", max(0, 20-len(n))) + n })
	}
	slices.SortFunc(files, func(a, b string) int { return cmp.Or(cmp.Compare(padded[a], padded[b]), cmp.Compare(a, b)) })
	return files
}
