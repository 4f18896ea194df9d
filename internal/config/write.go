package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/platform/settings"
)

// YAML returns every setting as a file that [Load] reads, with no secret in it.
func (c *Config) YAML() ([]byte, error) {
	public := *c
	public.Settings().Rewrite(settings.Address, safeurl.Public)
	var b bytes.Buffer
	e := yaml.NewEncoder(&b)
	e.SetIndent(2)
	err := errors.Join(e.Encode(public), e.Close())
	return b.Bytes(), err
}

// FolderYAML is [Config.YAML] for the config.yaml of a run or an evaluation. It
// also names the working directory, so that the file works from any other. The
// paths themselves stay relative, so that it works after a project is moved too.
func (c *Config) FolderYAML() ([]byte, error) {
	text, err := c.withoutLaunched().YAML()
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	line, err := yaml.Marshal(map[string]string{relativeTo: here})
	return append(text, line...), err
}

// Described returns a file that has every setting, with its default and its meaning.
func Described() []byte {
	text := []byte("# Every setting, with its default. A preset or a file of your own lists only\n" +
		"# what it changes, and may begin with `preset: NAME` to build on a preset.\n\n")
	add := func(depth int, entry, comment string) {
		line := fmt.Sprintf("%-29s # %s", strings.Repeat("  ", depth)+entry, comment)
		text = fmt.Appendln(text, strings.TrimRight(line, "# "))
	}
	var previous settings.Setting
	for _, s := range new(Config).Settings() {
		names := strings.Split(s.Key, ".")
		for depth, help := range s.SectionHelp {
			if previous.In(strings.Join(names[:depth+1], ".")) {
				continue
			}
			if depth == 0 {
				text = append(text, '\n')
			}
			add(depth, names[depth]+":", help)
		}
		depth := len(names) - 1
		add(depth, names[depth]+": "+defaultYAML(s), s.Meaning())
		previous = s
	}
	return text
}

func defaultYAML(s settings.Setting) string {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: s.DefaultText()}
	if s.IsList() || node.Value == "" {
		_ = node.Encode(s.Default().Value()) // every setting's type can be encoded
		node.Style |= yaml.FlowStyle
	}
	text, _ := yaml.Marshal(node)
	return strings.TrimSpace(string(text))
}
