package placement

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"
)

// Alike returns a machine elsewhere, which has n idle GPUs.
func Alike(n int, memory Bytes) []GPU {
	return lo.Times(n, func(i int) GPU { return GPU{ID: fmt.Sprint(i), Memory: memory} })
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func describeGPUs(gpus []GPU) string {
	sizes := lo.Uniq(lo.Map(gpus, func(g GPU, _ int) string { return strings.TrimSuffix(g.Memory.String(), ".0") }))
	return fmt.Sprintf("%s of %s GB", count(len(gpus), "GPU"), strings.Join(sizes, " or "))
}

// span names a run of neighbouring GPUs.
func span(ids []string) string {
	if len(ids) == 1 {
		return "GPU " + ids[0]
	}
	if last := len(ids) - 1; last > 1 && slices.Equal(ids, lo.Map(ids, func(_ string, i int) string {
		var first int
		_, _ = fmt.Sscan(ids[0], &first) // a UUID then matches nothing
		return fmt.Sprint(first + i)
	})) {
		return "GPUs " + ids[0] + "-" + ids[last]
	}
	return "GPUs " + strings.Join(ids, ",")
}

// Summary says in one line what runs where.
func (p Plan) Summary() string {
	name := map[Kind]string{VLLM: "vLLM", SGLang: "SGLang"}[p.Kind]
	if len(p.Replicas) == 0 {
		return "the embedder on " + span(p.Embedder.GPUs)
	}
	gpus := lo.FlatMap(p.Replicas, func(s Server, _ int) []string { return s.GPUs })
	text := fmt.Sprintf("%s on %s, with a context of %d tokens", count(len(p.Replicas), name+" replica"), span(gpus), p.Context)
	if p.Embedder != nil {
		text += "; the embedder on " + span(p.Embedder.GPUs)
	}
	if p.Trainer != nil {
		text += fmt.Sprintf("; the trainer on %s, with micro-batches of %d tokens", span(p.Trainer.GPUs), p.Trainer.MicroBatchTokens)
	}
	return text
}

// Print writes the sums, with one column for the GPUs that hold the same.
func (p Plan) Print(w io.Writer) error {
	fmt.Fprintf(w, "%s has %.2f billion parameters\n%s\n\n", p.Model, float64(p.Parameters)/1e9, strings.ReplaceAll(p.Summary(), "; ", "\n"))
	var heads, phases, rows []string
	var columns []Uses
	var sizes []Bytes
	for _, cards := range lo.PartitionBy(p.Cards, func(c Card) string { return fmt.Sprint(c.Memory, c.Sampling, c.Training) }) {
		heads, phases = append(heads, span(ids(cards))), append(phases, "sampling")
		columns, sizes = append(columns, cards[0].Sampling), append(sizes, cards[0].Memory)
		if cards[0].Training != nil {
			heads, phases = append(heads, span(ids(cards))), append(phases, "training")
			columns, sizes = append(columns, cards[0].Training), append(sizes, cards[0].Memory)
		}
	}
	for _, u := range slices.Concat(columns...) {
		rows = append(rows, u.By)
	}
	order := func(row string) int {
		return slices.IndexFunc([]string{"policy:", "policy", "trainer", "embedder", ""}, func(prefix string) bool { return strings.HasPrefix(row, prefix) })
	}
	rows = lo.Uniq(rows)
	slices.SortStableFunc(rows, func(a, b string) int { return order(a) - order(b) })

	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	line := func(name string, cells []string) {
		fmt.Fprintln(table, strings.TrimRight(name+"\t"+strings.Join(cells, "\t"), "\t"))
	}
	line("GB on each GPU", heads)
	if slices.Contains(phases, "training") {
		line("", phases)
	}
	for _, row := range rows {
		line(row, lo.Map(columns, func(uses Uses, _ int) string {
			u, ok := lo.Find(uses, func(u Use) bool { return u.By == row })
			return lo.Ternary(ok, u.Amount.String(), "-")
		}))
	}
	line("total", lo.Map(columns, func(uses Uses, _ int) string { return uses.Total().String() }))
	line("available", lo.Map(sizes, func(size Bytes, _ int) string { return size.String() }))
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(w)
	if len(p.Replicas) > 0 {
		fmt.Fprintf(w, "the replicas' caches hold %d tokens, or %s\n", p.cacheTokens(), count(p.cacheTokens()/p.Context, "full context"))
	}
	fmt.Fprintf(w, "the host needs up to %.0f GB of memory", float64(p.HostMemory)/float64(GB))
	if p.Disk > 0 {
		fmt.Fprintf(w, ", and %v GB of disk for checkpoints and optimizer state", p.Disk)
	}
	_, err := fmt.Fprintln(w, strings.Join(append([]string{""}, p.Notes...), "\nnote: "))
	return err
}

// notes are what the user should know of a plan that fits.
func (r *Request) notes(p *Plan) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	for _, m := range lo.Compact([]*Model{&r.Policy, r.Embedder}) {
		note(m.guessed != "", "%s is of the type %s, which is counted as if it were Llama, so these sums may be wrong", m.Name, m.guessed)
		note(m.quantized != "" && m.bits == 16, "%s is quantized with %s, which is counted as 16 bits", m.Name, m.quantized)
	}
	t := r.Training
	note(r.Context > p.Context, "policy.context_tokens is %d, but the model's context is %d", r.Context, p.Context)
	note(p.Trainer != nil && !t.Colocated && t.Staleness == 0,
		"the servers and the trainer take turns, so their memory is idle in turn; set train.placement=colocated, or train.max_staleness=1")
	var idle []string
	for _, c := range p.Cards {
		if !slices.ContainsFunc(c.Sampling, func(u Use) bool { return u.By != keptFree && u.By != otherPrograms }) {
			idle = append(idle, c.ID)
		}
	}
	if len(idle) > 0 {
		notes = append(notes, "nothing runs on "+span(idle))
	}
	return notes
}
