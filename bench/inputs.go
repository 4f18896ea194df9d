package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

const (
	instructionsFile = "instructions.json"
	// usualTasks keeps the task file of one size, whichever HotpotQA file is given.
	usualTasks = 100
)

// A taskFile is built from the HotpotQA file. Zero values are the usual ones.
type taskFile struct {
	tasks, documents, questions int
	// copies repeats the tasks under further ids.
	copies int
	// given is the path of one that is not built.
	given string
}

func (b *bench) build(f taskFile) (string, error) {
	path := cmp.Or(f.given, filepath.Join(b.scratch, fmt.Sprintf("tasks-%d-%d-%d-%d.jsonl", f.tasks, f.documents, f.questions, f.copies)))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if f.copies > 0 {
		source, err := b.build(taskFile{tasks: f.tasks, documents: f.documents, questions: f.questions})
		if err != nil {
			return "", err
		}
		return path, atomicfile.Write(path, func(w io.Writer) error { return repeat(w, source, f.copies) })
	}
	questions := "1-10"
	if f.questions > 0 {
		questions = strconv.Itoa(f.questions)
	}
	_, _, err := execute(b.ctx, filepath.Join(b.bin, "rollout"), "data", "build", "--input", b.hotpot, "--out", path,
		"--docs", strconv.Itoa(cmp.Or(f.documents, 200)), "--questions", questions, "--limit", strconv.Itoa(cmp.Or(f.tasks, usualTasks)))
	return path, err
}

func repeat(w io.Writer, source string, copies int) error {
	set, err := datasets.Open(source, datasets.Options{})
	if err != nil {
		return err
	}
	defer set.Close()
	for n := range copies * set.Len() {
		t, err := set.Task(n % set.Len())
		if err != nil {
			return err
		}
		if n >= set.Len() {
			t.ID += "-" + strconv.Itoa(n)
		}
		if err := datasets.Write(w, t); err != nil {
			return err
		}
	}
	return nil
}

// unpackTokenizer puts the tokenizer in a folder that both clients read, as a
// model's folder holds it.
func (b *bench) unpackTokenizer(source string) error {
	files, err := tokenizer.Fetch(b.ctx, source)
	if err != nil {
		return err
	}
	b.tokenizer = filepath.Join(b.scratch, "tokenizer")
	if err := os.Mkdir(b.tokenizer, 0o777); err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"tokenizer.json": files.Tokenizer, "tokenizer_config.json": files.Config,
		"special_tokens_map.json": files.SpecialTokens, "chat_template.jinja": files.ChatTemplate,
	} {
		if len(content) == 0 {
			continue
		}
		if err := atomicfile.Write(filepath.Join(b.tokenizer, name), func(w io.Writer) error {
			var r io.Reader = bytes.NewReader(content)
			if unzipped, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
				r = unzipped
			}
			_, err := io.Copy(w, r)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// writeInstructions hands the baseline the fixed wording of the built-in
// prompts, so that it has no copy to fall out of date.
func (b *bench) writeInstructions() error {
	const question = "\ue000"
	e, err := env.New(env.DefaultConfig(), env.Parts{Tokenizer: byteTokenizer{}, Embedder: embed.Lexical(1)})
	if err != nil {
		return err
	}
	t, err := e.Prepare(task.View{Passages: []task.Passage{{Text: "-"}}, Questions: []string{question}})
	if err != nil {
		return err
	}
	var heads, requests []string // of one read step and each try at the answer
	for ep := t.Reset(); !ep.Done(); {
		o, err := ep.Observe(b.ctx)
		if err != nil {
			return err
		}
		_, prompt := o.Messages(nil)
		head, _, _ := strings.Cut(prompt, question)
		heads, requests = append(heads, head), append(requests, prompt[strings.LastIndex(prompt, "\n\n")+2:])
		if _, err := ep.Step(""); err != nil {
			return err
		}
	}
	text, err := json.Marshal(map[string]any{
		"read": strings.TrimSuffix(heads[0], "1. "), "read_request": requests[0], "answer": heads[1], "answer_requests": requests[1:],
	})
	return errors.Join(err, os.WriteFile(filepath.Join(b.scratch, instructionsFile), text, 0o666))
}

// byteTokenizer serves where only a prompt's text matters.
type byteTokenizer struct{ simvllm.Bytes }

func (byteTokenizer) Count(text string) int                        { return len(text) }
func (byteTokenizer) EncodePrefix(string, [][2]int) ([]int32, int) { return nil, 0 }
func (byteTokenizer) Ends(text string) []int                       { return []int{len(text)} }
