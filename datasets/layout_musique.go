package datasets

import "regexp"

const musique = "musique"

var (
	musiqueID   = regexp.MustCompile(`^\dhop\d?__\d+(_\d+)+$`)
	musiqueHops = regexp.MustCompile(`^\d+hop`)
)

var musiqueLayout = layout{
	matches: func(f *field) bool { return f.has("paragraphs") || f.has("question_decomposition") },
	hint:    `MuSiQue has "paragraphs"`,
	open: func(d *draft) collector {
		if d.Web {
			return webTasksOf(readMusique)(d)
		}
		return newPool(d, readMusique)
	},
	dataset:   musique,
	published: func(f *field) bool { return musiqueID.MatchString(f.get("_id", "id").label()) },
}

func readMusique(f *field) example {
	e := example{dataset: musique}
	if !f.get("answerable").flag(true) {
		// Padding could bring back the paragraph whose removal made it so.
		e.skip = "that MuSiQue marks unanswerable"
		return e
	}
	e.question = readQuestion(f)
	e.question.Category = musiqueHops.FindString(e.question.ID)
	e.paragraphs = musiqueParagraphs(f)
	return e
}

func musiqueParagraphs(f *field) (paragraphs []paragraph) {
	for _, p := range f.get("paragraphs").unpacked().list() {
		paragraphs = append(paragraphs, paragraph{
			title:      p.get("title").optionalText(),
			text:       p.get("paragraph_text").text(),
			supporting: p.get("is_supporting").flag(false),
		})
	}
	return paragraphs
}
