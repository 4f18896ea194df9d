package client

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// reference is decodeCompletion by encoding/json. Maps keep keys case-sensitive,
// and let the last of a repeated key win.
func reference(reply []byte, sent []int32) (c completion, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(reply))
	decoder.UseNumber()
	var root any
	ok = decoder.Decode(&root) == nil
	object := func(v any) map[string]any { m, is := v.(map[string]any); ok = ok && (is || v == nil); return m }
	array := func(v any) []any { a, is := v.([]any); ok = ok && (is || v == nil); return a }
	text := func(v any) string { s, is := v.(string); ok = ok && (is || v == nil); return s }
	integer := func(v any) int32 {
		number, _ := v.(json.Number)
		n, err := strconv.ParseInt(string(number), 10, 32)
		ok = ok && err == nil
		return int32(n)
	}
	integers := func(v any) (ids []int32) {
		if v != nil {
			ids = []int32{}
		}
		for _, id := range array(v) {
			ids = append(ids, integer(id))
		}
		return ids
	}

	for _, element := range array(object(root)["choices"]) {
		fields := object(element)
		echo := integers(fields["prompt_token_ids"])
		c.choices++
		c.choice = choice{
			text: text(fields["text"]), hasText: fields["text"] != nil, finishReason: text(fields["finish_reason"]),
			ids: integers(fields["token_ids"]), hasEcho: echo != nil, echoEqual: slices.Equal(echo, sent),
		}
		logprobs := object(fields["logprobs"])["token_logprobs"]
		if logprobs != nil {
			c.logprobs = []float32{}
		}
		for _, v := range array(logprobs) {
			number, _ := v.(json.Number)
			p, err := strconv.ParseFloat(string(number), 32)
			if v == nil {
				p, err = math.NaN(), nil
			}
			c.logprobs, ok = append(c.logprobs, float32(p)), ok && err == nil
		}
	}
	if cached := object(object(object(root)["usage"])["prompt_tokens_details"])["cached_tokens"]; cached != nil {
		c.cachedTokens = int(integer(cached))
	}
	return c, ok
}

func sameCompletion(a, b completion) bool {
	return a.choices == b.choices && a.cachedTokens == b.cachedTokens && a.text == b.text && a.hasText == b.hasText &&
		a.finishReason == b.finishReason && a.hasEcho == b.hasEcho && a.echoEqual == b.echoEqual &&
		slices.Equal(a.ids, b.ids) && (a.ids == nil) == (b.ids == nil) && (a.logprobs == nil) == (b.logprobs == nil) &&
		slices.EqualFunc(a.logprobs, b.logprobs, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// repeatsKey reports whether an object in valid JSON has a key twice. The
// scanner refuses a wrong type under the first, which the reference never sees.
func repeatsKey(decoder *json.Decoder) (repeats bool) {
	open, _ := decoder.Token()
	if open != json.Delim('{') && open != json.Delim('[') {
		return false
	}
	seen := map[json.Token]bool{}
	for decoder.More() {
		if open == json.Delim('{') {
			key, _ := decoder.Token()
			repeats, seen[key] = repeats || seen[key], true
		}
		repeats = repeatsKey(decoder) || repeats
	}
	_, _ = decoder.Token()
	return repeats
}

func agreesWithEncodingJSON(t *testing.T, reply []byte) {
	if bytes.Count(reply, []byte("["))+bytes.Count(reply, []byte("{")) > maxDepth {
		return
	}
	valid := json.Valid(reply)
	s := &scanner{data: reply}
	if s.skip(); (s.end() == nil) != valid {
		t.Fatalf("%q: valid is %v, and skip gave %v", reply, valid, s.err)
	}
	sent := []int32{7, 8}
	got, err := decodeCompletion(reply, sent, []byte("[7,8]"))
	want, ok := reference(reply, sent)
	if ok = ok && valid; ok && err != nil {
		decoder := json.NewDecoder(bytes.NewReader(reply))
		if decoder.UseNumber(); repeatsKey(decoder) {
			return
		}
	}
	if (err == nil) != ok || ok && !sameCompletion(got, want) {
		t.Fatalf("%q\n got %+v, %v\nwant %+v, %v", reply, got, err, want, ok)
	}
	_, _ = decodeEmbeddings(reply, 1) // must not panic
}

const smallReply = `{"id":true,"choices":[{"te\u0078t":"é\n\ud83d\ude00\ud83d","logprobs":{"token_logprobs":[-0.5,null,1E-7],"x":[{"a":false}]},` +
	`"finish_reason":"stop","token_ids":[10,-0],"prompt_token_ids":[7,8]}],"usage":{"prompt_tokens_details":{"cached_tokens":2}}}`

func TestScannerAgreesWithEncodingJSONOnEveryCutAndOneByteChange(t *testing.T) {
	for i := range len(smallReply) + 1 {
		agreesWithEncodingJSON(t, []byte(smallReply[:i]))
		for _, c := range []string{"", " ", "\x00", "\xff", `"`, `\`, ",", ":", "0", "-", "+", "_", ".", "e", "]", "}", "[", "null"} {
			agreesWithEncodingJSON(t, []byte(smallReply[:i]+c+smallReply[i:]))
			agreesWithEncodingJSON(t, []byte(smallReply[:i]+c+smallReply[min(i+1, len(smallReply)):]))
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	if _, err := decodeCompletion(append([]byte(`{"a":`), bytes.Repeat([]byte("["), 1<<12)...), nil, []byte("[7]")); err == nil || !strings.Contains(err.Error(), "nesting") {
		t.Errorf("err = %v", err)
	}
}

func FuzzDecodeCompletion(f *testing.F) {
	f.Add([]byte(smallReply))
	f.Add([]byte(`{"choices":[{"prompt_token_ids":[7, 8],"text":"a","text":null,"logprobs":null},null],"usage":null}`))
	f.Add([]byte(`{"data":[{"index":0,"embedding":"AACAPw=="}]}`))
	f.Fuzz(agreesWithEncodingJSON)
}
