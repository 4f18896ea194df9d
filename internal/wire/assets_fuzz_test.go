package wire_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

const chatTemplate = "{% for m in messages %}\n<é>{{ m.content }}\n{% endfor %}\n"

// promptsWith builds prompts from one folder, which holds a tokenizer and whatever files are given.
func promptsWith(t *testing.T, files map[string]string) (*wire.Prompts, error) {
	c, dir := config.Default(), tokenizertest.Dir(t)
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
		if name == "own.jinja" {
			c.Policy.ChatTemplate = filepath.Join(dir, name)
		} else if !strings.Contains(name, ".j") {
			c.Env.Templates = dir
		}
	}
	return wire.ReadPrompts(t.Context(), &c, dir)
}

func TestTemplatesAndTokenizersAsEditorsSaveThem(t *testing.T) {
	saved := func(change func(string) string) []any {
		files := tokenizertest.Files()
		p, err := promptsWith(t, map[string]string{
			"read.tmpl": change(env.DefaultTemplates()["read"] + "é\n"), "own.jinja": change(chatTemplate),
			"tokenizer.json": change(string(files.Tokenizer)), "tokenizer_config.json": change(string(files.Config)),
		})
		if err != nil {
			t.Fatal(err)
		}
		return []any{p.Assets.Templates, p.Assets.ChatTemplate, p.Tokenizer.Hash()}
	}
	want := saved(func(s string) string { return s })
	for how, change := range map[string]func(string) string{
		"a mark and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		if got := saved(change); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q", how, got)
		}
	}
}

func TestABadTemplateIsNamed(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"read.tmpl", "a\ncaf\xe9", "read.tmpl:2: the text is not UTF-8"},
		{"read.tmpl", "a\n{{.Chunk", "read.tmpl:2: unclosed action"},
		{"read.tmpl", "a\n{{.Chunck}}", "read.tmpl:2:"},
		{"read.tmpl", strings.Repeat("a", 1<<20+1), "read.tmpl is larger than 1 MiB"},
		{"read.tmpl.txt", "a", "read.tmpl.txt would be ignored; name it read.tmpl"},
		{"Read.TXT", "a", "Read.TXT would be ignored"},
		{"own.jinja", "a\n{{ b", "own.jinja: chat template: the tag on line 2 is not closed"},
		{"own.jinja", "no content", "own.jinja: chat template"},
		{"tokenizer_config.json", "{\n\"a\": \"\xe9\"}", "tokenizer_config.json:2: the text is not UTF-8"},
	} {
		if _, err := promptsWith(t, map[string]string{c.name: c.content}); !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func FuzzAssets(f *testing.F) {
	names := []string{"read.tmpl", "document.tmpl", "own.jinja", "tokenizer_config.json"}
	for i, content := range []string{
		env.DefaultTemplates()["read"], env.DefaultTemplates()["document"], chatTemplate,
		`{"eos_token":{"content":"<e>"},"added_tokens_decoder":{"9":{"content":"<e>"}},"chat_template":[{"name":"default","template":"{{ messages[0].content }}"}]}`,
	} {
		f.Add(uint8(i), content)
	}
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		_, err := promptsWith(t, map[string]string{names[int(which)%len(names)]: content})
		if err != nil && !fault.IsInput(err) {
			t.Fatalf("not about input: %q", err)
		}
	})
}
