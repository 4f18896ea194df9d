package memforest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAVagueDateDoesNotJoinTwoOccasions(t *testing.T) {
	for _, texts := range [][]any{{"Ada ran far.", "Ada ran far.", "Ada ran far."}, {"Ada ran far.", "Far Ada ran.", "Ran Ada far."}} {
		reply := fmt.Sprintf(`{"facts": [{"text": %q, "from": "2021"}, {"text": %q, "from": "2021-03-04"}, {"text": %q, "from": "2021-08-09"}]}`, texts...)
		if got := extracting(reply).ingest(t, New(defaults()), said("s", 1, "a")...).Contents(); len(got) != 2 {
			t.Errorf("a year and two days in it gave %+v", got)
		}
	}
}

func TestAFactDatedTodayFollowsWhatWasSaidEarlierThatDay(t *testing.T) {
	turns := slices.Concat(said("morning", 5, "Ada lives in Oslo."), said("evening", 5, "Ada moved to Lima on 2023-01-05."))
	// There it is still the 5th.
	turns[1].Time = time.Date(2023, 1, 5, 22, 0, 0, 0, time.FixedZone("", -5*3600))
	f := new(spy).ingest(t, New(defaults()), turns...)
	if summary := f.named[name{entity, "user"}].Root().Summary; strings.Index(summary, "Oslo") > strings.Index(summary, "Lima") {
		t.Errorf("the summary ends on the old state: %s", summary)
	}
}

func TestEvidenceGivesEveryTimeOfAStateThatCameBack(t *testing.T) {
	turns := slices.Concat(said("a", 1, "Ada lives in Oslo."), said("b", 2, "Ada lives in Lima."))
	for day := 3; day < 12; day++ {
		turns = append(turns, said(fmt.Sprint(day), day, "Ada lives in Oslo.")...)
	}
	s := new(spy)
	found := must(s.ingest(t, New(defaults()), turns...).Search(t.Context(), s.models(), ByEmbedding, "Ada lives in Oslo on 2023-01-04?"))(t)
	if strings.Count(found[0].Text, "said") != 10 {
		t.Errorf("the return on the 3rd is not shown: %s", found[0].Text)
	}
}

func TestADateIsReadAsFarAsItMakesSense(t *testing.T) {
	for date, want := range map[string]string{
		"2021-03-04": "2021-03-04", "2021-3-4": "2021-03-04", "2021/03/04": "2021-03-04", "2021-03-04T10:00:00Z": "2021-03-04",
		"2021-02-00": "2021-02-01 to 2021-02-28", "2021-02-30": "2021-02-01 to 2021-02-28", "2021-02-XX": "2021-02-01 to 2021-02-28",
		"2021-00-00": "2021-01-01 to 2021-12-31", "2021-MM-DD": "2021-01-01 to 2021-12-31",
		"": "", "0001-01-01": "", "YYYY-MM-DD": "", "03-04-2021": "", "20210": "", "1990s": "", "2019-2021": "", "1000 years ago": "",
	} {
		if got := days(date).String(); got != want {
			t.Errorf("%q gave %q; want %q", date, got, want)
		}
	}
}
