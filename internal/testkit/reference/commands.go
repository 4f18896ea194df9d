package reference

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
)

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
