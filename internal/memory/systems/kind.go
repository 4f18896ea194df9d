package systems

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/rag"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/task"
)

// Kind is a named system with its wrappers, before anything is connected.
type Kind struct {
	factory.Factory
	// section is the key of its package's line in the table.
	section  string
	wrappers []string // from the inside out
	settings Settings
}

const (
	wrapSource    = "source"
	wrapRecursive = "recursive"
)

// wrapperUses is [factory.Factory.Uses] for each wrapper.
var wrapperUses = map[string][]string{wrapSource: rag.Uses, wrapRecursive: {"record_tokens"}}

// kindsOf returns the systems of a table, by name. Tests replace it.
var kindsOf = func(t Table) map[string]Kind {
	kinds := map[string]Kind{}
	for field, value := range reflect.ValueOf(t).Fields() {
		for _, f := range value.Interface().(factory.Provider).Factories() {
			kinds[f.Name] = Kind{Factory: f, section: field.Tag.Get("yaml")}
		}
	}
	return kinds
}

// Names returns the names of the systems, without wrappers.
func Names() []string { return slices.Sorted(maps.Keys(kindsOf(Table{}))) }

// Find returns an input error unless name is a system's name, followed by any
// of the wrappers +source and +recursive.
func (s Settings) Find(name string) (Kind, error) {
	words := strings.Split(name, "+")
	k, ok := kindsOf(s.Table)[words[0]]
	if !ok {
		return k, fault.Inputf("there is no system named %q; use one of %s, with +source or +recursive after it if wanted", words[0], strings.Join(Names(), ", "))
	}
	k.settings = s
	for _, w := range words[1:] {
		if wrapperUses[w] == nil || k.wrapped(w) {
			return k, fault.Inputf("system %q has the wrapper %q; use +source and +recursive, each at most once", name, "+"+w)
		}
		k.wrappers, k.Uses = append(k.wrappers, w), slices.Concat(k.Uses, wrapperUses[w])
	}
	return k, nil
}

func (k Kind) wrapped(wrapper string) bool { return slices.Contains(k.wrappers, wrapper) }

// Trainable reports whether the system is the policy in its environment.
func (k Kind) Trainable() bool { return k.Environment != nil }

// Adjust makes c the environment in which the system plays.
func (k Kind) Adjust(c *env.Config) {
	if k.Trainable() {
		k.Environment(c)
	}
}

// CheckEnvironment returns an input error unless the system runs on the tasks
// of an environment. No wrapper runs without documents, as each works on those
// or on earlier questions.
func (k Kind) CheckEnvironment(environment string) error {
	if environment == task.Documents {
		return nil
	}
	runs := func(k Kind) bool { return k.Web }
	refusal := "cannot search, so it does not run on web tasks"
	if !task.BuiltIn(environment) {
		if k.settings.Answerer.URL != "" {
			return fault.Inputf("tasks of the environment %s have no questions; leave systems.answerer.url out", environment)
		}
		runs = Kind.Trainable
		refusal = "plays no episodes, so it does not run on tasks of the environment " + environment
	}
	if runs(k) && len(k.wrappers) == 0 {
		return nil
	}
	kinds, name := kindsOf(Table{}), strings.Join(append([]string{k.Name}, k.wrappers...), "+")
	able := slices.DeleteFunc(Names(), func(name string) bool { return !runs(kinds[name]) })
	return fault.Inputf("%s %s; use one of %s, with no wrapper", name, refusal, strings.Join(able, ", "))
}

var envSettings = settings.Of("env", new(env.Settings))

// Ignores reports whether a setting has no effect on the system's answers.
func (k Kind) Ignores(key string) bool {
	section, rest, _ := strings.Cut(key, ".")
	own, _, _ := strings.Cut(rest, ".")
	switch {
	case section == "web":
		return !k.Web
	case section == "env":
		s, _ := envSettings.Find(key)
		if factory.ForBrowsing(s) {
			return !k.Web
		}
		return !k.Trainable() && s.Tag.Get("heeded") != "all"
	case section != "systems", own == k.section, slices.Contains(k.Uses, own):
		return false
	case own == "calls":
		return k.Prompts == ""
	}
	// A setting that no system or wrapper claims, such as the answerer, is for all.
	for _, other := range kindsOf(Table{}) {
		if own == other.section || slices.Contains(other.Uses, own) {
			return true
		}
	}
	return slices.Contains(slices.Concat(slices.Collect(maps.Values(wrapperUses))...), own)
}
