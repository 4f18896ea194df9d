//go:build slow && unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
)

// recorder makes bash expand a statement as usual, and write each command down in place of starting it.
const recorder = `PATH=/nonexistent
command_not_found_handle() { local IFS=$'\t'; printf '%s\0' "$*" >> "$RECORD"; }
for p in rollout grpo memroll-trainer; do
  for dir in "" bin/ .venv/bin/; do eval "$dir$p() { command_not_found_handle $p \"\$@\"; }"; done
done
`

// commandsOf returns the words of each command that a statement would start.
func (b *sandbox) commandsOf(where, statement string) (commands [][]string) {
	b.t.Helper()
	record := filepath.Join(b.t.TempDir(), "commands")
	cmd := b.bash(recorder + statement + "\nwait")
	cmd.Env = append(cmd.Env, "RECORD="+record)
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("%s: %v\n%s", where, err, out)
	}
	text, _ := os.ReadFile(record) // an assignment starts nothing
	for line := range strings.SplitSeq(string(text), "\x00") {
		if line != "" {
			commands = append(commands, strings.Split(line, "\t"))
		}
	}
	return commands
}

func (b *sandbox) check(where string, commands [][]string) {
	b.t.Helper()
	for _, words := range commands {
		if err := b.fault(words); err != nil {
			b.t.Errorf("%s: %s: %v", where, strings.Join(words, " "), err)
		}
	}
}

// fault returns what can be seen to be wrong with a command without running it.
func (b *sandbox) fault(words []string) error {
	switch words[0] {
	case "rollout", "grpo", "memroll-trainer":
		if err := flagFault(b.t, words); err != nil {
			return err
		}
		return b.settingFault(words)
	case "sbatch":
		if i := slices.Index(words, "deploy/train.sbatch"); i > 0 {
			return b.fault(append([]string{"grpo", "train"}, words[i+1:]...))
		}
	case "kubectl":
		if i := slices.Index(words, "--"); i > 0 {
			return b.fault(words[i+1:])
		}
	case "make":
		rules := contents("../Makefile", "../*/*.mk")
		for _, word := range words[1:] {
			if !strings.Contains(word, "=") && !strings.Contains(rules, "\n"+word+":") {
				return fmt.Errorf("there is no target %s", word)
			}
		}
	case "go":
		return goFault(words)
	}
	return nil
}

type help struct {
	text        string
	subcommands []string
}

var (
	helps sync.Map
	// Both urfave/cli's list of commands and argparse's.
	commandList = regexp.MustCompile(`(?m)^(?:COMMANDS:|  COMMAND)\n((?:.+\n)+)`)
	commandName = regexp.MustCompile(`(?m)^ {3,4}([a-z][\w-]*)`)
)

func helpOf(t *testing.T, path []string) help {
	key := strings.Join(path, " ")
	if h, ok := helps.Load(key); ok {
		return h.(help)
	}
	h := help{text: string(run(t, path[0], append(slices.Clone(path[1:]), "--help")...))}
	if list := commandList.FindStringSubmatch(h.text); list != nil {
		for _, m := range commandName.FindAllStringSubmatch(list[1], -1) {
			h.subcommands = append(h.subcommands, m[1])
		}
	}
	helps.Store(key, h)
	return h
}

func flagFault(t *testing.T, words []string) error {
	h, n := helpOf(t, words[:1]), 1
	for ; len(h.subcommands) > 0 && n < len(words) && !strings.HasPrefix(words[n], "-"); n++ {
		if !slices.Contains(h.subcommands, words[n]) {
			return fmt.Errorf("there is no command %s", words[n])
		}
		h = helpOf(t, words[:n+1])
	}
	for _, word := range words[n:] {
		flag, _, _ := strings.Cut(word, "=")
		if strings.HasPrefix(flag, "--") && !regexp.MustCompile(`(?m)^ +(-\S+, )*`+regexp.QuoteMeta(flag)+`[\s,]`).MatchString(h.text) {
			return fmt.Errorf("there is no flag %s", flag)
		}
	}
	return nil
}

// settingFault loads --config with every --set and common flag, and then with each value of a sweep or a variant.
func (b *sandbox) settingFault(words []string) error {
	var args, variants []string
	for _, word := range words {
		if flag, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(flag, "--") {
			args = append(args, flag, value)
		} else {
			args = append(args, word)
		}
	}
	source, sets := b.getenv("MEMROLL_CONFIG"), []string{}
	for i, value := range args[1:] {
		for _, s := range command.Common {
			if args[i] == "--"+s.Flag {
				sets = append(sets, s.Key+"="+value)
			}
		}
		switch args[i] {
		case "--config":
			if source = value; strings.HasSuffix(value, ".yaml") {
				source = filepath.Join(b.dir, value)
			}
		case "--set":
			if words[0] == "memroll-trainer" {
				value = "trainer." + value
			}
			sets = append(sets, value)
		case "--sweep":
			key, values, _ := strings.Cut(value, "=")
			for v := range strings.SplitSeq(values, ",") {
				variants = append(variants, key+"="+v)
			}
		case "--variant":
			if _, assignment, own := strings.Cut(value, ":"); own {
				variants = append(variants, assignment)
			}
		}
	}
	load := func(assignments ...string) error {
		c, err := config.Load(source)
		if err != nil {
			return err
		}
		for _, a := range assignments {
			key, value, _ := strings.Cut(a, "=")
			if err := c.Set(key, value); err != nil {
				return err
			}
		}
		return c.Check()
	}
	for _, v := range variants {
		if err := load(append(sets, v)...); err != nil {
			return err
		}
	}
	return load(sets...)
}

// goFault looks for the package, and for the test or benchmark in it.
func goFault(words []string) error {
	i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "./") })
	if i < 0 {
		return nil
	}
	dir := filepath.Join("..", strings.TrimSuffix(words[i], "..."))
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	for i, name := range words[1:] {
		kind := map[string]string{"-run": "Test", "-bench": "Benchmark"}[words[i]]
		if kind == "" || name == "^$" {
			continue
		}
		if found, _ := regexp.MatchString(`func `+kind+`\w*(`+name+`)`, contents(dir+"/*_test.go")); !found {
			return fmt.Errorf("%s %s matches nothing", words[i], name)
		}
	}
	return nil
}

func contents(patterns ...string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, _ := os.ReadFile(path)
			all.WriteString("\n" + string(text))
		}
	}
	return all.String()
}
