package settings

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// HasRecords reports whether s is a list of structs. As text, a record is
// key=value,key=value, and a semicolon parts two records.
func (s Setting) HasRecords() bool {
	return s.IsList() && s.value.Type().Elem().Kind() == reflect.Struct
}

// Records returns the settings of each record, under keys such as
// "train.stages.1.files". It first gives s a list of its own, so that setting
// them leaves a copy of the struct alone.
func (s Setting) Records() []List {
	s.value.Set(reflect.AppendSlice(s.value.Slice3(0, 0, 0), s.value))
	records := make([]List, s.value.Len())
	for i := range records {
		records[i] = Of(s.RecordKey(i), s.value.Index(i).Addr().Interface())
	}
	return records
}

// RecordKey returns the section of record i, from 0.
func (s Setting) RecordKey(i int) string { return fmt.Sprint(s.Key, ".", i+1) }

// setRecord gives record i, from 0, the values that text spells.
func (s Setting) setRecord(i int, text string) error {
	text = strings.Trim(unquote(text), ", ")
	record := Of(s.RecordKey(i), s.value.Index(i).Addr().Interface())
	var given []string
	for assignment := range strings.SplitSeq(nextKey.ReplaceAllString(text, "\x00$1"), "\x00") {
		name, value, ok := strings.Cut(assignment, "=")
		key := s.RecordKey(i) + "." + strings.TrimSpace(name)
		switch {
		case text == "":
			return nil
		case !ok:
			return fmt.Errorf("%s is %.200q; write it as key=value,key=value", s.RecordKey(i), text)
		case unquote(value) == "": // as from a shell variable that is not set
			return fmt.Errorf("%s has no value; give it one, or leave it out", key)
		case slices.Contains(given, key):
			return fmt.Errorf("%s is given twice; write a list as key=a,b", key)
		}
		given = append(given, key)
		field, err := record.Find(key)
		if err == nil {
			err = field.Set(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextKey matches where a value ends. Any other comma is within a list.
var nextKey = regexp.MustCompile(`[,\s]+([\w.-]+\s*=)`)

// recordsText returns the records as they would be typed.
func (s Setting) recordsText() string {
	var records []string
	for i := range s.value.Len() {
		var given []string
		for _, field := range Of("", s.value.Index(i).Addr().Interface()) {
			if field.value.IsZero() {
				continue
			}
			text := fmt.Sprint(reflect.Indirect(field.value))
			if items, ok := field.Value().([]string); ok {
				text = strings.Join(items, ",")
			}
			given = append(given, field.Key+"="+text)
		}
		records = append(records, strings.Join(given, ","))
	}
	return strings.Join(records, "; ")
}

// setRecords is [Setting.SetList] for records.
func (s Setting) setRecords(items []string) error {
	s.value.Set(reflect.MakeSlice(s.value.Type(), len(items), len(items)))
	for i, item := range items {
		if err := s.setRecord(i, item); err != nil {
			return err
		}
	}
	return nil
}
