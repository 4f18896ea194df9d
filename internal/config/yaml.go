package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	errorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	bareValue   = regexp.MustCompile("(?:: |- |[\\[,] ?)[*@`%]")
)

// parseYAML returns the root of a file's one document.
func parseYAML(file, text string) (*yaml.Node, error) {
	documents, err := decodeYAML(text)
	switch {
	case err != nil:
		return nil, explain(file, text, err)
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

// explain names the line and the likely cause of a syntax error. The library
// gives no line for some errors, and for others the start of their section, so
// the line is the first with which the text has the same error.
func explain(file, text string, err error) error {
	lines := strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, there := decodeYAML(strings.Join(lines[:i+1], ""))
		return there != nil && there.Error() == err.Error()
	})
	cause := errorPrefix.ReplaceAllString(err.Error(), "")
	switch {
	case strings.HasPrefix(strings.TrimLeft(lines[at], " "), "\t"):
		cause = "it is indented with a tab; use spaces"
	case strings.Contains(lines[max(0, at-1)]+lines[at], ":\u00a0"):
		cause = "a no-break space follows a colon here or just above; type a plain space"
	case strings.HasPrefix(lines[at], "```"):
		cause = "remove the Markdown fence"
	case bareValue.MatchString(lines[at]):
		cause += "; put quotes around a value that begins with *, @ or %"
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", file, at+1, cause)
}
