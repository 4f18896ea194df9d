package config

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// setting is one leaf of a [Config].
type setting struct {
	leaf
	value reflect.Value
}

// leaf is where a setting lies in any [Config].
type leaf struct {
	key   string
	index []int
	tag   reflect.StructTag
}

var leaves = leavesOf(reflect.TypeFor[Config](), "", nil)

func leavesOf(section reflect.Type, prefix string, within []int) (found []leaf) {
	for field := range section.Fields() {
		key, index := prefix+field.Tag.Get("yaml"), slices.Concat(within, field.Index)
		switch {
		case field.Anonymous:
			found = append(found, leavesOf(field.Type, prefix, index)...)
		case field.Type.Kind() == reflect.Struct:
			found = append(found, leavesOf(field.Type, key+".", index)...)
		default:
			found = append(found, leaf{key, index, field.Tag})
		}
	}
	return found
}

func (c *Config) at(l leaf) setting {
	return setting{l, reflect.ValueOf(c).Elem().FieldByIndex(l.index)}
}

// settings yields each leaf under its dotted key, in the order declared.
func (c *Config) settings() iter.Seq2[string, setting] {
	return func(yield func(string, setting) bool) {
		for _, l := range leaves {
			if !yield(l.key, c.at(l)) {
				return
			}
		}
	}
}

// isSection reports whether key names a group of settings, such as "env".
func (c *Config) isSection(key string) bool {
	prefix := key + "."
	return slices.ContainsFunc(leaves, func(l leaf) bool { return strings.HasPrefix(l.key, prefix) })
}

// find returns the setting with a key, or an error that suggests the nearest.
func (c *Config) find(key string) (setting, error) {
	if i := slices.IndexFunc(leaves, func(l leaf) bool { return l.key == key }); i >= 0 {
		return c.at(leaves[i]), nil
	}
	if c.isSection(key) {
		return setting{}, fmt.Errorf("%s is a section; give one of its keys, as `rollout config` lists them", key)
	}
	name := func(k string) string { return k[strings.LastIndexByte(k, '.')+1:] }
	typed := strings.ToLower(key[:min(len(key), 200)])
	nearest, least := "", math.MaxInt
	for k := range c.settings() {
		// A right name in a wrong section is as near as a slip of the finger.
		section, _, _ := strings.Cut(k, ".")
		for _, candidate := range []struct {
			key      string
			distance int
		}{
			{k, 2 * levenshtein.ComputeDistance(typed, k)},
			{k, 2*levenshtein.ComputeDistance(name(typed), name(k)) + 3},
			{section, 2 * levenshtein.ComputeDistance(typed, section)},
		} {
			if candidate.distance < least {
				nearest, least = candidate.key, candidate.distance
			}
		}
	}
	return setting{}, fmt.Errorf("unknown setting %.200q; did you mean %s?", key, nearest)
}

// Set gives a setting the value that text spells. A list is separated by commas.
func (c *Config) Set(key, text string) error {
	s, err := c.find(key)
	if err != nil {
		return err
	}
	if s.value.Kind() != reflect.Slice {
		return named(key, s.parse(s.value, text))
	}
	text = unquote(text)
	if inner, ok := strings.CutPrefix(text, "["); ok && strings.HasSuffix(inner, "]") {
		text = strings.TrimSuffix(inner, "]")
	}
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = unquote(item); item != "" {
			items = append(items, item)
		}
	}
	return c.SetList(key, items)
}

// SetList gives a list its items, each taken whole.
func (c *Config) SetList(key string, items []string) error {
	s, err := c.find(key)
	if err != nil {
		return err
	}
	if s.value.Kind() != reflect.Slice {
		return fmt.Errorf("%s takes one value, not a list", key)
	}
	list := reflect.MakeSlice(s.value.Type(), len(items), len(items))
	for i, item := range items {
		if err := s.parse(list.Index(i), item); err != nil {
			return named(key, err)
		}
	}
	s.value.Set(list)
	return nil
}

func named(key string, err error) error {
	if err != nil {
		return fmt.Errorf("%s %w", key, err)
	}
	return nil
}

var truth = map[string]bool{"true": true, "1": true, "0": false, "yes": true, "on": true, "false": false, "no": false, "off": false}

