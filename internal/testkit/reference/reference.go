// Package reference generates the manual's pages of settings and of flags, and
// fails a test while they are stale. It knows no setting or flag by name.
package reference

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

var update = flag.Bool("update", false, "rewrite the generated pages in docs/reference")

// Check compares text with the part of a page that begins with text's first
// line and ends before the next heading of level 2. With -update it rewrites that part.
func Check(t *testing.T, page, text string) {
	t.Helper()
	path := filepath.Join(testenv.Root(t), "docs", "reference", page)
	old, err := os.ReadFile(path)
	testenv.Must(t, err)
	heading, _, _ := strings.Cut(text, "\n")
	before, rest, found := strings.Cut(string(old), heading+"\n")
	if !found {
		t.Fatalf("%s has lost the heading %q", path, heading)
	}
	if _, after, more := strings.Cut(rest, "\n## "); more {
		text += "\n## " + after
	}
	switch {
	case before+text == string(old):
	case !*update:
		t.Errorf("docs/reference/%s is stale under %q; run `go generate ./cmd/...`", page, heading)
	default:
		testenv.Must(t, os.WriteFile(path, []byte(before+text), 0o666))
	}
}

// Settings lists every setting, by section.
func Settings() string {
	sections, texts := []string{""}, map[string]string{"": "## Keys\n\n"}
	for _, s := range new(config.Config).Settings() {
		dot := strings.LastIndexByte(s.Key, '.')
		section, name := s.Key[:max(dot, 0)], s.Key[dot+1:]
		if texts[section] == "" {
			sections = append(sections, section)
			texts[section] = "\n### " + strings.TrimSpace(section+"\n\n"+s.SectionHelp[len(s.SectionHelp)-1]) + "\n\n"
		}
		texts[section] += fmt.Sprintf("- `%s=%s`%s %s\n", name, cmp.Or(s.DefaultText(), `""`), marks(s), s.Meaning())
	}
	text := ""
	for _, section := range sections {
		text += texts[section]
	}
	return text
}

func marks(s settings.Setting) string {
	text := ""
	for _, scope := range s.Scopes() {
		text += strings.ToUpper(string(scope[:1]))
	}
	if text == "" {
		return ""
	}
	return "<sup>" + text + "</sup>"
}

// A Command is one thing that a program does, with its flags.
type Command struct {
	Line  string `json:"line"` // such as "grpo verify DIR"
	Usage string `json:"usage"`
	Flags []Flag `json:"flags"`
}

// A Flag's Value is its placeholder, and is empty for a switch.
type Flag struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Usage string `json:"usage"`
}

func (f Flag) item() string {
	return fmt.Sprintf("- `%s` %s\n", strings.TrimSpace(f.Name+" "+f.Value), f.Usage)
}

var settingFlags = flagsOf(command.SettingsFlags(command.Common))

// SettingFlags lists the flags of every command that takes settings.
func SettingFlags() string {
	text := "## The settings flags\n\n"
	for _, f := range settingFlags {
		text += f.item()
	}
	return text
}

// Program lists a program's commands. A flag is only named if its last description holds.
func Program(name string, commands []Command) string {
	text, described := "## "+name+"\n", map[string]Flag{}
	for _, c := range commands {
		var named []string
		if slices.Contains(c.Flags, settingFlags[0]) {
			named = []string{settingFlagsOf(c)}
			c.Flags = slices.DeleteFunc(c.Flags, func(f Flag) bool { return slices.Contains(settingFlags, f) })
		}
		items := ""
		for _, f := range c.Flags {
			if described[f.Name] == f {
				named = append(named, "`"+f.Name+"`")
			} else {
				items += f.item()
			}
			described[f.Name] = f
		}
		about := strings.ToUpper(c.Usage[:1]) + c.Usage[1:] + "."
		if len(named) > 0 {
			about += " Takes " + strings.Join(named, ", ") + "."
		}
		text += fmt.Sprintf("\n### %s\n\n%s\n", c.Line, strings.TrimSpace(about+"\n\n"+items))
	}
	return text
}

// settingFlagsOf says which of the settings flags c has, in some meaning.
func settingFlagsOf(c Command) string {
	var missing []string
	for _, shared := range settingFlags {
		if !slices.ContainsFunc(c.Flags, func(f Flag) bool { return f.Name == shared.Name }) {
			missing = append(missing, "`"+shared.Name+"`")
		}
	}
	if len(missing) == 0 {
		return "the settings flags"
	}
	return "the settings flags (without " + strings.Join(missing, ", ") + ")"
}

// Commands returns c, or the commands under it if it has some.
func Commands(c *cli.Command, above ...string) (all []Command) {
	path := append(slices.Clone(above), c.Name)
	if len(c.Commands) == 0 {
		return []Command{{strings.TrimSpace(strings.Join(append(path, c.ArgsUsage), " ")), c.Usage, flagsOf(c.Flags)}}
	}
	for _, sub := range c.VisibleCommands() {
		all = append(all, Commands(sub, path...)...)
	}
	return all
}

var (
	placeholder = regexp.MustCompile("`([^`]+)`")
	// edgeValue is a placeholder that the sentence does without, once it stands beside the flag.
	edgeValue = regexp.MustCompile("^`[^`]*\\|[^`]*`;? ?|^`N` |, `[^`]+`")
)

func flagsOf(flags []cli.Flag) (all []Flag) {
	for _, flag := range flags {
		if !flag.(cli.VisibleFlag).IsVisible() {
			continue
		}
		doc := flag.(cli.DocGenerationFlag)
		f := Flag{Name: "--" + strings.Join(flag.Names(), "|--"), Usage: doc.GetUsage()}
		if match := placeholder.FindStringSubmatch(f.Usage); match != nil {
			f.Value, f.Usage = match[1], strings.ReplaceAll(edgeValue.ReplaceAllString(f.Usage, ""), "`", "")
		}
		value := cmp.Or(doc.GetDefaultText(), strings.Trim(doc.GetValue(), `"`))
		if value != "" && value != "false" && doc.IsDefaultVisible() {
			f.Usage = strings.TrimSpace(f.Usage + " (default: " + value + ")")
		}
		if flag.(cli.RequiredFlag).IsRequired() {
			f.Usage += " (required)"
		}
		if s, ok := flag.(*command.ShortcutFlag); ok {
			f.Usage = strings.TrimSpace(f.Usage + " [`" + s.Key + "`]")
		}
		all = append(all, f)
	}
	return all
}
