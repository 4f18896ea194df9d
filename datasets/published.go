package datasets

import (
	"regexp"
	"strings"

	"github.com/memroll/memroll/task"
)

// The ids that the benchmarks' authors gave their records.
var (
	hotpotID      = regexp.MustCompile(`^5a[0-9a-f]{22}$`)
	twoWikiID     = regexp.MustCompile(`^[0-9a-f]{12}11eb[0-9a-f]{16}$`)
	musiqueID     = regexp.MustCompile(`^\dhop\d?__\d+(_\d+)+$`)
	locomoID      = regexp.MustCompile(`^conv-(26|30|4[1-4]|4[7-9]|50)$`)
	longMemEvalID = regexp.MustCompile(`^(gpt4_)?[0-9a-f]{7}[0-9a-z](_abs)?$`)
	personaMemID  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// borrowsLayout reports whether a record is a user's own, in the layout of a
// benchmark that has an official scorer. It is the benchmark's if it has one of
// the authors' ids, or names the benchmark in "dataset".
func borrowsLayout(r record, layout string) bool {
	f := r.root() // its errors are the reader's to report
	id := f.get("_id", "id").label()
	published := true
	switch layout {
	case hotpotQA: // which 2WikiMultiHopQA shares
		// Some exports have no ids, and keep the authors' other labels.
		labelled := f.has("type") && f.has("supporting_facts") && (f.has("level") || f.has("evidences"))
		published = hotpotID.MatchString(id) || twoWikiID.MatchString(id) || id == "" && labelled
	case musique:
		published = musiqueID.MatchString(id)
	case locomo:
		published = locomoID.MatchString(f.get("sample_id").label())
	case longMemEval:
		published = longMemEvalID.MatchString(f.get("question_id").label())
	case personaMem:
		published = personaMemID.MatchString(f.get("shared_context_id").label()) || f.has("distance_to_ref_in_blocks")
	}
	claimed := f.get("dataset").label()
	return !published && claimed != layout && (claimed != twoWiki || layout != hotpotQA)
}

// unnamed returns t without the benchmark's name that its reader gave it.
func unnamed(t task.Task) task.Task {
	hash, named := strings.CutPrefix(t.ID, t.Dataset+"-")
	if named && contentHash.MatchString(hash) {
		t.ID = "task-" + hash
	}
	t.Dataset = ""
	return t
}

// contentHash matches the end of a [contentID].
var contentHash = regexp.MustCompile(`^[0-9a-f]{16}$`)
