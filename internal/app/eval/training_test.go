package eval_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/wire"
)

// carried samples a run under further settings, and returns a checkpoint with
// the files that the trainer copies from it. The run itself is gone.
func (b *bench) carried(settings ...string) string {
	b.Helper()
	c, run, dir := b.Config, b.TempDir(), b.checkpoint(b.TempDir(), "config.json", "")
	c.Tasks.Files, c.Rollout.GroupSize = []string{scripted.Tasks(b.T, 50, 51)}, 2
	testenv.Set(b.T, &c, settings...)
	if _, err := sample.Run(b.Context(), c, run, progress.NewDisplay(&testenv.Transcript{})); err != nil {
		b.Fatal(err)
	}
	for _, name := range []string{wire.TrainedWithFile, "templates"} {
		if err := os.Rename(filepath.Join(run, name), filepath.Join(dir, name)); err != nil {
			b.Fatal(err)
		}
	}
	if err := os.RemoveAll(run); err != nil {
		b.Fatal(err)
	}
	return dir
}

func (b *bench) embedder(name string) string {
	_, url := b.serve(simvllm.Options{Model: name})
	return url
}

func (b *bench) wantDifferences(s *eval.System, want map[string]eval.Difference) {
	b.Helper()
	if !maps.Equal(s.Differences, want) {
		b.Errorf("the differences are %v, want %v", s.Differences, want)
	}
	for key, d := range want {
		if !strings.Contains(b.stderr.String(), key+` is "`+d.Evaluated) || !strings.Contains(b.read(eval.SummaryFile), d.Trained) {
			b.Errorf("%s is not both printed and recorded:\n%s", key, &b.stderr)
		}
	}
}

func (b *bench) wantRefusal(text string) {
	b.Helper()
	if _, err := b.try(b.Context()); err == nil || !strings.Contains(err.Error(), text) || b.calls.Load() > 0 {
		b.Errorf("after %d calls: %v; want %q", b.calls.Load(), err, text)
	}
}

func TestACheckpointThatLeftItsRunIsUsedAsItWasTrained(t *testing.T) {
	b := newBench(t, 1, wrongAbout(func(c simvllm.Call, _ string) bool {
		return !strings.Contains(c.Prompt, "Own system.") || !strings.HasPrefix(c.Prompt, "Thinking: False")
	}))
	files := t.TempDir()
	b.write(files, "system.tmpl", "Own system.")
	chat := b.write(files, "chat.jinja", "Thinking: {{ enable_thinking }}\n{% for m in messages %}{{ m.content }}\n{% endfor %}")
	b.checkpoints = []string{b.carried("env.templates="+files, "policy.chat_template="+chat, "policy.thinking=off", "policy.stop_token_ids=3,4",
		"sampling.max_tokens=777", "sampling.top_p=0.9", "sampling.presence_penalty=0.5", "env.drop=update,delete", "env.query_instruction= Find: ")}
	if err := os.RemoveAll(files); err != nil {
		t.Fatal(err)
	}
	b.set("sampling.top_k=5", "env.prompts=short", "eval.temperature=0.5")
	crud := b.run().Systems["crud"]
	b.want("accuracy", crud.Accuracy, 1)
	b.wantDifferences(crud, nil)
	for key, want := range map[string]string{
		"sampling.max_tokens": "777", "sampling.top_p": "0.9", "sampling.top_k": "0", "sampling.presence_penalty": "0.5", "sampling.temperature": "0.5",
		"policy.stop_token_ids": "[3 4]", "env.drop": "[update delete]", "env.query_instruction": " Find: ", "env.prompts": "",
	} {
		if crud.Settings[key] != want {
			t.Errorf("%s is %q, want %q", key, crud.Settings[key], want)
		}
	}

	b.given = []string{"sampling.top_k", "env.chunk_documents"}
	b.wantDifferences(b.run().Systems["crud"], map[string]eval.Difference{"sampling.top_k": {Trained: "0", Evaluated: "5"}})

	b.given = []string{"env.prompts"}
	b.want("with other prompts than its own", b.run().Systems["crud"].Accuracy, 0)
}

func TestACheckpointNeedsItsEmbedder(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	own, other := b.embedder("own"), b.embedder("other")
	b.checkpoints = []string{b.carried("embedder.url=" + own)}
	b.wantRefusal("was trained with the embedder own, and this evaluation has none")
	b.set("embedder.url=" + other)
	b.wantRefusal("was trained with the embedder own, and this evaluation has other")
	b.set("embedder.url=" + own)
	b.wantDifferences(b.run().Systems["crud"], nil)

	b.given = []string{"embedder.url"}
	for url, name := range map[string]string{other: "other", "": embed.LexicalName} {
		b.set("embedder.url=" + url)
		b.wantDifferences(b.run().Systems["crud"], map[string]eval.Difference{"embedder": {Trained: "own", Evaluated: name}})
	}

	b.given = nil
	b.set("embedder.url=", "eval.systems=full-context,memagent") // they search no store
	b.run()
}

func TestACheckpointKeepsTheLexicalEmbedder(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "eval.systems=crud,rag")
	b.checkpoints = []string{b.carried()}
	b.set("embedder.url=" + b.embedder("other"))
	s := b.run()
	if crud, rag := s.Systems["crud"].Settings["uses embedder"], s.Systems["rag"].Settings["uses embedder"]; crud != embed.LexicalName || rag != "other" {
		t.Errorf("crud has %s, and rag %s", crud, rag)
	}
}

const trainedWithFormat1 = `{"format": 1, "embedder": "own", "settings": {"env.drop": null, "env.top_k": 4, "policy.chat_template": "", "sampling.max_tokens": 99}}`

func TestAServedCheckpointIsUsedAsItWasTrained(t *testing.T) {
	dir := t.TempDir()
	b := newBench(t, 1, simvllm.Options{Model: dir})
	b.write(dir, wire.TrainedWithFile, trainedWithFormat1)
	b.wantRefusal("was trained with the embedder own")
	b.set("embedder.url=" + b.embedder("own"))
	if s := b.run().Systems["crud"].Settings; s["env.top_k"] != "4" || s["sampling.max_tokens"] != "99" {
		t.Errorf("%v", s)
	}
	if err := os.CopyFS(filepath.Join(dir, "tasks"), os.DirFS(filepath.Dir(b.Eval.Files[0]))); err != nil {
		t.Fatal(err)
	}
	b.wantRefusal("eval.allow_overlap")
	b.write(dir, wire.TrainedWithFile, `{"format": 2}`)
	b.wantRefusal("trained_with.json has format 2")
}
