package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

func patchRow(b *bench) []figure {
	const script = "trainer/benchmarks/patch.py"
	fmt.Fprintln(os.Stderr, script)
	output, _, err := execute(b.ctx, b.python, script, "--model", smallModel)
	var r struct {
		Whole, Ceiling float64
		Later          []float64
		Equal          bool
	}
	if b.failed(err) || b.failed(json.Unmarshal([]byte(output), &r)) {
		return nil
	}
	worst, mean := slices.Max(r.Later), 0.0
	for _, size := range r.Later {
		mean += size / float64(len(r.Later))
	}
	share := func(what string, size float64) figure {
		return note(what, "1/%.0f (%.1f against %.0f MB)", r.Whole/size, size/1e6, r.Whole/1e6)
	}
	return []figure{
		share(fmt.Sprintf("bytes handed over against the checkpoint, the worst of versions 2 to %d", len(r.Later)+1), worst).wants("at most 1/8", 8*worst <= r.Whole),
		share("their mean", mean),
		share("by arithmetic, in a long run whose steps move every weight by the whole rate", r.Ceiling*r.Whole).wants("at most 1/8", 8*r.Ceiling <= 1),
		note("the first checkpoint and the patches give the last, bit for bit", "%v", r.Equal).wants("true", r.Equal),
	}
}
