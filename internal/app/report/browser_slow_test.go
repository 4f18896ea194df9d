//go:build slow

package report

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// browser is a tab of Chromium, and all that its page requested or complained of.
type browser struct {
	*testing.T
	ctx    context.Context
	mu     sync.Mutex
	events []string
}

func newBrowser(t *testing.T) *browser {
	path := ""
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
		}
	}
	if path == "" {
		t.Skip("put chromium or google-chrome on PATH to run this test")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &browser{T: t, ctx: ctx}
	if err := chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			b.events = append(b.events, "request for "+e.Request.URL)
		case *runtime.EventExceptionThrown:
			b.events = append(b.events, fmt.Sprintf("exception %+v", e.ExceptionDetails.Exception))
		case *log.EventEntryAdded:
			b.events = append(b.events, e.Entry.Text)
		}
	}); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

// expect waits until a script's value, as text, is want.
func (b *browser) expect(script, want string) {
	b.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
			"(async (all) => String(await ("+script+")))((s) => [...document.querySelectorAll(s)])", chromedp.EvalAwaitPromise))
		if err == nil && got == want {
			return
		} else if time.Now().After(deadline) {
			b.Fatalf("%s: got %q (%v), want %q; events: %q", script, got, err, want, b.taken())
		}
	}
}

func (b *browser) taken() (events []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	events, b.events = b.events, nil
	return events
}

// inspect opens every fold, and checks that what is there is text and fits the window.
func (b *browser) inspect() {
	b.Helper()
	b.expect(`new Promise((done) => { const n = all("details:not([open])").map((d) => (d.open = true)).length; setTimeout(done, 50, n); })`, "0")
	b.expect(`all("details:not([open]), details:not(:has(.folded)), .plot:not(:has(svg))").length`, "0")
	b.expect(`all("main :is(script, img, iframe, a, style, link), [onerror], [onfocus], [onload]").length + " " + window.hacked`, "0 undefined")
	b.expect(`/[\u001b\u202e\u2028]|undefined|NaN/.exec(document.title + all("header, main").map((n) => n.textContent))`, "null")
	b.expect(`all("main").some((m) => m.textContent.includes('</script><script>hacked=1</script>') && m.textContent.includes("⟨U+2028⟩⟨U+202E⟩"))`, "true")
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	b.expect(`all(".plot > svg").flatMap((chart) => {
		const boxes = [...chart.querySelectorAll("text")].map((t) => [t.textContent, t.getBoundingClientRect()]);
		return boxes.filter(([, a], i) => boxes.slice(0, i).some(([, b]) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).map(([text]) => text);
	})`, "")
}

func TestInChromiumSeedsTermsAndEpisodesAreDrawnAsText(t *testing.T) {
	b := newBrowser(t)
	const hostile = "</script><script>hacked=1</script>"
	function, _ := hook(t, "reward.function", "pay", `def pay(t): return {"`+hostile+`": -3}`)
	c := corridor(t, hostile+"\u2028\u202e", function, "eval.seeds=2")
	dirs := []string{rollOut(t, c), evaluate(t, c)}
	c.Seed++
	b.do(chromedp.Navigate("file://" + report(t, Options{Dirs: append(dirs, rollOut(t, c))}).Written.Out))
	b.expect(`all("figure").filter((f) => f.textContent.includes("Term: `+hostile+`")).map((f) => f.querySelectorAll(".seed").length)`, "2")

	b.do(chromedp.Click(chromedp.CSS(`nav a[href="#evaluation"]`)))
	b.expect(`all(".tick").length + " " + all(".plot rect title").map((n) => n.textContent)`, "2 reward: -5 mean reward of an episode")

	b.do(chromedp.Click(chromedp.CSS(`nav a[href="#trajectories"]`)))
	b.expect(`all(".column")[0].textContent.includes("actionleftreward-2.5") + " " + all(".sign, .question, .gold").length`, "true 0")
	b.inspect()
	if events := b.taken(); len(events) != 1 {
		t.Errorf("the page did more than load: %q", events)
	}
}

