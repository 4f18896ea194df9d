package ablate

import (
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/platform/settings"
)

// full is the variant that changes nothing.
const full = "full"

var (
	builtIn = []string{full, "no-create", "no-read", "no-update", "no-delete", "no-scratchpad", "no-store", "no-memory"}
	// retrained are the five of the AtomMem paper's Table 2, and what they are compared with.
	retrained = []string{full, "no-update", "no-delete", "no-scratchpad", "no-store", "no-memory"}
)

// mostVariants keeps a slip in a sweep from building systems without end.
const mostVariants = 1000

type change struct{ key, value string }

// variant is a named departure from the settings.
type variant struct {
	name    string
	drop    string // in addition to env.drop
	changes []change
}

// keys returns the settings that a variant changes.
func (v variant) keys() (keys []string) {
	if v.drop != "" {
		keys = append(keys, "env.drop")
	}
	for _, change := range v.changes {
		keys = append(keys, change.key)
	}
	return keys
}

func (v variant) apply(c config.Config) (config.Config, error) {
	for _, change := range v.changes {
		if err := c.Set(change.key, change.value); err != nil {
			return c, fault.Inputf("variant %s: %w", v.name, err)
		}
	}
	if v.drop != "" {
		c.Env.Drop = append(slices.Clone(c.Env.Drop), v.drop)
	}
	if err := c.Check(); err != nil {
		return c, fault.Inputf("variant %s: %w", v.name, err)
	}
	return c, nil
}

// variants returns what the options ask for, in their order.
func (o Options) variants() ([]variant, error) {
	named := o.Variants
	switch {
	case len(o.Sweeps) > 0:
	case len(named) > 0:
		named = append([]string{full}, named...)
	case o.Train:
		named = retrained
	default:
		named = builtIn
	}
	all, err := sweep(o.Sweeps)
	if err != nil {
		return nil, err
	}
	find := func(name string) *variant {
		i := slices.IndexFunc(all, func(v variant) bool { return v.name == name })
		if i < 0 {
			v := variant{name: name}
			if name != full && slices.Contains(builtIn, name) {
				v.drop = strings.TrimPrefix(name, "no-")
			}
			i, all = len(all), append(all, v)
		}
		return &all[i]
	}
	for _, text := range named {
		if name, assignment, own := strings.Cut(text, ":"); own {
			key, value, ok := strings.Cut(assignment, "=")
			name = strings.TrimSpace(name)
			if !ok || name == "" || name == full {
				return nil, fault.Inputf("--variant %s: write it as NAME:key=value, with a name other than full", text)
			}
			if strings.Contains(name, ",") {
				return nil, fault.Inputf("--variant %s: a name has no comma; give each of your own variants its own --variant", text)
			}
			v := find(name)
			v.changes = append(v.changes, change{strings.TrimSpace(key), value})
			continue
		}
		for name := range strings.SplitSeq(text, ",") {
			name = strings.TrimSpace(name)
			if !slices.Contains(builtIn, name) {
				return nil, fault.Inputf("there is no variant %q; choose from %s, or define one as NAME:key=value", name, strings.Join(builtIn, ", "))
			}
			find(name)
		}
	}
	for _, v := range all {
		for _, c := range v.changes {
			if err := o.mayVary(c.key); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// sweep returns every combination of the values, the last key changing fastest.
func sweep(sweeps []string) (all []variant, err error) {
	var keys []string
	for i, text := range sweeps {
		key, list, ok := strings.Cut(text, "=")
		key = strings.TrimSpace(key)
		if !ok || strings.TrimSpace(list) == "" {
			return nil, fault.Inputf("--sweep %s: write it as key=value,value…", text)
		}
		if slices.Contains(keys, key) {
			return nil, fault.Inputf("--sweep names %s twice; give all of its values at once", key)
		}
		keys = append(keys, key)
		if i == 0 {
			all = []variant{{}}
		}
		var longer []variant
		for _, v := range all {
			for value := range strings.SplitSeq(list, ",") {
				value = strings.TrimSpace(value)
				name := strings.TrimPrefix(v.name+","+strings.TrimPrefix(key, "env.")+"="+withoutSecrets(key, value), ",")
				if slices.ContainsFunc(longer, func(other variant) bool { return other.name == name }) {
					return nil, fault.Inputf("--sweep gives %s twice", name)
				}
				longer = append(longer, variant{name: name, changes: append(slices.Clone(v.changes), change{key, value})})
				if len(longer) > mostVariants {
					return nil, fault.Inputf("the sweeps make more than %d variants; give fewer values", mostVariants)
				}
			}
		}
		all = longer
	}
	return all, nil
}

// withoutSecrets keeps a key in a server's address out of a variant's name.
func withoutSecrets(key, value string) string {
	s, err := new(config.Config).Settings().Find(key)
	if err == nil && s.Kind() != settings.Address {
		return value
	}
	return strings.NewReplacer("http://", "", "https://", "").Replace(safeurl.Public(value))
}

// mayVary refuses a key whose variants would not be comparable, or would all be alike.
func (o Options) mayVary(key string) error {
	section, _, _ := strings.Cut(key, ".")
	switch {
	case key == "eval.temperature", key == "eval.systems":
	case key == "eval.documents":
		return fault.Inputf("eval.documents cannot vary; use --docs, or vary tasks.documents")
	case section == "eval", section == "judge", section == "fleet", section == "serve", key == "tasks.files" && !o.Train:
		return fault.Inputf("%s cannot vary, as all variants are scored on the same questions in the same way", key)
	case key == "sampling.temperature" && !o.Train:
		return fault.Inputf("sampling.temperature acts only in training; vary eval.temperature")
	case slices.Contains([]string{"train", "trainer", "rollout", "reward"}, section) && !o.Train:
		return fault.Inputf("%s acts only in training; add --train", key)
	}
	return nil
}

// effective refuses a setting that no row heeds, whose variants would be paid
// for in full and then pass for making no difference.
func effective(variants []variant, rows []eval.Row) error {
	for _, v := range variants {
		for _, c := range v.changes {
			if c.key == "tasks.documents" && len(rows[0].Config.Eval.Documents) > 0 {
				return fault.Inputf("--docs overrides tasks.documents; give one of them")
			}
			if !slices.ContainsFunc(rows, func(r eval.Row) bool { return !r.Kind().Ignores(c.key) }) {
				return fault.Inputf("%s has no effect on the system %s; `rollout config` says what each setting is for", c.key, rows[0].System)
			}
		}
	}
	return nil
}

// reference returns the variant that the others are compared with: the first
// that changes nothing, or else the first.
func reference(variants []variant, base config.Config) string {
	for _, v := range variants {
		c, err := v.apply(base)
		keys := append(v.keys(), "env.drop")
		if err == nil && maps.Equal(c.Values(keys...), base.Values(keys...)) {
			return v.name
		}
	}
	return variants[0].name
}
