package ops_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

// brief writes actions as "op id text outcome", leaving out what is empty.
func brief(actions []trajectory.Action) string {
	var each []string
	for _, a := range actions {
		s := string(a.Op)
		if a.ID != 0 {
			s += fmt.Sprint(" ", a.ID)
		}
		if a.Text != "" {
			s += " '" + a.Text + "'"
		}
		if a.Outcome != "" {
			s += " " + string(a.Outcome)
		}
		each = append(each, s)
	}
	return strings.Join(each, "; ")
}

var parseCases = []struct {
	name, completion, want string
	released, thinking     bool
}{
	{name: "every action, in the order written",
		completion: "<delete_memory>2</delete_memory> and <create_memory> a </create_memory><read_memory>q</read_memory>\n<update_memory>3: b: c</update_memory><update_scratchpad>n</update_scratchpad><answer>x</answer>",
		want:       "delete 2; create 'a'; read 'q'; update 3 'b: c'; scratchpad 'n'; answer 'x'"},
	{name: "the released tags", released: true,
		completion: `<add_memory>a</add_memory><update_query>q</update_query><modify_memory>Memory 3: b</modify_memory><delete_memory>Memory 2</delete_memory><update_memory>1: n</update_memory><final_answer>\boxed{x}</final_answer>`,
		want:       "create 'a'; read 'q'; update 3 'b'; delete 2; scratchpad '1: n'; answer 'x'"},
	{name: "the other dialect's tags are text", completion: "<add_memory>a</add_memory><b>c</b>"},
	{name: "any letter case", completion: "<CREATE_Memory>A</create_MEMORY><delete_memory>MEMORY 4</delete_memory>", want: "create 'A'; delete 4"},
	{name: "a letter that only folds to ASCII is not a tag", completion: "<anſwer>x</answer>"},

	{name: "actions rehearsed in a think block do not run", completion: "<think><answer>no</answer></think><answer>yes</answer>", want: "answer 'yes'"},
	{name: "nor in one that is never closed", completion: "<read_memory>q</read_memory><think><answer>no</answer>", want: "read 'q'"},
	{name: "nor when only its end appears", completion: "<answer>no</answer> hm</think><answer>yes</answer>", want: "answer 'yes'"},
	{name: "nor in a second block", completion: "<think>a</think><read_memory>q</read_memory><THINK><answer>no</answer></Think>", want: "read 'q'"},
	{name: "nor when the prompt opened the block", thinking: true, completion: "<answer>no</answer>"},
	{name: "the prompt's block can be closed", thinking: true, completion: "<answer>no</think><answer>yes</answer>", want: "answer 'yes'"},
	{name: "a tag mentioned before a bare end of thought", completion: "I use <answer> tags.</think><answer>yes</answer>", want: "answer 'yes'"},
	{name: "another tag mentioned there", completion: "no <read_memory> needed</think><answer>yes</answer>", want: "answer 'yes'"},
	{name: "a tag mentioned before a think block", completion: "<answer> tags <think>or <answer>no</answer> <read_memory>q</read_memory>"},
	{name: "a tag mentioned before the answer", completion: "<think></think>in <answer> tags: <answer>Lima</answer>", want: "answer 'Lima'"},
	{name: "the prompt's own word for a number", completion: "<delete_memory>ID: 3</delete_memory><update_memory>ID 4: a</update_memory>", want: "delete 3; update 4 'a'"},

	{name: "Mistral's marks", completion: "[THINK]<answer>no</answer>[/THINK]<answer>yes</answer>", want: "answer 'yes'"},
	{name: "Seed's", completion: "<seed:think><answer>no</answer></seed:think><answer>yes</answer>", want: "answer 'yes'"},
	{name: "gpt-oss's", completion: "<|channel|>analysis<|message|><answer>no</answer><|end|><|start|>assistant<|channel|>final<|message|><answer>yes</answer><|end|>", want: "answer 'yes'"},
	{name: "Gemma's", completion: "<|channel>thought\n<answer>no</answer><channel|><answer>yes</answer>", want: "answer 'yes'"},
	{name: "one family's mark does not end another's block", completion: "[THINK]a </think> <answer>no</answer>"},
	{name: "the prompt may open any family's block", thinking: true, completion: "<answer>no</answer>◁/think▷<answer>yes</answer>", want: "answer 'yes'"},
	{name: "a tag mentioned before another family's end", completion: "<read_memory> first[/THINK]<read_memory>q</read_memory>", want: "read 'q'"},
	{name: "other marks inside an action are its text", completion: "<create_memory>[/THINK] a [THINK]</create_memory><answer>x</answer>", want: "create '[/THINK] a [THINK]'; answer 'x'"},

	{name: "attributes", completion: `<create_memory id="1">a</create_memory><update_memory id="1">b</update_memory>`, want: "create 'a' malformed; update 'b' malformed"},
	{name: "what such a tag holds does not act", completion: `<create_memory k="<"><delete_memory>1</delete_memory></create_memory>`, want: "create '<delete_memory>1</delete_memory>' malformed"},
	{name: "a tag that closes itself", completion: `<delete_memory id="1"/><read_memory/><delete_memory>2</delete_memory>`, want: "delete malformed; read malformed; delete 2"},
	{name: "an argument inside the tag", completion: "<delete_memory 3><answer=Lima>", want: "delete malformed; answer malformed"},
	{name: "attributes after a mention", completion: "in <answer> tags: <answer n=1>Lima</answer>", want: "answer 'Lima' malformed"},
	{name: "a space is no attribute", completion: "<answer >Lima</answer>", want: "answer 'Lima'"},
	{name: "a longer name is another tag", completion: "<answers>a</answers><answer_1>b</answer_1> <read_memory and <b>"},

	{name: "tags inside an action are its text", completion: "<create_memory><delete_memory>1</delete_memory></create_memory>", want: "create '<delete_memory>1</delete_memory>'"},
	{name: "think tags too", completion: "<read_memory>q</read_memory><create_memory>a </think> b <think></create_memory><answer>x</answer>", want: "read 'q'; create 'a </think> b <think>'; answer 'x'"},

	{name: "a malformed action does not drop those after it", completion: "<update_memory>no id</update_memory><create_memory>a</create_memory>", want: "update 'no id' malformed; create 'a'"},
	{name: "nor does an unclosed one", completion: "<read_memory>q <create_memory>a</create_memory>", want: "read malformed; create 'a'"},
	{name: "a reply cut off inside an action", completion: "<create_memory>a</create_memory><create_memory>hal", want: "create 'a'; create malformed"},
	{name: "empty arguments", completion: "<create_memory> </create_memory><read_memory></read_memory><answer></answer><update_scratchpad></update_scratchpad><update_memory>1:</update_memory>",
		want: "create malformed; read malformed; answer malformed; scratchpad; update '1:' malformed"},
	{name: "ids that are not one number", completion: "<delete_memory>-1</delete_memory><delete_memory>1, 2</delete_memory><delete_memory>1.5</delete_memory><update_memory>1 a</update_memory>",
		want: "delete '-1' malformed; delete '1, 2' malformed; delete '1.5' malformed; update '1 a' malformed"},
	{name: "a huge id does not wrap round", completion: "<delete_memory>4294967297</delete_memory>", want: "delete"},
	{name: "a full-width colon", completion: "<update_memory>1：利马</update_memory>", want: "update 1 '利马'"},

	{name: "the last box, with nested braces", completion: `<answer>\boxed{a} or \boxed{ {b} c }.</answer>`, want: "answer '{b} c'"},
	{name: "text in a box", completion: `<answer>\boxed{\text{Lima}}</answer>`, want: "answer 'Lima'"},
	{name: "an open box", completion: `<answer>\boxed{Lima</answer>`, want: `answer '\boxed{Lima' malformed`},
	{name: "styles and spaces in a box", completion: `<answer>$\boxed{\textbf{Old}\,\mathrm{Tarn}}$</answer>`, want: "answer 'Old Tarn'"},
	{name: "a box outside a tag", completion: `\boxed{Lima}`},
}

