package completions

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/trainer_bridge"
)

// smallReply has vLLM's order of fields, and a text and a token that spell what the cuts look for.
const smallReply = `{"choices":[{"text":"é\n\ud83d\ude00\ud83d,\"prompt_token_ids\":[7,8]",` +
	`"logprobs":{"text_offset":[0,1],"token_logprobs":[-0.5,-1E-7],"tokens":["]},\"finish_reason\":","b"],"top_logprobs":[{"a":-1},null]},` +
	`"finish_reason":"stop","token_ids":[10,-0],"prompt_token_ids":[7,8]}],"usage":{"prompt_tokens_details":{"cached_tokens":2}}}`

var smallRequest = llm.Request{PromptIDs: []int32{7, 8}, Sampling: trainer_bridge.Sampling{MaxTokens: 9}}

// cutsChangeNothing holds the fast path to the library alone. Damage within
// the fields that are cut out goes unseen, and must then do no harm.
func cutsChangeNothing(t *testing.T, data []byte) (llm.Reply, error) {
	want, wantErr := parseReply(slices.Clone(data), &smallRequest, smallRequest.PromptIDs)
	got, err := decodeReply(slices.Clone(data), &smallRequest, []byte("[7,8]"), llm.Dialect{})
	if json.Valid(data) && ((err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want)) {
		t.Fatalf("%q\n got %+v, %v\nwant %+v, %v", data, got, err, want, wantErr)
	}
	return got, err
}

func TestCutsChangeNothingAfterAnyOneByteChange(t *testing.T) {
	whole, err := cutsChangeNothing(t, []byte(smallReply))
	if err != nil || whole.Text != "é\n😀\ufffd,\"prompt_token_ids\":[7,8]" || !slices.Equal(whole.Logprobs, []float32{-0.5, -1e-7}) {
		t.Fatalf("got %+v, %v", whole, err)
	}
	if cut, _ := cutEcho(cutUnread([]byte(smallReply)), []byte("[7,8]"), nil); bytes.Contains(cut, []byte("top_")) || !bytes.Contains(cut, []byte("[-1]")) {
		t.Fatalf("the cuts left %s", cut)
	}
	for i := range len(smallReply) {
		if _, err := cutsChangeNothing(t, []byte(smallReply[:i])); err == nil {
			t.Errorf("the first %d bytes passed for a reply", i)
		}
		for _, c := range []string{"", " ", "\x00", "\xff", `"`, `\`, ",", ":", "0", "-", "+", "_", ".", "e", "]", "}", "[", "null"} {
			for _, changed := range []string{smallReply[:i] + c + smallReply[i:], smallReply[:i] + c + smallReply[i+1:]} {
				got, err := cutsChangeNothing(t, []byte(changed))
				if err == nil && !json.Valid([]byte(changed)) && !reflect.DeepEqual(got, whole) {
					t.Errorf("%q gave %+v", changed, got)
				}
			}
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	_, err := cutsChangeNothing(t, append([]byte(`{"a":`), bytes.Repeat([]byte("["), 1<<15)...))
	if err == nil || !strings.Contains(err.Error(), "max depth") {
		t.Errorf("err = %.200v", err)
	}
}

func FuzzDecodeReply(f *testing.F) {
	f.Add([]byte(smallReply))
	f.Add([]byte(`{"choices":[{"prompt_token_ids":[7, 8],"text":"a","text":null,"logprobs":null},null],"usage":null}`))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = cutsChangeNothing(t, data) })
}
