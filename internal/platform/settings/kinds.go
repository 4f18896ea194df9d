package settings

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
)

// A Kind says what a text setting is. It is the value of a `kind` tag.
// Text with no kind loses only the space around it.
type Kind string

const (
	// Path is a file, folder or glob on this machine, or a hub id. A run's
	// config.yaml finds a relative one from any working directory.
	Path Kind = "path"
	// Code is FILE.py:NAME, which is run. Its file is found as a Path is.
	Code Kind = "code"
	// RemotePath is a path as the policy's servers see it.
	RemotePath Kind = "remote-path"
	// PathPair is two paths joined by "=".
	PathPair Kind = "path-pair"
	// Name may be a path. Its slashes stay, as they are part of a served model's name.
	Name Kind = "name"
	// Address is a server's. It may hold a secret, which is never saved or printed.
	Address Kind = "address"
	// Listen is a HOST:PORT to listen on.
	Listen Kind = "listen"
	// Verbatim text keeps its spaces and quotes.
	Verbatim Kind = "verbatim"
)

// Kind returns the setting's kind, or "" if it has none.
func (s Setting) Kind() Kind { return Kind(s.Tag.Get("kind")) }

// Clean returns text as a setting of this kind holds it.
func (k Kind) Clean(text string) string {
	switch k {
	case Path, RemotePath:
		return ExpandHome(trimSlashes(text))
	case PathPair:
		sides := strings.SplitN(strings.TrimSpace(text), "=", 2)
		for i, side := range sides {
			sides[i] = ExpandHome(side)
		}
		return strings.Join(sides, "=")
	case Code:
		file, name, ok := SplitCode(text)
		if !ok {
			return unquote(text)
		}
		return ExpandHome(file) + ":" + name
	case Name:
		return ExpandHome(strings.TrimSpace(text))
	case Address, Listen:
		return trimSlashes(text)
	case Verbatim:
		return text
	}
	return strings.TrimSpace(text)
}

var codeForm = regexp.MustCompile(`^(.+\.py["']?)\s*:\s*(["']?[\pL_][\pL\pN_]*["']?)$`)

// SplitCode takes FILE.py:NAME apart. The whole, or either part, may be in quotes.
func SplitCode(text string) (file, name string, ok bool) {
	m := codeForm.FindStringSubmatch(unquote(text))
	if m == nil {
		return "", "", false
	}
	file, name = unquote(m[1]), unquote(m[2])
	return file, name, strings.HasSuffix(file, ".py") && !strings.ContainsAny(name, `"'`)
}

// checkCode returns what text should have been, unless it is empty or of the kind [Code].
func checkCode(text string) error {
	if _, _, ok := SplitCode(text); ok || text == "" {
		return nil
	}
	return errors.New("FILE.py:NAME, the path of a Python file and a name in it")
}

// ExpandHome replaces a leading ~, which a shell leaves alone in quotes and after "=".
func ExpandHome(path string) string {
	home, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	return home + path[1:]
}

func trimSlashes(place string) string {
	for {
		place = unquote(place)
		// A query may end in a slash of its own, and so does a bare scheme.
		if len(place) < 2 || !strings.HasSuffix(place, "/") || strings.Contains(place, "?") || strings.HasSuffix(place, "://") {
			return place
		}
		place = place[:len(place)-1]
	}
}

// Rewrite replaces the text of each setting of one kind. A list is replaced
// whole, so a copy of the struct keeps its own items.
func (l List) Rewrite(kind Kind, change func(string) string) {
	for _, s := range l.Where(Setting.HasRecords) {
		for _, record := range s.Records() {
			record.Rewrite(kind, change)
		}
	}
	for _, s := range l.Where(func(s Setting) bool { return s.Kind() == kind }) {
		if !s.IsList() {
			s.value.SetString(change(s.value.String()))
			continue
		}
		items := make([]string, s.value.Len())
		for i := range items {
			items[i] = change(s.value.Index(i).String())
		}
		s.value.Set(reflect.ValueOf(items))
	}
}
