// Package settings reads a struct's fields as settings, from their tags. It knows
// no setting by name, and nothing of files or flags.
//
// To add a setting, add a field to the struct of the package that it configures:
//
//	Patience int `yaml:"patience" default:"3" min:"1" help:"steps before a hint"`
//
// A field is a string, a bool, a number, a [time.Duration], a list of those, or a
// struct, which is a section unless it is `yaml:",inline"`. A list of structs holds
// records, whose fields have no defaults and may be pointers. The tags are:
//
//   - yaml: the key within its section, or "-" for a field that is no setting.
//   - help: what it means, for `rollout config` and the reference.
//   - default: as it would be typed after --set. With none, it is the zero value.
//     It must be what happened before the setting existed, and can never change;
//     see [List.Pins].
//   - min, above, max, below: the bounds of a number, or of each number in a list.
//     A duration is above zero, unless its min is 0.
//   - from: a min for a length that is added to others. It also caps it at 2^30.
//   - in: the choices, between spaces. Choices that a table holds are not listed
//     again: the field's type implements [Chooser]. A type with a syntax of its
//     own implements [Normalizer].
//   - kind: how text is cleaned, saved and looked up; see [Path] and the others.
//   - slash: "kept" for the address of a route, which may need the slash at its end.
//   - fixed: the stored work that depends on it; see [Run] and the others. A field
//     has its section's unless it gives its own, and "no" is none.
//   - heeded: for a setting under env, the memory systems that it affects besides
//     those that play episodes: "web" for those that browse, or "all".
//   - v1: marks the settings that the first release stored even at their defaults.
//     A new setting never has it.
package settings

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A Setting is one field of one struct. Setting it changes that struct.
type Setting struct {
	// Key is the dotted name, such as "env.top_k".
	Key string
	Tag reflect.StructTag
	// SectionHelp has the help of each section around it, from the outermost.
	SectionHelp []string

	fixed string
	value reflect.Value
}

// A List is settings in the order of their fields.
type List []Setting

// Of returns the settings of the struct that pointer points to. Their keys
// begin with section, unless that is empty.
func Of(section string, pointer any) List {
	return List{}.add(Setting{Key: section, value: reflect.ValueOf(pointer).Elem()})
}

func (l List) add(section Setting) List {
	for field, value := range section.value.Fields() {
		s := Setting{
			Key: section.Key, Tag: field.Tag, SectionHelp: section.SectionHelp,
			fixed: cmp.Or(field.Tag.Get("fixed"), section.fixed), value: value,
		}
		switch field.Tag.Get("yaml") {
		case "-":
			continue
		case ",inline":
			l = l.add(s)
			continue
		}
		name := strings.TrimSuffix(field.Tag.Get("yaml"), ",omitempty")
		s.Key = strings.TrimPrefix(section.Key+"."+name, ".")
		if value.Kind() == reflect.Struct {
			s.SectionHelp = append(slices.Clip(s.SectionHelp), field.Tag.Get("help"))
			l = l.add(s)
		} else {
			l = append(l, s)
		}
	}
	return l
}

// Default returns a struct in which every setting has its default.
func Default[T any]() T {
	var v T
	for _, s := range Of("", &v) {
		s.value.Set(s.Default().value)
	}
	return v
}

// Default returns a copy of s that has the default value and belongs to no struct.
func (s Setting) Default() Setting {
	s.value = reflect.New(s.value.Type()).Elem()
	if err := s.Set(s.DefaultText()); err != nil {
		panic(fmt.Errorf("correct the field's default tag: %w", err)) // any test that reads settings finds this
	}
	return s
}

// DefaultText returns the default as it would be typed.
func (s Setting) DefaultText() string {
	return cmp.Or(s.Tag.Get("default"), fmt.Sprint(reflect.Zero(s.value.Type())))
}

// Value returns the field's value.
func (s Setting) Value() any { return s.value.Interface() }

// String returns the value as text. Stored digests cover this spelling.
func (s Setting) String() string {
	if s.HasRecords() && s.value.Len() > 0 {
		return s.recordsText()
	}
	return fmt.Sprint(s.Value())
}

// Meaning returns the help, and then the choices if there are some.
func (s Setting) Meaning() string {
	if len(s.Choices()) == 0 {
		return s.Tag.Get("help")
	}
	return fmt.Sprintf("%s (%s)", s.Tag.Get("help"), strings.Join(s.Choices(), "|"))
}

// IsList reports whether the setting takes several values.
func (s Setting) IsList() bool { return s.value.Kind() == reflect.Slice }

// In reports whether s has one of the keys, or is in a section that has one.
func (s Setting) In(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return s.Key == key || strings.HasPrefix(s.Key, key+".") })
}

// Take gives s the value of the same setting in another struct, and reports whether that changed it.
func (s Setting) Take(from Setting) (changed bool) {
	changed = s.String() != from.String()
	if changed {
		s.value.Set(from.value)
	}
	return changed
}

// Where returns the settings that keep accepts.
func (l List) Where(keep func(Setting) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(s Setting) bool { return !keep(s) })
}

// In returns the settings that have one of the keys, or are in a section that has one.
func (l List) In(keys ...string) List {
	return l.Where(func(s Setting) bool { return s.In(keys...) })
}

// Keys returns the keys, sorted.
func (l List) Keys() []string {
	keys := make([]string, len(l))
	for i, s := range l {
		keys[i] = s.Key
	}
	slices.Sort(keys)
	return keys
}

// Values returns each value as text, by key.
func (l List) Values() map[string]string {
	values := make(map[string]string, len(l))
	for _, s := range l {
		values[s.Key] = s.String()
	}
	return values
}

// IsSection reports whether key names a group of settings, such as "env".
func (l List) IsSection(key string) bool {
	return slices.ContainsFunc(l, func(s Setting) bool { return s.Key != key && s.In(key) })
}

// Find returns the setting with a key, or an error that suggests the nearest.
func (l List) Find(key string) (Setting, error) {
	if i := slices.IndexFunc(l, func(s Setting) bool { return s.Key == key }); i >= 0 {
		return l[i], nil
	}
	if l.IsSection(key) {
		return Setting{}, fmt.Errorf("%s is a section; give one of its keys, as `rollout config` lists them", key)
	}
	return Setting{}, fmt.Errorf("unknown setting %.200q; did you mean %s?", key, l.nearest(key))
}

// nearest returns the key or section that was most likely meant.
func (l List) nearest(typed string) (nearest string) {
	typed = strings.ToLower(typed[:min(len(typed), 200)])
	least := math.MaxInt
	consider := func(key string, distance int) {
		if distance < least {
			nearest, least = key, distance
		}
	}
	name := func(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }
	for _, s := range l {
		section, _, _ := strings.Cut(s.Key, ".")
		consider(s.Key, 2*levenshtein.ComputeDistance(typed, s.Key))
		// A right name in a wrong section is as near as a slip of the finger.
		consider(s.Key, 2*levenshtein.ComputeDistance(name(typed), name(s.Key))+3)
		consider(section, 2*levenshtein.ComputeDistance(typed, section))
	}
	return nearest
}
