//go:build slow && unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// notRun are the manual's commands that are only checked. Every other one is run.
var notRun = []struct{ command, unless, because string }{
	{`^vllm |^curl .*/health$`, "", "needs a GPU, or waits for a server that is not started"},
	{`^python -m venv `, "", "installs a server for GPUs"},
	{` embedder\.model=Qwen/`, "", "downloads and starts a real embedding model"},
	{`^(docker|kubectl|sbatch) `, "", "needs a cluster; the tests in deploy have stand-ins"},
	{`^(sudo|pip|go (build|install)|make (build|trainer))\b`, "", "installs software, as .ci/run and install_test.go do"},
	{`^make (test|lint|quickstart)`, "", "CI runs it already"},
	{`^make (real-text|compare-credit)`, "", "trains for an hour or more; the quickstart shares its script for stages"},
	{`^(make bench|go (test|run))`, "", "measures for minutes, or is a test itself"},
	{`^memroll-trainer (serve|train|sft) `, "", "needs a real model; serve_test.go and train_test.go have small ones"},
	{`^memroll-trainer check\b`, "", "the trainer's tests run it"},
	{` --config small\.yaml `, "", "needs the real models and LoCoMo conversations that its page names"},
	{`^grpo train |^rollout ablate .*--train `, "--dry-run", "trains for hours; train_test.go and web_test.go train briefly"},
	{`^python -m verl\.|^from tinker_cookbook`, "", "needs GPUs or Tinker's service; python/tests/adapters runs it with stand-ins"},
	{`^rollout data download `, "", "reaches the publishers; its own tests have a mirror"},
	{`atommem-web|web\.backend=live`, "", "reaches the live web"},
}

// trained stands in for the runs that a reader has trained. The simulated server
// takes the place of the local one, and never opens a checkpoint's weights.
const trained = `
	export MEMROLL_POLICY=localhost:8000
	for run in paper memagent quickstart-1/grpo changes-1/grpo; do
	  mkdir -p runs/$run/checkpoints/1 && echo {} > runs/$run/checkpoints/1/config.json
	done
	for out in quickstart-1 changes-1; do
	  cp train.jsonl runs/$out/train.jsonl && cp dev.jsonl runs/$out/eval.jsonl
	done`

// given makes what a page's reader has from other pages, beyond the files of newSandbox.
var given = map[string]string{
	"docs/guides/first-run.md":  `rollout run --tasks tasks.jsonl --policy URL --out runs/quickstart-1/grpo`,
	"docs/guides/evaluate.md":   trained,
	"docs/guides/ablate.md":     trained,
	"docs/guides/fleet.md":      trained,
	"docs/guides/extend.md":     trained,
	"docs/reference/results.md": trained,
	"docs/guides/python.md": `
		rollout run --tasks tasks.jsonl --policy URL --out runs/quickstart-1/grpo
		cp train.jsonl runs/quickstart-1/train.jsonl
		cp -r Qwen/Qwen3-8B runs/quickstart-1/warm`,
	"docs/guides/reward.md": `
		rollout run --tasks tasks.jsonl --policy URL --out runs/quickstart-1/grpo
		rollout run --tasks tasks.jsonl --policy URL --set reward.function=examples/small_memory.py:reward --out runs/small`,
	"docs/guides/environment.md": `
		export MEMROLL_POLICY=localhost:8000
		rollout run --tasks examples/cups/tasks.jsonl --set env.module=examples/cups/cups.py:Cups --groups 1 --out runs/cups
		mkdir -p runs/cups/checkpoints/40 && echo {} > runs/cups/checkpoints/40/config.json`,
}

// reasonNotToRun is empty if every one of a statement's commands can run here.
func reasonNotToRun(commands [][]string) string {
	for _, words := range commands {
		for _, n := range notRun {
			if regexp.MustCompile(n.command).MatchString(strings.Join(words, " ")) && (n.unless == "" || !slices.Contains(words, n.unless)) {
				return n.because
			}
		}
	}
	return ""
}

