package ops_test

import (
	"testing"

	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

func TestApply(t *testing.T) {
	tok := tokenizertest.New(t)
	reading := ops.Rules{Dialect: ops.Paper, Barred: []trajectory.Op{trajectory.Answer}}
	answering := ops.Rules{Dialect: ops.Paper, Barred: []trajectory.Op{trajectory.Create, trajectory.Update, trajectory.Delete}}
	released := ops.Rules{Dialect: ops.Released, Barred: []trajectory.Op{trajectory.Answer}, Shown: []trajectory.Hit{{ID: 2}, {ID: 1}}}
	// Each case starts with the entries "one" and "two", in a store for three.
	for _, c := range []struct {
		name             string
		rules            ops.Rules
		completion, want string
		// state is the last text of each entry, the scratchpad, the query and the answer.
		state string
	}{
		{"later actions see earlier ones", reading,
			"<create_memory>a</create_memory><update_memory>3: b</update_memory><delete_memory>1</delete_memory><delete_memory>1</delete_memory>",
			"create 3 'a' applied; update 3 'b' applied; delete 1 applied; delete 1 unknown_id", ",two,b,|||"},
		{"the last read and the last note stand", reading,
			"<read_memory>q</read_memory><update_scratchpad>m</update_scratchpad><read_memory>r</read_memory><update_scratchpad>n</update_scratchpad>",
			"read 'q' applied; scratchpad 'm' applied; read 'r' applied; scratchpad 'n' applied", "one,two,|n|r|"},
		{"overflow is discarded until there is room", reading,
			"<create_memory>a</create_memory><create_memory>b</create_memory><delete_memory>2</delete_memory><create_memory>c</create_memory>",
			"create 3 'a' applied; create 'b' full; delete 2 applied; create 4 'c' applied", "one,,a,c,|||"},
		{"an answer given while reading does not count", reading, "<answer>x</answer>", "answer 'x' wrong_phase", "one,two,|||"},
		{"the store cannot be written while answering", answering,
			"<create_memory>a</create_memory><update_memory>1: b</update_memory><delete_memory>2</delete_memory><update_scratchpad>n</update_scratchpad><read_memory>q</read_memory>",
			"create 'a' wrong_phase; update 1 'b' wrong_phase; delete 2 wrong_phase; scratchpad 'n' applied; read 'q' applied", "one,two,|n|q|"},
		{"only the first whole answer counts", answering, "<answer></answer><answer>x</answer><answer>y</answer>",
			"answer malformed; answer 'x' applied; answer 'y' wrong_phase", "one,two,|||x"},
		{"a dropped operation is refused", ops.Rules{Barred: []trajectory.Op{trajectory.Answer}, Dropped: []trajectory.Op{trajectory.Create, trajectory.Scratchpad}},
			"<create_memory>a</create_memory><update_scratchpad>n</update_scratchpad><delete_memory>1</delete_memory>",
			"create 'a' dropped; scratchpad 'n' dropped; delete 1 applied", ",two,|||"},
		{"released ids are positions in the list shown", released, "<modify_memory>Memory 1: a</modify_memory><delete_memory>2</delete_memory>",
			"update 2 'a' applied; delete 1 applied", ",a,|||"},
		{"positions do not shift after a delete", released, "<delete_memory>1</delete_memory><delete_memory>1</delete_memory>",
			"delete 2 applied; delete 1 unknown_id", "one,,|||"},
		{"Memory 0 is no entry", released, "<modify_memory>Memory 0: a</modify_memory><delete_memory>Memory 3</delete_memory><add_memory>b</add_memory>",
			"update 'a' unknown_id; delete 3 unknown_id; create 3 'b' applied", "one,two,b,|||"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := ops.Memory{Store: store.New(embed.Lexical(64), 3), Scratchpad: scratchpad.New(tok, 9), Query: scratchpad.New(tok, 9)}
			_, _ = m.Store.Create("one", store.Source{})
			_, _ = m.Store.Create("two", store.Source{})
			actions := ops.Parse(c.completion, c.rules.Dialect, false)
			answer := ops.Apply(&m, actions, c.rules)
			if got := brief(actions); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			state := ""
			for _, e := range m.Store.History() {
				state += e.Versions[len(e.Versions)-1].Text + ","
			}
			if state += "|" + m.Scratchpad.Text() + "|" + m.Query.Text() + "|" + answer; state != c.state {
				t.Errorf("state %q, want %q", state, c.state)
			}
		})
	}
}
