package consolidate

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/progress"
)

// Summary is what a graph holds after a consolidation.
type Summary struct {
	Episodes int `json:"episodes"`
	// Right counts the episodes whose answer was right.
	Right int `json:"right"`
	// Reused counts the questions that needed no playing, and Failed those left without an episode.
	Reused int `json:"reused"`
	Failed int `json:"failed"`
	// Unjudged counts this run's replays on which the judge gave no verdict.
	Unjudged int `json:"unjudged,omitempty"`
	// TooLong counts this run's replays and requests for a skill that did not fit the context.
	TooLong int `json:"too_long,omitempty"`
	// A cluster has no skill if the model's reply could not be read, or no replay fitted.
	Clusters int     `json:"clusters"`
	Skills   []Skill `json:"skills"`
	// Usage is this run's alone, without the judge's.
	Usage memsys.Usage `json:"usage"`
}

// Skill is the best version of a skill.
type Skill struct {
	Text     string `json:"text"`
	Episodes int    `json:"episodes"`
	// Version counts from 0, among Versions.
	Version  int     `json:"version"`
	Versions int     `json:"versions"`
	Success  float64 `json:"success"`
	Tokens   int     `json:"tokens"`
	PEMS     float64 `json:"pems"`
}

func (s *Summary) count(g *fluxmem.Graph) {
	episodes := slices.DeleteFunc(g.Nodes(), func(n *fluxmem.Node) bool { return n.Episode == nil })
	s.Episodes = len(episodes)
	s.Right = lo.CountBy(episodes, func(n *fluxmem.Node) bool { return n.Episode.Verdict == fluxmem.Right })
	s.Skills = lo.Map(g.Skills(), func(versions []*fluxmem.Node, _ int) Skill {
		n := fluxmem.Best(versions)
		return Skill{n.Text, len(versions[0].Skill.Members), n.Version, len(versions), n.Skill.Success, n.Skill.Tokens, n.Skill.PEMS}
	})
}

// Print writes the summary for a terminal.
func (s Summary) Print(w io.Writer) error {
	var b strings.Builder
	if len(s.Skills) > 0 {
		table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "episodes\tversions\tkept\tright in replays\ttokens\tPEMS\tskill")
		for _, k := range s.Skills {
			fmt.Fprintf(table, "%d\t%d\t%d\t%.0f%%\t%d\t%.3f\t%.70s\n", k.Episodes, k.Versions, k.Version, 100*k.Success, k.Tokens, k.PEMS, progress.OneLine(k.Text))
		}
		_ = table.Flush() // a Builder cannot fail
	}
	fmt.Fprintf(&b, "%d episodes, %d of them right; %d skills for %d clusters\n", s.Episodes, s.Right, len(s.Skills), s.Clusters)
	fmt.Fprintf(&b, "%d model calls, and %d requests that got no usable JSON; %d questions were on record already, and %d failed\n", s.Usage.Calls, s.Usage.Unparsed, s.Reused, s.Failed)
	if s.Unjudged > 0 {
		fmt.Fprintf(&b, "%d replays got no verdict from the judge, and are in no score\n", s.Unjudged)
	}
	if s.TooLong > 0 {
		fmt.Fprintf(&b, "%d replays or requests for a skill did not fit the context, and were passed over\n", s.TooLong)
	}
	_, err := io.WriteString(w, b.String())
	return err
}