// statements cuts a shell block where bash would stop asking for more lines.
func statements(t *testing.T, block passage) (all []passage) {
	var s passage
	for i, line := range strings.Split(block.text, "\n") {
		if s.text == "" {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			s.line = block.line + i
		}
		s.text += line + "\n"
		// An open here-document is only a warning to bash.
		complaint, err := exec.Command("bash", "-n", "-c", s.text).CombinedOutput()
		if !strings.HasSuffix(line, `\`) && err == nil && !strings.Contains(string(complaint), "here-document") {
			all, s = append(all, s), passage{}
		}
	}
	if s.text != "" {
		t.Fatalf("line %d is not valid bash:\n%s", s.line, s.text)
	}
	return all
}

// Each page is followed from top to bottom in a sandbox of its own.
func TestTheManualsCommandsWork(t *testing.T) {
	// Importing pyarrow costs more than most pages do, so the shards are written once.
	shared := newSandbox(t)
	shared.run("writing HotpotQA's shards", "python hotpot_shards.py\n")
	for _, page := range manualPages(t) {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			box := newSandbox(t)
			if strings.Contains(contents("../"+page), "data/hotpotqa/") {
				box.must(os.CopyFS(box.path("data/hotpotqa"), os.DirFS(shared.path("data/hotpotqa"))))
			}
			for _, s := range statements(t, passage{line: 1, text: given[page]}) {
				box.run("preparing "+page, s.text)
			}
			_, blocks := readPage(t, page)
			if files := box.editedSources(page, blocks); len(files) > 0 {
				box.rebuild(files)
			}
			for _, block := range blocks {
				switch block.language {
				case "python":
					var lines [][]string
					for line := range strings.Lines(block.text) {
						lines = append(lines, strings.Fields(line))
					}
					if reasonNotToRun(lines) == "" {
						box.run(fmt.Sprint(page, ":", block.line), "python - <<'END'\n"+block.text+"END\n")
					}
				case "sh", "bash", "shell":
					for _, s := range statements(t, block) {
						where := fmt.Sprint(page, ":", s.line)
						commands := box.commandsOf(where, s.text)
						if because := reasonNotToRun(commands); because == "" {
							box.run(where, s.text)
						} else {
							t.Logf("%s is only checked: %s", where, because)
							box.check(where, commands)
						}
					}
				}
			}
		})
	}
}

var exampleLines = regexp.MustCompile(`(?m)^(?: +|Example: )((?:source <\()?(?:rollout|grpo|memroll-trainer) (?:.*\\\n)*.*)`)

func TestTheExamplesInEveryHelpAreValid(t *testing.T) {
	t.Parallel()
	box := newSandbox(t)
	for paths := [][]string{{"rollout"}, {"grpo"}, {"memroll-trainer"}}; len(paths) > 0; paths = paths[1:] {
		path := paths[0]
		where, h := strings.Join(path, " ")+" --help", helpOf(t, path)
		examples := exampleLines.FindAllStringSubmatch(h.text[max(strings.Index(h.text, "Example"), 0):], -1)
		if !strings.Contains(h.text, "Example") || len(examples) == 0 {
			t.Errorf("%s has no example", where)
			continue
		}
		for _, example := range examples {
			box.check(where, box.commandsOf(where, example[1]+"\n"))
		}
		for _, name := range h.subcommands {
			if name != "help" && path[len(path)-1] != "completion" {
				paths = append(paths, append(slices.Clone(path), name))
			}
		}
	}
}

func TestAWrongCommandIsFoundWithoutRunningIt(t *testing.T) {
	t.Parallel()
	box := newSandbox(t)
	for statement, want := range map[string]string{
		`grpo tarin --out a`:                               "no command tarin",
		`rollout data build --batches=2`:                   "no flag --batches",
		`for k in 1 x; do grpo train --set seed=$k; done`:  "seed",
		`bin/grpo train --config atomem`:                   "atomem",
		`rollout ablate --sweep env.top_k=3,many`:          "many",
		`rollout ablate --variant small:env.capcity=2`:     "env.capcity",
		`memroll-trainer train a --set proceses=8`:         "trainer.proceses",
		`sbatch --nodes=4 deploy/train.sbatch --epochs 2`:  "no flag --epochs",
		`kubectl exec worker -- rollout status --flet a`:   "no flag --flet",
		`make quikstart SEED=2`:                            "no target quikstart",
		`go test ./reward -run '^$' -bench NoSuchFunction`: "NoSuchFunction",
	} {
		var got string
		for _, words := range box.commandsOf(statement, statement) {
			got += fmt.Sprint(box.fault(words))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", statement, got, want)
		}
	}
}