// unquote drops outer space, and the quotes that an env file or a script has left around a value.
func unquote(text string) string {
	for {
		text = strings.TrimSpace(text)
		last := len(text) - 1
		if last < 1 || text[0] != '"' && text[0] != '\'' || strings.IndexByte(text[1:], text[0]) != last-1 {
			return text
		}
		text = text[1:last]
	}
}

// unitSpace matches the spaces in "1h 30 m".
var unitSpace = regexp.MustCompile(` *(\pL+) *`)

// wholeNumber matches 1_000, 1e3 and 1000.0, but not 1.000, which is a thousand in some countries.
var wholeNumber = regexp.MustCompile(`^[-+]?\d+(_\d{3})*(\.00?|(\.\d+)?[eE]\+?\d+)?$`)

// parse sets v, which is the setting or one item of it.
func (s setting) parse(v reflect.Value, text string) error {
	word := unquote(text)
	bad := func(want string) error { return fmt.Errorf("is %.200q; it must be %s", word, want) }
	switch {
	case !utf8.ValidString(text): // a run folder's config.yaml could not hold it
		return errors.New("is not UTF-8 text")
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(strings.ToLower(unitSpace.ReplaceAllString(word, "$1")))
		if err != nil || d <= 0 {
			return bad("a time above zero, with its unit, such as 30s or 15m")
		}
		v.SetInt(int64(d))
	case v.CanInt():
		bits := 32
		if v.Kind() == reflect.Int64 {
			bits = 64
		}
		n, err := strconv.ParseInt(word, 10, bits)
		if x, bad := strconv.ParseFloat(word, 64); err != nil && bad == nil && wholeNumber.MatchString(word) && math.Abs(x) < 1<<53 {
			n, err = strconv.ParseInt(strconv.FormatFloat(x, 'f', -1, 64), 10, bits)
		}
		if errors.Is(err, strconv.ErrRange) {
			return bad(fmt.Sprintf("a whole number that fits in %d bits", bits))
		} else if err != nil {
			return bad("a whole number")
		}
		if want := s.outside(float64(n)); want != "" {
			return bad(want)
		}
		v.SetInt(n)
	case v.CanFloat():
		x, err := strconv.ParseFloat(word, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return bad("a number")
		}
		if want := s.outside(x); want != "" {
			return bad(want)
		}
		v.SetFloat(x)
	case v.Kind() == reflect.Bool:
		b, ok := truth[strings.ToLower(word)]
		if !ok {
			return bad("true or false")
		}
		v.SetBool(b)
	case s.tag.Get("in") != "":
		choices, choice := strings.Fields(s.tag.Get("in")), strings.ToLower(word)
		if b, ok := truth[choice]; ok && slices.Contains(choices, "on") {
			choice = map[bool]string{true: "on", false: "off"}[b]
		}
		if !slices.Contains(choices, choice) {
			return bad("one of " + strings.Join(choices, ", "))
		}
		v.SetString(choice)
	case s.tag.Get("yaml") == "query_instruction": // white space is part of this text
		v.SetString(text)
	case s.tag.Get("place") != "":
		v.SetString(cleanPlace(s.tag.Get("place"), text))
	default:
		v.SetString(strings.TrimSpace(text))
	}
	return nil
}

// outside returns the bound that x breaks, in words, if it breaks one.
func (s setting) outside(x float64) string {
	for _, b := range []struct {
		tag, words string
		holds      func(bound float64) bool
	}{
		{"min", "at least ", func(bound float64) bool { return x >= bound }},
		{"above", "above ", func(bound float64) bool { return x > bound }},
		{"max", "at most ", func(bound float64) bool { return x <= bound }},
		{"below", "below ", func(bound float64) bool { return x < bound }},
	} {
		if bound, err := strconv.ParseFloat(s.tag.Get(b.tag), 64); err == nil && !b.holds(bound) {
			return b.words + s.tag.Get(b.tag)
		}
	}
	return ""
}

// Values returns, as text, the settings that have one of the given keys or are
// in one of the given sections.
func (c *Config) Values(keys ...string) map[string]string {
	values := map[string]string{}
	for k, s := range c.settings() {
		if slices.ContainsFunc(keys, func(key string) bool { return k == key || strings.HasPrefix(k, key+".") }) {
			values[k] = fmt.Sprint(s.value.Interface())
		}
	}
	return values
}
