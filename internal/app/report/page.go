package report

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// mostBytes bounds a report's file.
const mostBytes = 10_000_000

//go:embed page
var assets embed.FS

// page is what page/main.js is given.
type page struct {
	Title    string   `json:"title"`
	Tabs     []tab    `json:"tabs"`
	Warnings []string `json:"warnings"`
	// Groups lists those in the viewer, and Sampled says how they were chosen.
	Groups  []listing `json:"groups"`
	Sampled []string  `json:"sampled"`

	seeds comparison
}

func (p *page) warn(text string) {
	const most = 10
	if len(p.Warnings) == most {
		p.Warnings = append(p.Warnings, "There are more such problems; grpo verify lists all of a run's.")
	} else if len(p.Warnings) < most && !slices.Contains(p.Warnings, text) {
		p.Warnings = append(p.Warnings, text)
	}
}

type tab struct {
	Name     string    `json:"name"`
	Tiles    []tile    `json:"tiles"`
	Notes    []string  `json:"notes"`
	Sections []section `json:"sections"`
}

type tile struct {
	Label  string `json:"label"`
	Value  string `json:"value"`
	Detail string `json:"detail"`
}

type section struct {
	Title  string  `json:"title"`
	Charts []chart `json:"charts"`
	Tables []table `json:"tables"`
}

// add leaves out a section with nothing in it.
func (t *tab) add(s section) {
	s.Charts = slices.DeleteFunc(s.Charts, func(c chart) bool { return len(c.Lines)+len(c.Bars) == 0 && c.Empty == "" })
	if len(s.Charts)+len(s.Tables) > 0 {
		t.Sections = append(t.Sections, s)
	}
}

// chart has lines, or horizontal bars, or else says why it is empty.
type chart struct {
	Title   string `json:"title"`
	Caption string `json:"caption"`
	// Unit labels the axis of the values, and X the other one of lines.
	Unit string `json:"unit"`
	X    string `json:"x"`
	// Top, unless 0, is where the axis of the values ends.
	Top  float64 `json:"top"`
	Wide bool    `json:"wide"`

	Lines []line `json:"lines"`
	// Seeds are drawn thinly, each with the line of its colour, which is their mean.
	Seeds []line `json:"seeds"`
	// Stages are drawn across the lines.
	Stages []boundary `json:"stages,omitempty"`
	// Parts name the segments of each bar, and Whisker its interval.
	Parts   []key  `json:"parts"`
	Whisker string `json:"whisker"`
	Bars    []bar  `json:"bars"`
	Empty   string `json:"empty"`
}

// key is an entry of a legend. Color counts in the palette.
type key struct {
	Name  string `json:"name"`
	Color int    `json:"color"`
}

type line struct {
	key
	// A point is x and y, and perhaps the ends of an interval.
	Points [][]float64 `json:"points"`
}

type bar struct {
	Name string `json:"name"`
	// Values are by part, and stack to the left of zero if negative.
	Values []float64 `json:"values"`
	// Interval is an estimate and its two ends, if there is one.
	Interval []float64 `json:"interval"`
	Text     string    `json:"text"`
	// Seeds are the values that the estimate is the mean of.
	Seeds []float64 `json:"seeds"`
}

type table struct {
	Title string `json:"title"`
	// Rows begin with the header.
	Rows   [][]string `json:"rows"`
	Folded bool       `json:"folded"`
}

// pack returns v as JSON in gzip in base64, and the size of the JSON. No text
// in v can thus be read as markup.
func pack(v any) (string, int, error) {
	text, err := json.Marshal(v)
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(text) // a Buffer cannot fail
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(b.Bytes()), len(text), err
}

// html returns the file, with the groups as packed.
func (p *page) html(groups []string) ([]byte, error) {
	own, _, err := pack(p)
	var data strings.Builder
	for _, packed := range append([]string{own}, groups...) {
		fmt.Fprintf(&data, "<script type=\"application/gzip\">%s</script>\n", packed)
	}
	read := func(names ...string) (text string) {
		for _, name := range names {
			b, _ := assets.ReadFile("page/" + name)
			// A browser hashes text with its line ends normalized.
			text += strings.ReplaceAll(string(b), "\r\n", "\n")
		}
		return text
	}
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	style, script := read("style.css", "viewer.css"), read("dom.js", "charts.js", "viewer.js", "main.js")
	return []byte(strings.NewReplacer(
		"{{style}}", style, "{{style hash}}", hash(style), "{{script}}", script, "{{script hash}}", hash(script), "{{data}}", data.String(),
	).Replace(read("index.html"))), err
}
