package env_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/task"
)

var lookup = task.View{Env: task.Web, Questions: []string{"Where does Ada live?"}}

// site is a small web. Its calls are recorded only if fail is set.
type site struct {
	fail  func() error
	calls []string
}

func (s *site) call(asked string) error {
	if s.fail == nil {
		return nil
	}
	s.calls = append(s.calls, asked)
	return s.fail()
}

func (s *site) Search(_ context.Context, query string) (links []env.Link, _ error) {
	if strings.Contains(query, "Ada") {
		links = []env.Link{{Title: "Ada", URL: "https://pages.invalid/long", Snippet: "Her life."}, {Title: "Bo", URL: "https://pages.invalid/bo"}}
	}
	return links, s.call(query)
}

func (s *site) Open(_ context.Context, url string) (env.Page, error) {
	name, _, _ := strings.Cut(strings.TrimPrefix(url, "https://pages.invalid/"), "?")
	return map[string]env.Page{
		"hostile": {Text: hostile}, "dead": {Problem: "It is gone."},
		"long": {Text: strings.Repeat("1", 64) + strings.Repeat("2", 64) + "3"}, // a token for each digit
	}[name], s.call(url)
}

func browse(t *testing.T, change func(*env.Config)) (player, *site) {
	pt, s, c := parts(tokenizertest.New(t)), &site{fail: func() error { return nil }}, configured(change)
	pt.Tools, c.ChunkTokens = s, 64
	return player{t, must(must(env.New(c, pt)).Prepare(lookup)).Reset()}, s
}

func outcomes(r env.Result) (all string) {
	for _, a := range r.Actions {
		all += fmt.Sprintf("%s:%s ", a.Op, a.Outcome)
	}
	return strings.TrimSpace(all)
}

func TestGoldenWebPrompts(t *testing.T) {
	p, _ := browse(t, func(c *env.Config) { c.WebCalls = 2 })
	got := p.prompt()
	for _, completion := range []string{"<search>Ada</search><answer>x</answer>",
		"<create_memory>Ada has a page.</create_memory><read_memory>Ada</read_memory><update_scratchpad>Opened it.</update_scratchpad><open_url>https://pages.invalid/long</open_url>"} {
		p.say(completion)
		_, rest, _ := strings.Cut(p.prompt(), "# Question")
		got += "\n========\n# Question" + rest
	}
	p, _ = browse(t, func(c *env.Config) { released(c); c.Drop = []string{"memory"} })
	p.say("<open_url>https://pages.invalid/dead</open_url>")
	if got += "\n========\n" + p.prompt() + "\n"; *update {
		_ = os.WriteFile("testdata/web.txt", []byte(got), 0o644)
	}
	if got != string(must(os.ReadFile("testdata/web.txt"))) {
		t.Errorf("testdata/web.txt differs; if that is meant, run with -update:\n%s", got)
	}
}

func TestALongPageComesInPartsAndIsFetchedOnce(t *testing.T) {
	p, s := browse(t, nil)
	for _, c := range [][2]string{
		{"2", "No page is open."},
		{"https://pages.invalid/long 2", "Part 2 of 3\n<text>\n" + strings.Repeat("2", 64) + "\n</text>"},
		{"4", "The page ends with part 3."},
		{"3", "Part 3 of 3\n<text>\n3\n"},
		{"https://pages.invalid/long", "Part 1 of 3"},
		{"https://pages.invalid/blank", "The page has no text."},
		{"https://pages.invalid/dead", "It is gone."},
	} {
		p.say("<open_url>" + c[0] + "</open_url>")
		p.sees(c[1])
	}
	p.say("<search>nobody</search>")
	p.say("<read_memory>a step with no call keeps the result</read_memory>")
	p.sees("Nothing was found.", "Web calls left: 32.")
	if len(s.calls) != 4 {
		t.Errorf("called %q", s.calls)
	}
}

func TestAReplyHasOneMoveAndTheLimitAsksForTheAnswer(t *testing.T) {
	p, s := browse(t, func(c *env.Config) { c.WebCalls = 2 })
	for _, c := range [][2]string{
		{"<open_url>ftp://pages.invalid/</open_url><open_url>0</open_url><search></search>", "open_url:malformed open_url:malformed search:malformed"},
		{"<think><search>no</search></think><search>a</search><search>no</search><answer>no</answer><create_memory>x</create_memory>",
			"search:applied search:wrong_phase answer:wrong_phase create:applied"},
		{"<SEARCH>b</SEARCH>", "search:applied"},
		{"<search>no</search>", "search:wrong_phase"},
	} {
		if r := p.say(c[0]); outcomes(r) != c[1] || r.Answer != "" {
			t.Errorf("%s: %s", c[0], outcomes(r))
		}
	}
	p.sees("No web call is left. Answer now")
	if r := p.say("<search>no</search><answer>Lima</answer>"); r.Answer != "Lima" || !p.Done() || fmt.Sprint(s.calls) != "[a b]" {
		t.Errorf("%+v after %q", r, s.calls)
	}
	for completion, steps := range map[string]int{"<search>a</search>": 40 + 4, "<create_memory>a</create_memory>": 4} {
		if p, _ := browse(t, nil); len(strings.Fields(p.path(completion))) != steps {
			t.Errorf("%s does not take %d steps", completion, steps)
		}
	}
}

func TestACallsArgumentIsNoStandInForTheScratchpad(t *testing.T) {
	p, _ := browse(t, func(c *env.Config) { c.Drop = []string{"scratchpad"} })
	for _, call := range []string{"<search>Ada secret</search>", "<open_url>https://pages.invalid/long?secret</open_url>", "<open_url>https://pages.invalid/dead?secret</open_url>"} {
		p.say(call)
		p.misses("secret")
	}
}

func TestInATaskWithDocumentsWebTagsAreText(t *testing.T) {
	if got := outcomes(start(t, moves, nil).say("<search><create_memory>a</create_memory></search>")); got != "create:applied" {
		t.Error(got)
	}
}

func TestAWebTaskNeedsToolsAndATemplateThatShowsTheirResults(t *testing.T) {
	pt := parts(tokenizertest.New(t))
	pt.Tools = nil
	if _, err := must(env.New(configured(nil), pt)).Prepare(lookup); err == nil {
		t.Error("a web task was prepared with no tools")
	}
	pt.Templates = map[string]string{"act": "{{.Question}}"}
	if _, err := env.New(configured(nil), pt); err == nil || !strings.Contains(err.Error(), "{{.Last.Text}}") {
		t.Error(err)
	}
}