func TestParse(t *testing.T) {
	for _, c := range parseCases {
		t.Run(c.name, func(t *testing.T) {
			d := ops.Paper
			if c.released {
				d = ops.Released
			}
			if got := brief(ops.Parse(c.completion, d, c.thinking)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestUntaggedAnswer(t *testing.T) {
	for reply, want := range map[string]string{
		`\boxed{Tarn}`:                              "Tarn",
		`The answer is $\boxed{\text{Tarn}}$.`:      "Tarn",
		`[THINK]\boxed{Olm}?[/THINK] Tarn`:          "Tarn",
		`<think>It is \boxed{Olm}, unless the bees`: "",
	} {
		if got := ops.UntaggedAnswer(reply, false); got != want {
			t.Errorf("%s: got %q, want %q", reply, got, want)
		}
	}
}

// A quadratic parser would need hours for these, and so could never pass.
func TestParseTakesLinearTime(t *testing.T) {
	const n = 200_000
	for unit, want := range map[string]int{"<answer>": n, "<answer></think>": 0, "<": 0, "<think></think>": 0, `<answer a="`: 0, "<answer a>": n, "[THINK]": 0} {
		if got := len(ops.Parse(strings.Repeat(unit, n), ops.Paper, false)); got != want {
			t.Errorf("%q: %d actions, want %d", unit, got, want)
		}
	}
	if got := ops.Parse(strings.Repeat("<answer><think><answer></think>", n)+"<answer>x</answer>", ops.Paper, false); brief(got) != "answer 'x'" {
		t.Errorf("mentions before thoughts: %d actions", len(got))
	}
	if got := ops.Parse("<answer>"+strings.Repeat(`\boxed{`, n)+"</answer>", ops.Paper, false); got[0].Outcome != trajectory.Malformed {
		t.Errorf("open boxes: %s", got[0].Outcome)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range parseCases {
		f.Add(c.completion, c.released)
	}
	f.Fuzz(func(t *testing.T, text string, released bool) {
		d := ops.Paper
		if released {
			d = ops.Released
		}
		actions := ops.Parse(text, d, false)
		for _, a := range actions {
			if !strings.Contains(text, a.Text) && !strings.Contains(text, `\`) || a.ID < 0 || a.Outcome != "" && a.Outcome != trajectory.Malformed {
				t.Fatalf("%+v is not from the completion", a)
			}
		}
		lower, create := strings.ToLower(text), d.Tag(trajectory.Create)
		if !thinking.Ends(text) {
			if got := ops.Parse("<think>"+text, d, false); len(got) > 0 {
				t.Fatalf("ran %s inside a think block", brief(got))
			}
			if got := ops.Parse("<think>"+text+"</think>"+text, d, false); !reflect.DeepEqual(got, actions) {
				t.Fatalf("after thinking %s, without %s", brief(got), brief(actions))
			}
		}
		if !strings.Contains(lower, create) {
			if got := ops.Parse("<"+create+">"+text+"</"+create+">", d, false); len(got) != 1 || got[0].Text != strings.TrimSpace(text) {
				t.Fatalf("an argument became %s", brief(got))
			}
		}
	})
}

func ExampleParse() {
	completion := "<think>Or <delete_memory>3</delete_memory>?</think><update_memory>3: Ada lives in Lima.</update_memory>"
	for _, a := range ops.Parse(completion, ops.Paper, false) {
		fmt.Println(a.Op, a.ID, a.Text)
	}
	// Output: update 3 Ada lives in Lima.
}
