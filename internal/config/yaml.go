package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	tabIndent   = regexp.MustCompile(`(?m)^\t+`)
	spaceIndent = regexp.MustCompile(`(?m)^\t* +[^\s#]`)
	errorLine   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	bareValue   = regexp.MustCompile("(?:: |- |[\\[,] ?)[*@`%]")
)

// parseYAML returns the root of a file's one document.
func parseYAML(file, text string) (*yaml.Node, error) {
	documents, err := decodeYAML(text)
	// YAML forbids indenting with tabs, but with no spaces beside them they can mean only one thing.
	if err != nil && tabIndent.MatchString(text) && !spaceIndent.MatchString(text) {
		text = tabIndent.ReplaceAllStringFunc(text, func(tabs string) string { return strings.Repeat("    ", len(tabs)) })
		documents, err = decodeYAML(text)
	}
	switch {
	case err != nil:
		return nil, locate(file, text, err)
	case len(documents) == 0:
		return nil, fmt.Errorf("%s holds no settings", file)
	case len(documents) > 1:
		return nil, fmt.Errorf("%s:%d: the file holds more than one YAML document; join them", file, documents[1].Line)
	}
	return documents[0], nil
}

// decodeYAML returns the documents that are not empty.
func decodeYAML(text string) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			roots = append(roots, root)
		}
	}
}

// locate finds the line at which text first has the fault err. The library
// names no line for some faults, and for others the start of their section.
func locate(file, text string, err error) error {
	lines := strings.SplitAfter(text, "\n")
	start := errorLine.FindStringSubmatch(err.Error())
	if start == nil {
		start = []string{"", ""}
	}
	from, _ := strconv.Atoi(start[1])
	from = min(max(from, 1), len(lines))
	number := from + sort.Search(len(lines)-from, func(n int) bool {
		_, there := decodeYAML(strings.Join(lines[:from+n], ""))
		return there != nil && there.Error() == err.Error()
	})
	cause := strings.TrimPrefix(err.Error(), start[0])
	switch line := lines[number-1]; {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		cause = "it is indented with a tab, and other lines with spaces; use spaces"
	case strings.Contains(strings.Join(lines[max(0, number-2):number], ""), ":\u00a0"):
		cause = "a no-break space follows a colon here or just above; type a plain space"
	case strings.HasPrefix(line, "```"):
		cause = "remove the Markdown fence"
	case bareValue.MatchString(line):
		cause += "; put quotes around a value that begins with *, @ or %"
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", file, number, cause)
}
