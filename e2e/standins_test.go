//go:build slow && linux

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simsglang"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// Under these names, the tests' own program stands in for one of a machine with GPUs.
var standIns = map[string]func(standIn){"vllm": standIn.serve, "sglang": standIn.serve, "memroll-trainer": standIn.train}

// machineVariable names the folder through which the stand-ins and a test see each other.
const machineVariable = "MEMROLL_TEST_MACHINE"

func init() {
	act := standIns[filepath.Base(os.Args[0])]
	if act == nil {
		return
	}
	s := standIn{Program: filepath.Base(os.Args[0]), ID: os.Getpid(), Args: os.Args[1:], GPUs: os.Getenv("CUDA_VISIBLE_DEVICES")}
	s.AdminKey = os.Getenv("SGLANG_ADMIN_API_KEY")
	// Like vLLM's engine core, this one watches neither its parent nor its input.
	engine := exec.Command("sh", "-c", "trap '' TERM; exec sleep 999")
	if s.Program != "memroll-trainer" && engine.Start() == nil {
		s.Engine = engine.Process.Pid
	}
	line, _ := json.Marshal(s)
	s.note("started", string(line))
	act(s)
	os.Exit(0)
}

// A standIn is one process, and a line of the machine's file "started".
type standIn struct {
	Program, GPUs string
	AdminKey      string
	ID, Engine    int
	Args          []string
}

func (s standIn) path(name string) string { return filepath.Join(os.Getenv(machineVariable), name) }

func (s standIn) note(name, line string) {
	f, _ := os.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	fmt.Fprintln(f, line)
	f.Close()
}

func (s standIn) waitWhile(name string) {
	for count(s.path(""), name) > 0 {
		time.Sleep(5 * time.Millisecond)
	}
}

func (s standIn) has(flag string) bool { return slices.Contains(s.Args, flag) }

func (s standIn) value(flag string) (last string) {
	for _, arg := range s.Args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			last = value
		}
	}
	return last
}

func (s standIn) embeds() bool { return s.has("--runner=pooling") || s.has("--is-embedding") }

// take claims the memory of the GPUs, and notes a collision with any living process that has it.
func (s standIn) take() (giveBack func()) {
	for gpu := range strings.SplitSeq(s.GPUs, ",") {
		s.note(fmt.Sprintf("gpu.%s.%d", gpu, s.ID), "")
		claims, _ := filepath.Glob(s.path("gpu." + gpu + ".*"))
		for _, claim := range claims {
			if id, _ := strconv.Atoi(filepath.Ext(claim)[1:]); id != s.ID && alive(id) {
				s.note("collisions", fmt.Sprintf("%s %d took GPU %s from %d", s.Program, s.ID, gpu, id))
			}
		}
	}
	return func() {
		claims, _ := filepath.Glob(s.path(fmt.Sprint("gpu.*.", s.ID)))
		for _, claim := range claims {
			os.Remove(claim)
		}
	}
}

// serve can do only what its flags allow, and signs each completion with the weights that wrote it.
func (s standIn) serve() {
	giveBack := s.take()
	fmt.Println("loading the model")
	s.waitWhile("slow")
	if s.embeds() { // its small share is planned for
		giveBack()
	}
	model := cmp.Or(s.value("--model-path"), s.Args[1])
	encoder, _ := tokenizer.New(tokenizertest.Files())
	o := simvllm.Options{Model: cmp.Or(s.value("--served-model-name"), model), Weights: model, Tokenizer: encoder, LogprobMode: "processed"}
	o.Policy = func(c simvllm.Call) string {
		if c.Schema != "" {
			return foresttest.Reply(c.Prompt)
		}
		return scripted.Fallible(c) + " by " + filepath.Base(c.Weights)
	}
	var server http.Handler
	if s.Program == "sglang" {
		rank, _ := strconv.Atoi(s.value("--max-lora-rank"))
		server = simsglang.New(simvllm.New(o), simsglang.Options{
			AdminKey: s.AdminKey, PassiveHealth: os.Getenv("SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION") == "0", LoRARank: rank,
			MemorySaver: s.has("--enable-memory-saver"), WeightsBackup: s.has("--enable-weights-cpu-backup"), Embedding: s.embeds(), AutoTruncate: s.has("--allow-auto-truncate"),
		})
	} else {
		for route, allowed := range map[string]bool{
			"/collective_rpc": os.Getenv("VLLM_SERVER_DEV_MODE") == "1", "/sleep": s.has("--enable-sleep-mode"), "/v1/embeddings": s.embeds(),
			"/v1/load_lora_adapter": s.has("--enable-lora") && os.Getenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING") == "1",
		} {
			if !allowed {
				o.Missing = append(o.Missing, route)
			}
		}
		server = simvllm.New(o)
	}
	panic(http.ListenAndServe(s.value("--host")+":"+s.value("--port"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/sleep", "/release_memory_occupation":
			giveBack()
		case "/wake_up", "/resume_memory_occupation":
			s.take()
		}
		server.ServeHTTP(w, r)
	})))
}

// train publishes an empty checkpoint for each batch. It stays in batch N while the machine has a file training-N.
func (s standIn) train() {
	if s.Args[0] != "train" {
		fmt.Println("{}") // a check that found no fault
		return
	}
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	in := func(name string) string { return filepath.Join(s.Args[1], name) }
	_ = os.WriteFile(in("trainer.status.json"), fmt.Appendf(nil, `{"format":1,"state":"loading","beat":%d,"device":"cuda"}`, s.ID), 0o666)
	for version := 1; ; time.Sleep(5 * time.Millisecond) {
		var control runfolder.Control
		_ = json.Unmarshal([]byte(contents(in("control.json"))), &control)
		switch {
		case version > control.Batches:
			return
		case count(in(""), runfolder.CheckpointName(version)) > 0:
			version++
		case count(in(""), runfolder.BatchName(version)) > 0 && !runfolder.Held(in("")):
			giveBack := s.take()
			s.note("trained", fmt.Sprint(version))
			s.waitWhile(fmt.Sprint("training-", version))
			giveBack()
			_ = os.MkdirAll(in("checkpoints/.partial"), 0o777)
			_ = os.WriteFile(in("checkpoints/.partial/trained_with.json"), []byte(contents(in("trained_with.json"))), 0o666)
			_ = os.CopyFS(in("checkpoints/.partial/templates"), os.DirFS(in("templates")))
			config := "config.json"
			if !strings.Contains(contents(in("config.yaml")), "lora_rank: 0") {
				config = "adapter_config.json"
			}
			_ = os.WriteFile(in("checkpoints/.partial/"+config), fmt.Appendf(nil, `{"r": 8, "step": %d}`, version), 0o666)
			_ = os.Rename(in("checkpoints/.partial"), in(runfolder.CheckpointName(version)))
		}
	}
}
