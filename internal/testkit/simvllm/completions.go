package simvllm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// The long arrays are read and written by hand, as a benchmark's simulator
// shares its cores with the client being measured.

type completionRequest struct {
	sampling
	Prompt         json.RawMessage `json:"prompt"`
	Logprobs       *int            `json:"logprobs"`
	ReturnTokenIDs bool            `json:"return_token_ids"`
}

func (s *Server) completions(x *exchange) reply {
	var r completionRequest
	rest, array, ids := cutPrompt(x.body)
	if err := json.Unmarshal(rest, &r); err != nil {
		return badBody(err)
	}
	if ids == nil { // the prompt was not in its compact form
		if err := json.Unmarshal(r.Prompt, &ids); err != nil {
			return badBody(err)
		}
	}
	c := Call{MaxTokens: or(r.MaxTokens, 16), PromptIDs: ids}
	if len(ids) > 0 && slices.Min(ids) >= 0 { // else it is refused below
		c.Prompt = s.o.Tokenizer.Decode(ids)
	}
	return s.generate(x, &r.sampling, c, func(o *output) reply {
		b := room(len(x.body) + len(o.text) + 96*len(o.ids) + 1024)
		b = fmt.Appendf(b, `{"id":"cmpl-sim","object":"text_completion","created":%d,"model":`, time.Now().Unix())
		b = appendJSON(b, o.Model)
		b = appendJSON(append(b, `,"choices":[{"index":0,"text":`...), o.text)
		b = append(b, `,"logprobs":`...)
		if r.Logprobs == nil || x.fault == NoLogprobs {
			b = append(b, "null"...)
		} else {
			b = s.appendLogprobs(b, o, &r, x.fault)
		}
		b = appendJSON(append(b, `,"finish_reason":`...), o.finishReason)
		b = appendJSON(append(b, `,"stop_reason":`...), o.stopReason)
		ids, echo := o.ids, o.PromptIDs
		if x.fault == WrongEcho {
			echo = slices.Clone(echo)
			echo[len(echo)/2] ^= 1
		}
		if !r.ReturnTokenIDs || x.fault == NoIDs {
			ids, echo = nil, nil
		}
		b = appendIDs(append(b, `,"token_ids":`...), ids)
		b = append(b, `,"prompt_logprobs":null,"prompt_token_ids":`...)
		if array != nil && echo != nil && x.fault != WrongEcho {
			b = append(b, array...)
		} else {
			b = appendIDs(b, echo)
		}
		b = appendJSON(append(b, `,"routed_experts":null,"weight_versions":`...), o.weightVersions)
		b = append(b, `}],"service_tier":null,"system_fingerprint":null,"usage":`...)
		b = append(appendJSON(b, o.usage()), `,"kv_transfer_params":null,"ec_transfer_params":null,"metrics":null}`...)
		return reply{status: http.StatusOK, body: b}
	})
}

// cutPrompt takes a prompt that is a compact array of ids out of a request, so
// that encoding/json need not read it. Any other request is returned whole.
func cutPrompt(body []byte) (rest, array []byte, ids []int32) {
	const key = `"prompt":`
	start := bytes.Index(body, []byte(key+"[")) + len(key)
	length := bytes.IndexByte(body[min(start, len(body)):], ']') + 1
	if start < len(key) || length == 0 {
		return body, nil, nil
	}
	array = body[start : start+length]
	ids = make([]int32, 0, bytes.Count(array, []byte(","))+1)
	id, digits := int32(0), 0
	for _, c := range array[1:] {
		switch {
		case c-'0' <= 9 && digits < 9 && (id > 0 || digits == 0):
			id, digits = 10*id+int32(c-'0'), digits+1
		case (c == ',' || c == ']') && digits > 0:
			ids, id, digits = append(ids, id), 0, 0
		default:
			return body, nil, nil
		}
	}
	return slices.Concat(body[:start], []byte("null"), body[start+length:]), array, ids
}

// appendJSON leaves angle brackets as they are, as vLLM does.
func appendJSON(b []byte, value any) []byte {
	out := bytes.NewBuffer(b)
	e := json.NewEncoder(out)
	e.SetEscapeHTML(false)
	if err := e.Encode(value); err != nil {
		panic(err)
	}
	return out.Bytes()[:out.Len()-1] // without the newline
}

func appendIDs(b []byte, ids []int32) []byte {
	if ids == nil {
		return append(b, "null"...)
	}
	return appendArray(b, len(ids), func(b []byte, i int) []byte { return strconv.AppendInt(b, int64(ids[i]), 10) })
}

func appendArray(b []byte, n int, element func(b []byte, i int) []byte) []byte {
	b = append(b, '[')
	for i := range n {
		if i > 0 {
			b = append(b, ',')
		}
		b = element(b, i)
	}
	return append(b, ']')
}

// appendLogprobs names tokens by id, as --return-tokens-as-token-ids does.
func (s *Server) appendLogprobs(b []byte, o *output, r *completionRequest, fault Fault) []byte {
	weights := fnv.New64a()
	weights.Write([]byte(o.Weights))
	logprob := func(i, rank int) float64 { return s.logprob(weights.Sum64(), o.ids[i], i, rank, o.Temperature, r.TopK) }
	n := len(o.ids)
	const width = 24
	written, space := make([][]byte, n), make([]byte, width*n)
	for i := range written {
		written[i] = strconv.AppendFloat(space[width*i:width*i:width*(i+1)], logprob(i, 0), 'g', -1, 64)
	}
	token := func(b []byte, id int32) []byte {
		return append(strconv.AppendInt(append(b, `"token_id:`...), int64(id), 10), '"')
	}

	b = appendArray(append(b, `{"text_offset":`...), n, func(b []byte, i int) []byte { return strconv.AppendInt(b, int64(4*i), 10) })
	count := n
	if fault == LengthMismatch {
		count--
	}
	b = appendArray(append(b, `,"token_logprobs":`...), count, func(b []byte, i int) []byte { return append(b, written[i]...) })
	b = appendArray(append(b, `,"tokens":`...), n, func(b []byte, i int) []byte { return token(b, o.ids[i]) })
	b = appendArray(append(b, `,"top_logprobs":`...), n, func(b []byte, i int) []byte {
		b = append(append(token(append(b, '{'), o.ids[i]), ':'), written[i]...)
		for rank := 1; rank < *r.Logprobs; rank++ {
			b = append(token(append(b, ','), o.ids[i]+int32(rank)), ':')
			b = strconv.AppendFloat(b, logprob(i, rank), 'g', -1, 64)
		}
		return append(b, '}')
	})
	return append(b, '}')
}

// logprob comes from a model whose logits fall by a constant step from each
// token to the next likeliest. The step depends on the weights, the id and its
// position, and the token written is always the likeliest, of rank 0.
func (s *Server) logprob(weights uint64, id int32, position, rank int, temperature float64, topK int) float64 {
	h := (weights + uint64(id)<<24 + uint64(position)) * 0x9e3779b97f4a7c15
	step := 0.25 + 3*float64(h>>40)/(1<<24)
	kept := math.Inf(1)
	switch s.o.LogprobMode {
	case "logits":
		return float64(float32(20 - step*float64(rank+1)))
	case "processed":
		if temperature > 0 {
			step /= temperature
		}
		if topK > 0 {
			kept = float64(topK)
		}
	}
	if float64(rank) >= kept {
		return -9999
	}
	// The probabilities are a geometric series.
	total := math.Expm1(-step*kept) / math.Expm1(-step)
	return float64(float32(max(-step*float64(rank)-math.Log(total), -9999)))
}
