package settings

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A Chooser is a string type whose values are the names in a table.
type Chooser interface {
	Choices() []string
}

// A Normalizer is a string type with a syntax of its own.
type Normalizer interface {
	// Normalize returns the spelling of text that is stored, or what text should have been.
	Normalize(text string) (string, error)
}

// Choices returns the values that s or its items may have, or none if any will do.
func (s Setting) Choices() []string {
	t := s.value.Type()
	if s.IsList() {
		t = t.Elem()
	}
	if table, ok := reflect.Zero(t).Interface().(Chooser); ok {
		return table.Choices()
	}
	return strings.Fields(s.Tag.Get("in"))
}

// Set gives s the value that text spells. A list is separated by commas.
func (s Setting) Set(text string) error {
	if !s.IsList() {
		return s.parse(s.value, text)
	}
	text = unquote(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	separator := ","
	if s.HasRecords() {
		separator = ";"
	}
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		// A server's flag may take JSON, whose commas are its own.
		if last := len(items) - 1; last >= 0 && strings.Count(items[last], "{") > strings.Count(items[last], "}") {
			items[last] += separator + strings.TrimSpace(item)
		} else {
			items = append(items, unquote(item))
		}
	}
	return s.SetList(slices.DeleteFunc(items, func(item string) bool { return item == "" }))
}

// SetList gives a list its items, each taken whole.
func (s Setting) SetList(items []string) error {
	if !s.IsList() {
		return fmt.Errorf("%s takes one value, not a list: %s", s.Key, s.Meaning())
	}
	if s.HasRecords() {
		return s.setRecords(items)
	}
	list := reflect.MakeSlice(s.value.Type(), len(items), len(items))
	for i, item := range items {
		if err := s.parse(list.Index(i), item); err != nil {
			return err
		}
	}
	s.value.Set(list)
	return nil
}

// Check holds values that code has assigned to the bounds and choices that
// [Setting.Set] enforces. It passes over lists.
func (l List) Check() error {
	for _, s := range l.Where(func(s Setting) bool { return !s.IsList() }) {
		text, choices := s.String(), s.Choices()
		if len(choices) > 0 && !slices.Contains(choices, text) {
			return s.refuse(text, oneOf(choices))
		}
		if err := s.parse(reflect.New(s.value.Type()).Elem(), text); err != nil {
			return err
		}
	}
	return nil
}

func (s Setting) refuse(text string, want error) error {
	return fmt.Errorf("%s is %.200q; it must be %w", s.Key, text, want)
}

// parse sets v, which is the setting or one item of it.
func (s Setting) parse(v reflect.Value, text string) error {
	if !utf8.ValidString(text) { // a run folder's config.yaml could not hold it
		return fmt.Errorf("%s is not UTF-8 text", s.Key)
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	word := unquote(text)
	var value any
	var want error // what word should have been
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		value, want = s.parseDuration(word)
	case v.Kind() == reflect.Int64:
		value, want = s.parseInt(word, 64)
	case v.CanInt():
		value, want = s.parseInt(word, 32)
	case v.CanFloat():
		value, want = s.parseFloat(word)
	case v.Kind() == reflect.Bool:
		value, want = parseBool(word)
	case v.Type().Implements(reflect.TypeFor[Normalizer]()):
		value, want = v.Interface().(Normalizer).Normalize(word)
	case len(s.Choices()) > 0:
		value, want = parseChoice(word, s.Choices())
	case s.Tag.Get("slash") == "kept":
		value = word
	case s.Kind() == Code:
		value, want = Code.Clean(text), checkCode(word)
	default:
		value = s.Kind().Clean(text)
	}
	if want != nil {
		return s.refuse(word, want)
	}
	if err := s.checkLength(value); err != nil {
		return err
	}
	v.Set(reflect.ValueOf(value).Convert(v.Type()))
	return nil
}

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

func (s Setting) parseDuration(word string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(unitSpace.ReplaceAllString(word, "$1")))
	if err != nil || d < 0 || d == 0 && s.Tag.Get("min") != "0" {
		return 0, errors.New("a time above zero, with its unit, such as 30s or 15m")
	}
	return d, nil
}

// wholeNumber matches 1_000, 1e3 and 1000.0, but not 1.000, which is a thousand in some countries.
var wholeNumber = regexp.MustCompile(`^[-+]?\d+(_\d{3})*(\.00?|(\.\d+)?[eE]\+?\d+)?$`)

func (s Setting) parseInt(word string, bits int) (int64, error) {
	x, err := strconv.ParseFloat(word, 64)
	if err == nil && wholeNumber.MatchString(word) && math.Abs(x) < 1<<53 {
		word = strconv.FormatFloat(x, 'f', -1, 64)
	}
	n, err := strconv.ParseInt(word, 10, bits)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("a whole number that fits in %d bits", bits)
	case err != nil:
		return 0, errors.New("a whole number")
	}
	return n, s.checkBounds(float64(n))
}

func (s Setting) parseFloat(word string) (float64, error) {
	x, err := strconv.ParseFloat(word, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errors.New("a number")
	}
	return x, s.checkBounds(x)
}

var bounds = []struct {
	tag, words string
	holds      func(x, bound float64) bool
}{
	{"min", "at least", func(x, bound float64) bool { return x >= bound }},
	{"above", "above", func(x, bound float64) bool { return x > bound }},
	{"max", "at most", func(x, bound float64) bool { return x <= bound }},
	{"below", "below", func(x, bound float64) bool { return x < bound }},
}

// checkBounds returns the bound that x breaks, if it breaks one.
func (s Setting) checkBounds(x float64) error {
	for _, b := range bounds {
		bound, err := strconv.ParseFloat(s.Tag.Get(b.tag), 64)
		if err == nil && !b.holds(x, bound) {
			return fmt.Errorf("%s %s", b.words, s.Tag.Get(b.tag))
		}
	}
	return nil
}

// checkLength holds a number to its `from` tag, if it has one.
func (s Setting) checkLength(value any) error {
	const most = 1 << 30 // keeps sums of lengths far from overflow
	least, err := strconv.ParseFloat(s.Tag.Get("from"), 64)
	x, _ := strconv.ParseFloat(fmt.Sprint(value), 64)
	if err == nil && (x < least || x > most) {
		return fmt.Errorf("%s is %v; it must be from %v to %d", s.Key, value, least, most)
	}
	return nil
}

func parseBool(word string) (bool, error) {
	switch strings.ToLower(word) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("true or false")
}

// parseChoice ignores case. Where on and off are choices, it takes any spelling of them.
func parseChoice(word string, choices []string) (string, error) {
	if b, err := parseBool(word); err == nil && slices.Contains(choices, "on") {
		word = map[bool]string{true: "on", false: "off"}[b]
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, word) {
			return choice, nil
		}
	}
	return "", oneOf(choices)
}

func oneOf(choices []string) error { return errors.New("one of " + strings.Join(choices, ", ")) }
