package memforest

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/task"
)

// world is a forest, and what it should hold.
type world struct {
	spy
	*Forest
	path string // empty if it is not saved
	// Each turn has a secret of its own, which is its id.
	held      map[string]bool
	forgotten []string
	turns     int
}

func (w *world) session(t *rapid.T) (turns []task.Document) {
	pick := func(from string) string { return rapid.SampledFrom(strings.Fields(from)).Draw(t, "word") }
	name, day := pick("a b c d"), rapid.IntRange(0, 40).Draw(t, "day")
	for range rapid.IntRange(1, 8).Draw(t, "turns") {
		w.turns++
		secret := fmt.Sprintf("qq%dqq", w.turns)
		// The secret gets into texts, entity keys and domains; the rest repeats, in two wordings.
		who, verb, what := pick("Ada Bo Cy"), pick("likes visited"), pick("Lima Oslo tea")
		d := task.Document{ID: secret, Session: name, Speaker: pick("user assistant Uma"), Text: fmt.Sprintf(rapid.SampledFrom([]string{
			"%[1]s %[2]s %[3]s. %[1]s met X%[4]s.", "%[3]s %[2]s %[1]s. Someone %[4]s it.", "%[1]s %[2]s %[3]s on 2022-03-04. %[1]s %[2]s the %[4]s.", "%.0[1]s%[4]s?",
		}).Draw(t, "form"), who, verb, what, secret)}
		if day > 0 {
			d.Time = time.Date(2023, 1, day, 9, 0, 0, 0, time.UTC)
		}
		turns, w.held[secret] = append(turns, d), true
	}
	return turns
}

func (w *world) change(t *rapid.T) {
	switch op := rapid.IntRange(0, 4).Draw(t, "op"); {
	case op == 0:
		other := New(w.settings)
		for range rapid.IntRange(1, 4).Draw(t, "sessions") {
			w.ingest(t, other, w.session(t)...)
		}
		if rapid.Bool().Draw(t, "unsettled") {
			must(other.Add(t.Context(), w.session(t)))(t)
		}
		must(w.Merge(t.Context(), other, w.models().EmbedderName))(t)
	case op <= 2 && len(w.held) > 0:
		chosen, whole := rapid.SampledFrom(w.Turns()).Draw(t, "turn"), op == 2
		must(w.Forget(t.Context(), func(r Ref) bool {
			gone := r == chosen || whole && r.Session == chosen.Session
			if gone {
				delete(w.held, r.Turn)
				w.forgotten = append(w.forgotten, r.Turn)
			}
			return gone
		}))(t)
		w.heard = nil
	default:
		must(w.Add(t.Context(), slices.Concat(w.session(t), w.session(t))))(t)
	}
}

// check compares the forest with its file, and may go on from the file.
func (w *world) check(t *rapid.T) {
	sound(t, w.Forest)
	all, bytes := dump(w.Forest), ""
	if w.path != "" {
		back := must(Open(t.Context(), w.path, w.settings))(t)
		if bytes = string(must(os.ReadFile(w.path))(t)); dump(back) != all {
			t.Fatalf("the file has\n%s\nand the forest has\n%s", dump(back), all)
		}
		if rapid.Bool().Draw(t, "reopen") {
			w.Forest, back = back, w.Forest
		}
		must(0, back.Close())(t)
	}
	contents := strings.Join(texts(w.Contents()), "\n")
	for _, secret := range slices.Sorted(maps.Keys(w.held)) {
		// A bare question is no fact, and a cell that gave facts is not shown.
		if !strings.Contains(all, secret) || !strings.Contains(all, secret+"?") && !w.state.Pending && !strings.Contains(contents, secret) {
			t.Fatalf("%s is lost", secret)
		}
	}
	everything := all + bytes + strings.Join(w.heard, "\n")
	for _, secret := range w.forgotten {
		if strings.Contains(everything, secret) {
			t.Fatalf("%s was forgotten, and is still in the forest, its file or a prompt", secret)
		}
	}
}

func TestRandomInsertsDeletesAndMergesEqualAFullRebuild(t *testing.T) {
	t.Parallel()
	t.Run("in memory", func(t *testing.T) { changeAtRandom(t, randomForests, "") })
	// Fewer are saved, as a disk is slow.
	t.Run("saved", func(t *testing.T) { changeAtRandom(t, randomForests/6, t.TempDir()) })
}

// changeAtRandom checks that many forests, which are saved in dir unless it is empty.
func changeAtRandom(t *testing.T, forests int, dir string) {
	must(0, flag.Set("rapid.checks", fmt.Sprint(forests)))(t)
	saved, scenes := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		settings := defaults()
		settings.EntityFanout, settings.SceneFanout, settings.SummaryWords, settings.EntityWords = 3, 4, 20, 20
		w := &world{spy: spy{size: 32}, Forest: New(settings), held: map[string]bool{}}
		if dir != "" {
			saved++
			w.path = filepath.Join(dir, fmt.Sprint(saved))
			w.Forest = must(Create(t.Context(), w.path, settings))(t)
		}
		defer func() { _ = w.Close() }()
		for range 7 {
			w.change(t)
			// The models may then be left out, fail at a stage, or finish.
			if stage := rapid.SampledFrom([]string{"", "", "all", "extract", "compare", "summarise"}).Draw(t, "fails"); stage != "all" {
				down := errors.New("down")
				w.reply = func(c ask.Call) (string, error) {
					if c.Stage == stage && len(c.Prompt.String())%3 == 0 {
						return "", down
					}
					return "", nil
				}
				if _, err := w.Process(t.Context(), w.models()); err != nil && !errors.Is(err, down) {
					t.Fatal(err)
				}
				w.reply = nil
			}
			w.check(t)
		}
		w.process(t, w.Forest)
		w.check(t)
		incremental := dump(w.Forest)
		scenes += w.Counts().Scenes
		must(0, w.Close())(t)
		must(0, w.Rebuild(t.Context(), w.models().EmbedderName))(t)
		if w.process(t, w.Forest); dump(w.Forest) != incremental || w.calls["extract"] > 0 || w.calls["summarise"] < len(w.cells) {
			t.Fatalf("after the calls %v, a rebuild gave\n%s\nand not\n%s", w.calls, dump(w.Forest), incremental)
		}
	})
	if scenes == 0 {
		t.Error("no forest had a scene")
	}
}