func TestInChromiumTheViewerWorksAndHostileTextStaysText(t *testing.T) {
	b := newBrowser(t)
	trap := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer trap.Close()
	hostile := `</script><script>hacked=1</script><!--"'><img src=` + trap.URL + `/img onerror=hacked=1><svg onload=hacked=1>" autofocus onfocus="hacked=1` +
		"{{script}}\u2028\u202e\u001b[31m."
	first, second := scripted.Task(0), scripted.Task(1)
	second.ID, second.Documents[0].Title, second.Questions[0].Category = hostile, hostile, hostile
	second.Questions[1].Text += hostile
	second.Questions[1].Answers = append(second.Questions[1].Answers, hostile)
	c := simulate(t, taskFile(t, first, second), func(c simvllm.Call) string {
		return fmt.Sprintf("<think>%[1]s</think><create_memory>%[1]s</create_memory><update_scratchpad>%[1]s</update_scratchpad>%s", hostile, scripted.Fallible(c))
	}, "env.chunk_documents=1", "rollout.groups_per_batch=1", "tasks.shuffle=false", "eval.systems=crud,rag")
	run, evaluation := filepath.Join(t.TempDir(), "<img src=x onerror=hacked=1>\u202e"), evaluate(t, c)
	if err := os.Rename(rollOut(t, c), run); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(run, runfolder.AsideFile), fmt.Sprintf(`{"format":1,"place":9,"kind":"failed","reason":%s}`, strings.ReplaceAll(fmt.Sprintf("%+q", hostile), `\x1b`, `\u001b`)))
	out := report(t, Options{Dirs: []string{run, trained(t, t.TempDir()), evaluation}, Out: filepath.Join(t.TempDir(), File)}).Written.Out

	b.do(chromedp.Navigate("file://" + out))
	b.expect(`all("nav a").map((a) => a.textContent)`, "Training,Evaluation,Trajectories")
	b.expect(`all(".plot > svg").length > 8`, "true")
	b.do(chromedp.Focus(chromedp.CSS(".plot > svg")), chromedp.KeyEvent(kb.End))
	b.expect(`all(".readout")[0].textContent.includes("0.75 [0.505, 0.995]")`, "true")

	b.do(chromedp.Click(chromedp.CSS(`nav a[href="#trajectories"]`)))
	b.expect(`all(".group")[0].dataset.group + " " + all(".member").length + " " + all(".heads > div").length`, "g000001 4 2")
	b.do(chromedp.Click(chromedp.CSS(`.member[aria-pressed="false"]`)))
	b.expect(`all(".heads > div").length + " " + all(".stage").length`, "3 5")
	b.expect(`all(".stage .chunk mark:not(.tag)").map((m) => m.textContent)`, "Ada1 lives in Lima1.,Bo1 lives in Oslo1.")
	b.expect(`all(".action .text")[0].textContent.includes("{{script}}⟨U+2028⟩⟨U+202E⟩⟨U+001B⟩[31m.")`, "true")
	b.do(chromedp.KeyEvent("["))
	b.expect(`all(".group")[0].dataset.group + " " + location.hash`, "g000000 #trajectories/0")
	b.do(chromedp.Click(chromedp.CSS(`[aria-label="Next group"]`)))
	b.expect(`all(".group")[0].dataset.group`, "g000001")

	for _, width := range []int64{1280, 380} {
		b.do(chromedp.EmulateViewport(width, 900))
		for _, tab := range []string{"#training", "#evaluation", "#trajectories"} {
			b.do(chromedp.Click(chromedp.CSS(`nav a[href="` + tab + `"]`)))
			b.expect(`all('[aria-current="page"]')[0].hash`, tab)
			b.inspect()
		}
		b.do(chromedp.Click(chromedp.CSS("header button")))
	}
	b.expect(`(all("select")[0].selectedIndex = all("option").length - 1, all("select")[0].dispatchEvent(new Event("change")), all(".member b").map((n) => n.textContent))`, "crud,rag")
	b.inspect()
	if events := b.taken(); len(events) != 1 || events[0] != "request for file://"+out {
		t.Errorf("the page did more than load: %q", events)
	}

	// Were the script ever to try, the policy would stop it.
	b.expect(`fetch("`+trap.URL+`").catch((e) => e.name)`, "TypeError")
	b.expect(`(async () => { document.body.innerHTML = "<b>"; })().catch((e) => e.name)`, "TypeError")
	mentions(t, b.taken(), "Content Security Policy")
}
