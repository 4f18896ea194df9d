package wire_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/wire"
)

func TestTemplatesThatHideTheMemoryAreNamed(t *testing.T) {
	const documents, web = "tasks with documents (read.tmpl, answer.tmpl)", "web tasks (act.tmpl)"
	for _, c := range []struct{ emptied, settings, want string }{
		{"", "web.backend=local", ""},
		{"read", "", ""},
		{"memory", "", documents},
		{"memory", "web.backend=local", documents},
		{"act", "", ""},
		{"act", "web.backend=local", web},
		{"read answer act", "web.backend=local", documents + " or in " + web},
		{"memory", "env.drop=memory", ""},
		{"memory", "env.drop=store,scratchpad", ""},
		{"memory", "env.drop=store", documents},
	} {
		settings, assets := config.Default(), wire.Assets{Templates: env.DefaultTemplates()}
		testenv.Set(t, &settings, strings.Fields(c.settings)...)
		for name := range strings.FieldsSeq(c.emptied) {
			assets.Templates[name] = ""
		}
		if _, got, _ := strings.Cut(assets.MemoryWarning(&settings), "never sees its memory in "); got != c.want {
			t.Errorf("without %q, under %q: got %q, want %q", c.emptied, c.settings, got, c.want)
		}
	}
}
