package placement

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// adapterSlots lets requests go on under one adapter while the next is loaded.
const adapterSlots = 2

// vllmRanks are the values of vLLM's --max-lora-rank.
var vllmRanks = []int{1, 8, 16, 32, 64, 128, 256, 320, 512}

// vllmRank rounds a rank up to one that vLLM takes. It leaves 0, and one that is too high.
func vllmRank(rank int) int {
	i, _ := slices.BinarySearch(vllmRanks, rank)
	if rank == 0 || i == len(vllmRanks) {
		return rank
	}
	return vllmRanks[i]
}

// Env returns the variables to add to the server's environment.
func (s Server) Env() []string {
	env := words{visible(s.GPUs)}
	if s.kind == SGLang {
		env.add(!s.needs.embed, "SGLANG_LOGPROB_CHUNK_SIZE=256") // rows of logits, when it prefills requests that it had paused
		// The embedder may take over a tenth of one of its cards, which the plan has allowed for.
		env.add(len(s.GPUs) > 1, "SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK=0") //nolint:misspell // as SGLang spells it
		return append(env, "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=0")      // or a paused server counts as unhealthy
	}
	adapters := s.needs.adapterRank > 0
	env = append(env, "VLLM_HOST_IP=127.0.0.1") // for the sockets between its own processes
	// A sentence-transformers folder may name a shorter length than its model has.
	env.add(s.needs.embed && s.Context > 0, "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1")
	env.add(s.needs.reload || adapters, "VLLM_SERVER_DEV_MODE=1")
	env.add(s.needs.reload && !adapters, "VLLM_RELOAD_MODE=direct")
	env.add(adapters, "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1")
	return env
}

// Flags returns what follows `vllm serve` or `sglang serve`, for a port of the loopback interface.
func (s Server) Flags(port int) []string {
	flags := s.vllmFlags()
	if s.kind == SGLang {
		flags = s.sglangFlags()
	}
	flags.add(s.needs.servedAs != "", "--served-model-name="+s.needs.servedAs)
	flags.add(s.needs.bf16, "--dtype=bfloat16") // the trainer's
	return append(flags, "--host=127.0.0.1", fmt.Sprint("--port=", port))
}

type words []string

func (f *words) add(wanted bool, flags ...string) {
	if wanted {
		*f = append(*f, flags...)
	}
}

func (s Server) vllmFlags() words {
	f := words{s.Model, fmt.Sprint("--gpu-memory-utilization=", s.Share), "--disable-uvicorn-access-log"}
	f.add(s.Context > 0, fmt.Sprint("--max-model-len=", s.Context))
	if s.needs.embed {
		return append(f, "--runner=pooling")
	}
	f.add(len(s.GPUs) > 1, fmt.Sprint("--tensor-parallel-size=", len(s.GPUs)))
	f = append(f, "--generation-config=vllm", "--logprobs-mode=processed_logprobs", "--enable-prompt-tokens-details",
		`--structured-outputs-config={"backend":"xgrammar","disable_any_whitespace":true}`)
	f.add(s.needs.sleep, "--enable-sleep-mode")
	f.add(s.needs.patches, `--weight-transfer-config={"backend":"sparse_disk"}`)
	f.add(s.needs.adapterRank > 0, "--enable-lora", fmt.Sprint("--max-loras=", adapterSlots), fmt.Sprint("--max-lora-rank=", s.needs.adapterRank))
	return f
}

// staticFraction is the part that SGLang gives to weights and cache, of whatever is
// free when it starts. It suits a card whose other processes are all there, and
// --max-total-tokens holds the cache back on an emptier one.
func (s Server) staticFraction() float64 {
	return math.Floor(1000*float64(s.Weights+s.Cache)/float64(s.Weights+s.Cache+s.Work)) / 1000
}

func (s Server) sglangFlags() words {
	f := words{"--model-path=" + s.Model, fmt.Sprint("--mem-fraction-static=", s.staticFraction()), fmt.Sprint("--max-total-tokens=", s.CacheTokens), "--log-level-http=warning"}
	f.add(s.Context > 0, fmt.Sprint("--context-length=", s.Context))
	if s.needs.embed {
		return append(f, "--is-embedding", "--allow-auto-truncate")
	}
	f.add(len(s.GPUs) > 1, fmt.Sprint("--tp-size=", len(s.GPUs)))
	f = append(f, "--sampling-defaults=openai", "--enable-cache-report", "--constrained-json-disable-any-whitespace")
	f.add(s.needs.sleep, "--enable-memory-saver")
	f.add(s.needs.sleep && s.needs.adapterRank > 0, "--enable-weights-cpu-backup")
	f.add(s.needs.adapterRank > 0, "--enable-lora", "--lora-target-modules=all", fmt.Sprint("--max-device-loras=", 1+adapterSlots), fmt.Sprint("--max-lora-rank=", s.needs.adapterRank))
	return f
}

// Command returns what to add to `memroll-trainer train DIR`, and to its environment.
func (t Trainer) Command() (args, env []string) {
	return []string{fmt.Sprint("--set=processes=", len(t.GPUs)), fmt.Sprint("--set=micro_batch_tokens=", t.MicroBatchTokens)}, []string{visible(t.GPUs)}
}

func visible(gpus []string) string { return "CUDA_VISIBLE_DEVICES=" + strings.Join(gpus, ",") }
