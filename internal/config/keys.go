package config

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

// setting is one leaf of a [Config].
type setting struct {
	value reflect.Value
	tag   reflect.StructTag
}

// settings yields each leaf under its dotted key, in the order declared.
func (c *Config) settings() iter.Seq2[string, setting] {
	return func(yield func(string, setting) bool) {
		var walk func(prefix string, v reflect.Value) bool
		walk = func(prefix string, v reflect.Value) bool {
			for field, value := range v.Fields() {
				key := prefix + field.Tag.Get("yaml")
				var more bool
				switch {
				case field.Anonymous:
					more = walk(prefix, value)
				case value.Kind() == reflect.Struct:
					more = walk(key+".", value)
				default:
					more = yield(key, setting{value, field.Tag})
				}
				if !more {
					return false
				}
			}
			return true
		}
		walk("", reflect.ValueOf(c).Elem())
	}
}

// isSection reports whether key names a group of settings, such as "env".
func (c *Config) isSection(key string) bool {
	for k := range c.settings() {
		if strings.HasPrefix(k, key+".") {
			return true
		}
	}
	return false
}

// find returns the setting with a key, or an error that suggests the nearest.
func (c *Config) find(key string) (setting, error) {
	for k, s := range c.settings() {
		if k == key {
			return s, nil
		}
	}
	if c.isSection(key) {
		return setting{}, fmt.Errorf("%s is a section; give one of its keys, as `rollout config` lists them", key)
	}
	leaf := func(k string) string { return k[strings.LastIndexByte(k, '.')+1:] }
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
			{k, 2*levenshtein.ComputeDistance(leaf(typed), leaf(k)) + 3},
			{section, 2 * levenshtein.ComputeDistance(typed, section)},
		} {
			if candidate.distance < least {
				nearest, least = candidate.key, candidate.distance
			}
		}
	}
	return setting{}, fmt.Errorf("unknown setting %q; did you mean %s?", key, nearest)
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
	if inner, ok := strings.CutPrefix(strings.TrimSpace(text), "["); ok && strings.HasSuffix(inner, "]") {
		text = strings.TrimSuffix(inner, "]")
	}
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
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

var truth = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// parse sets v, which is the setting or one item of it.
func (s setting) parse(v reflect.Value, text string) error {
	word := strings.TrimSpace(text)
	bad := func(want string) error { return fmt.Errorf("is %q; it must be %s", word, want) }
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(word)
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
	default:
		v.SetString(word)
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
