// Teacher is the quickstart's scripted stand-in for a chat model. It is no
// model: it knows the syntax of the actions and how to copy, and coins choose what it does.
//
//	teacher TASK-FILE LESSON | { read -r url; rollout run --api chat --policy "$url" …; }
//
// It serves OpenAI's chat route on loopback, prints its URL, and exits once
// nobody reads its standard output, so it cannot outlive the pipeline. The task
// file only tells it which words can be answers, for when it has to guess.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

const modelName = "scripted-teacher"

func main() {
	signal.Ignore(syscall.SIGPIPE)
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "teacher:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	if len(args) != 2 {
		return errors.New("name a task file and a lesson")
	}
	teach, err := teacherOf(args[1], args[0])
	if err != nil {
		return err
	}
	server := httptest.NewServer(routes(teach))
	defer server.Close()

	// Only a write shows that a pipe's reader has gone.
	for line := server.URL; ; line = "" {
		if _, gone := fmt.Fprintln(out, line); gone != nil {
			return nil //nolint:nilerr // this is how it is told to stop
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// A teacher replies to a prompt.
type teacher func(prompt string, coins *rand.Rand) string

func teacherOf(name, taskFile string) (teacher, error) {
	if name == "changes" {
		return replyToChanges, nil
	}
	l, known := lessons[name]
	if !known {
		return nil, fmt.Errorf("there is no lesson %q; choose changes or one of %q", name, slices.Sorted(maps.Keys(lessons)))
	}
	guesses, err := answers(l, taskFile)
	return func(prompt string, coins *rand.Rand) string { return reply(l, prompt, guesses, coins) }, err
}

// answers returns the distinct answers in a task file, apart from their questions.
func answers(l lesson, path string) ([]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var all []string
	for line := range bytes.Lines(text) {
		var t taskLine
		if err := json.Unmarshal(line, &t); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, l.answers(t)...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no answers to guess from", path)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

func routes(teach teacher) http.Handler {
	type object = map[string]any
	send := func(w http.ResponseWriter, body object) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // the client reports a reply that does not arrive
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		send(w, object{"data": []object{{"id": modelName}}})
	})
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []struct{ Content string }
			Seed     int64
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || len(request.Messages) == 0 {
			http.Error(w, "send a JSON object with messages", http.StatusBadRequest)
			return
		}
		coins := rand.New(rand.NewPCG(uint64(request.Seed), 0))
		text := teach(request.Messages[len(request.Messages)-1].Content, coins)
		send(w, object{"model": modelName, "choices": []object{
			{"message": object{"role": "assistant", "content": text}, "finish_reason": "stop"},
		}})
	})
	return mux
}
