package testenv

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// WantJSONKeys fails for each field, at any depth, that JSON would store under
// its Go name, so that renaming it would lose what users have stored.
func WantJSONKeys(t testing.TB, values ...any) {
	t.Helper()
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(of reflect.Type) {
		if seen[of] || of.Implements(reflect.TypeFor[json.Marshaler]()) {
			return
		}
		seen[of] = true
		switch of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			visit(of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if key == "-" || !field.IsExported() && !field.Anonymous {
					continue
				}
				if key == "" && !field.Anonymous {
					t.Errorf("%s.%s is stored under its Go name; give it a json tag", of, field.Name)
				}
				visit(field.Type)
			}
		}
	}
	for _, v := range values {
		visit(reflect.TypeOf(v))
	}
}
