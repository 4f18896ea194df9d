package main

import (
	"bytes"
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestScoreAsksAJudgeOncePerDistinctAnswer(t *testing.T) {
	sim := simvllm.New(simvllm.Options{Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "Lima Peru") {
			return "CORRECT"
		}
		return "INCORRECT"
	}})
	server := httptest.NewServer(sim)
	defer server.Close()
	dir, out := t.TempDir(), t.TempDir()
	runtest.Write(t, dir, runtest.Manifest(), nil)

	var printed bytes.Buffer
	cmd := scoreCommand()
	cmd.Writer = &printed
	withSecret := strings.Replace(server.URL, "://", "://user:hunter2@", 1)
	if err := cmd.Run(t.Context(), []string{"score", dir, "--judge", withSecret, "--concurrency", "1", "--out", out}); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(printed.String(), "0.2500 -> 0.5000") {
		t.Errorf("printed:\n%s", &printed)
	}
	if calls := sim.Requests("/v1/chat/completions"); calls != 3 {
		t.Errorf("%d calls to the judge, want one to try it and one for each of 2 answers", calls)
	}
	config := runtest.Snapshot(t, out)["config.yaml"]
	if !strings.Contains(config, "metric: judge") || !strings.Contains(config, server.URL) || strings.Contains(config, "hunter2") {
		t.Errorf("config.yaml:\n%s", config)
	}
}

func TestScoreGivesTheJudgeItsOwnKeyAndRecordsItsName(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "another server's")
	t.Setenv("MEMROLL_JUDGE_KEY", "the judge's")
	_, server := simtest.Serve(t, simvllm.Options{Model: "umpire", APIKey: "the judge's", Policy: func(simvllm.Call) string { return "CORRECT" }})
	dir, out := t.TempDir(), t.TempDir()
	runtest.Write(t, dir, runtest.Manifest(), nil)
	cmd := scoreCommand()
	cmd.Writer = io.Discard
	if err := cmd.Run(t.Context(), []string{"score", dir, "--judge", server.URL, "--out", out}); err != nil {
		t.Fatal(err)
	}
	if config := runtest.Snapshot(t, out)["config.yaml"]; !strings.Contains(config, "model: umpire") {
		t.Errorf("config.yaml:\n%s", config)
	}
}
