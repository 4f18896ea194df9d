package wire

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/textfile"
	"github.com/memroll/memroll/trajectory"
)

// noChatTemplate is the value of policy.chat_template for bare prompts.
const noChatTemplate = "none"

// Assets are the contents of the files that settings name. With the settings
// they determine every prompt.
type Assets struct {
	Tokenizer    tokenizer.Files   `json:"tokenizer"`
	ChatTemplate string            `json:"chat_template,omitempty"`
	Templates    map[string]string `json:"templates"` // all of them, the built-in ones too
}

// ReadAssets reads the files that c names, with the tokenizer from source: the
// one that c names, or else the served model's.
func ReadAssets(ctx context.Context, c *config.Config, source string) (a Assets, err error) {
	a.Templates, err = readTemplates(c.Env)
	if err != nil {
		return a, fault.Inputf("env.templates: %w", err)
	}
	a.ChatTemplate, err = readChatTemplate(c.Policy.ChatTemplate)
	if err != nil {
		return a, err
	}
	a.Tokenizer, err = tokenizer.Fetch(ctx, source)
	if err != nil && source != c.Policy.Tokenizer {
		err = fmt.Errorf("%w; that is where the server says its model is from, and --tokenizer DIR|HUB-ID names another place", err)
	}
	return a, err
}

// readChatTemplate returns "" if policy.chat_template names no file.
func readChatTemplate(file string) (string, error) {
	if file == "" || file == noChatTemplate {
		return "", nil
	}
	text, err := textfile.Read(file)
	if err != nil {
		return "", fault.Inputf("policy.chat_template: %w", err)
	}
	if strings.TrimSpace(text) == "" {
		return "", fault.Inputf("policy.chat_template: %s is empty", file)
	}
	return text, nil
}

var misnamed = regexp.MustCompile(`(\.(tmpl|tpl|txt))+$`)

// readTemplates returns the built-in prompts that c chooses, with those of its folder in their place.
func readTemplates(c env.Settings) (map[string]string, error) {
	templates, dir := env.DefaultTemplates(), c.Templates
	if c.Prompts == "short" {
		templates = env.ShortTemplates()
	}
	if dir == "" {
		return templates, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	own := map[string]string{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".tmpl"); ok && !strings.HasPrefix(name, ".") {
			own[name], err = textfile.Read(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
		}
	}
	// Such a file would leave the built-in prompt in use, unseen.
	for _, entry := range entries {
		name := misnamed.ReplaceAllString(strings.ToLower(entry.Name()), "")
		_, known := templates[name]
		if _, read := own[name]; known && !read && !entry.IsDir() {
			return nil, fmt.Errorf("%s would be ignored; name it %s.tmpl", filepath.Join(dir, entry.Name()), name)
		}
	}
	if len(own) == 0 {
		return nil, fmt.Errorf("%s holds no .tmpl file; `rollout templates DIR` writes the built-in ones to start from", dir)
	}
	maps.Copy(templates, own)
	return templates, nil
}

// MemoryWarning is for templates under which nothing saved is ever shown. A
// run with a web back end may have tasks of both kinds.
func (a Assets) MemoryWarning(c *config.Config) string {
	dropped := c.Env.Dropped()
	if slices.Contains(dropped, trajectory.Read) && slices.Contains(dropped, trajectory.Scratchpad) {
		return "" // there is nothing to show
	}
	var blind []string
	switch {
	case c.Env.Module != "" && !a.showsMemory("play"):
		blind = append(blind, "env.module (play.tmpl)")
	case c.Env.Module == "" && !a.showsMemory("read", "answer"):
		blind = append(blind, "tasks with documents (read.tmpl, answer.tmpl)")
	}
	if c.Web.On() && !a.showsMemory("act") {
		blind = append(blind, "web tasks (act.tmpl)")
	}
	if blind == nil {
		return ""
	}
	return "the templates show neither {{.Scratchpad}} nor {{.Entries}}, so the policy never sees its memory in " + strings.Join(blind, " or in ")
}

// memoryField does not match .ScratchpadTokens, which describes an action.
var memoryField = regexp.MustCompile(`\.(Scratchpad|Entries)\b`)

func (a Assets) showsMemory(steps ...string) bool {
	used := ""
	for _, name := range steps {
		used += a.Templates[name]
	}
	for _, part := range []string{"actions", "memory"} {
		if strings.Contains(used, `"`+part+`"`) {
			used += a.Templates[part]
		}
	}
	return memoryField.MatchString(used)
}
