package memforest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestALabelIsARoleOnlyWhereTheDataSaysSo(t *testing.T) {
	var ten string
	for i := range 10 {
		ten += fmt.Sprintf("we bought thing%d. ", i)
	}
	for pair, isName := range map[string]bool{
		"Ai": true, "Ai Ken": true, "Ai assistant": true, "Ai user": true, "ai ken": true, "AI KEN": true, "Bot Ken": true, "Tool Ken": true, "Both Ken": true,
		"assistant user": false, "Assistant Ken": false, "AI Human": false, "gpt human": false, "system user": false, "tool User": false,
	} {
		speakers := strings.Fields(pair)
		turns := said("s", 1, ten, "Oh!")[:len(speakers)]
		for i := range turns {
			turns[i].Speaker = speakers[i]
		}
		f := new(spy).ingest(t, New(defaults()), turns...)
		facts, trees := assistantFacts, map[string][]int{}
		if isName {
			facts, trees[strings.ToLower(speakers[0])] = 10, []int{10}
		}
		if got := leaves(f, entity); len(f.facts) != facts || !reflect.DeepEqual(got, trees) {
			t.Errorf("%s: %d facts and the trees %v; want %d and %v", pair, len(f.facts), got, facts, trees)
		}
	}
}

func TestASpeakersTreeHasWhatOthersSayOfThem(t *testing.T) {
	for _, name := range strings.Fields("Ada Ai He Bot May Mar July Sunday") {
		turns := said("s", 1, "we like tea.", fmt.Sprintf("we confided in %[1]s. we gave %[1]s 5 coins. %[1]s sang well.", name))
		turns[0].Speaker, turns[1].Speaker = name, "Ken"
		f := new(spy).ingest(t, New(defaults()), turns...)
		if got := leaves(f, entity)[strings.ToLower(name)]; !reflect.DeepEqual(got, []int{4}) {
			t.Errorf("the tree of %s has %v facts; want 4", name, got)
		}
	}
}

func TestAFactDatedInAMonthIsNotAboutItsNamesake(t *testing.T) {
	turns := said("s", 1, "we like tea.", "we left in May on 2022-05-03. we confided in May on 2022-07-01.")
	turns[0].Speaker, turns[1].Speaker = "May", "Ken"
	f := new(spy).ingest(t, New(defaults()), turns...)
	if summary := f.named[name{entity, "may"}].Root().Summary; strings.Contains(summary, "left") || !strings.Contains(summary, "confided") {
		t.Errorf("May's tree says: %s", summary)
	}
}
