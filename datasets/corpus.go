package datasets

import (
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// ReadCorpus returns the distinct passages of path, in order. It may be a file,
// a folder of shards or a glob. A record is one of HotpotQA, 2WikiMultiHopQA,
// MuSiQue or a task file, which gives all of its paragraphs and nothing of its
// questions; or a passage, with "text" and perhaps "title"; or one in FlashRAG's
// layout, whose "contents" has the title on its first line.
func ReadCorpus(path string) (passages []task.Passage, err error) {
	seen := map[digest]bool{}
	_, err = readAll(path, func(r record) error {
		f := r.root()
		found, ok := paragraphsOf(f)
		if !ok {
			return r.at.errorf(`a record with the fields %s has no passages; a corpus has "text" or "contents", or is a task file, HotpotQA, 2WikiMultiHopQA or MuSiQue`, quoteAll(f.keys()))
		}
		for _, p := range found {
			title, text := strings.TrimSpace(p.title), strings.TrimSpace(p.text)
			if d := digestOf(title, text); text != "" && !seen[d] {
				seen[d], passages = true, append(passages, task.Passage{Title: title, Text: text})
			}
		}
		return f.err()
	})
	if err != nil {
		return nil, err
	}
	if len(passages) == 0 {
		return nil, fault.Inputf("%s: there are no passages in it", path)
	}
	return passages, nil
}

func paragraphsOf(f *field) (found []paragraph, ok bool) {
	switch {
	case f.has("documents"):
		for _, d := range readTask(f).Documents {
			found = append(found, paragraph{title: d.Title, text: d.Text})
		}
		return found, true
	case f.has("paragraphs"):
		return musiqueParagraphs(f), true
	case f.has("question") && f.has("context"):
		return readHotpot(f).paragraphs, true
	case f.has("text"):
		return []paragraph{{title: f.get("title").optionalText(), text: f.get("text").text()}}, true
	case f.has("contents"):
		p := paragraph{title: f.get("title").optionalText(), text: f.get("contents").text()}
		if first, rest, titled := strings.Cut(p.text, "\n"); titled && p.title == "" {
			p.title, p.text = strings.Trim(strings.TrimSpace(first), `"`), rest
		}
		return []paragraph{p}, true
	}
	return nil, false
}
